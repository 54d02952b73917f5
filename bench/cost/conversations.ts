import assert from 'node:assert/strict';
import { reply } from 'intentgate/testing';
import { figure } from '../harness/figures.ts';
import type { Env, Table } from '../interfaces/setting.ts';
import { basics, everyBuild, startTrial, tokens, type Build, type Scenario } from './builds.ts';

const [ITEMS, AT_ONCE, TURN_TOKENS] = [100, 10, 2000];

/** The dollars that one conversation is billed, of `turns` requests that each add 2,000 tokens. */
async function converse(build: Build, base: Env, model: string, turns: number): Promise<number> {
  const { definePipeline, defineExecutor, execute, Type } = build.api;
  const pipeline = definePipeline({
    ...basics(build),
    model,
    mode: 'converse',
    instructions: tokens(750),
    tools: (tool) => [
      tool({
        name: 'read_page',
        description: 'Read a page of the order’s history.',
        input: Type.Object({ page: Type.Integer() }),
        effect: 'read',
        allow: () => true,
      }),
    ],
  });
  const trial = await startTrial(build, base, pipeline, {
    log: false,
    script: ({ turn }) =>
      turn < turns - 1 ? reply.calls({ tool: 'read_page', input: { page: turn } }) : reply.text(tokens(200)),
  });
  const executor = defineExecutor(pipeline, { read_page: { run: () => tokens(TURN_TOKENS) } });
  trial.workers.push(await execute(executor, { env: trial.env }));
  for (let sent = 0; sent < ITEMS; sent += AT_ONCE) {
    await trial.send(AT_ONCE, tokens(TURN_TOKENS), sent);
    await trial.finished(sent + AT_ONCE);
  }
  const { decisions, billed } = await trial.end();
  assert.equal(decisions.filter(({ attempts }) => attempts === turns).length, ITEMS);
  return billed / ITEMS;
}

export const conversations: Scenario = async (env, builds) => {
  const all = everyBuild(builds);
  const table: Table = [['CONVERSATIONS', 'Turns', ...all.map(({ name }) => `$ for 1,000, ${name}`), 'Ratio']];
  const runs = [
    ['claude-sonnet-5-5', 10],
    ['claude-opus-5-5', 10],
    ['claude-sonnet-5-5', 2],
    ['claude-sonnet-5-5', 1],
  ] as const;
  for (const [model, turns] of runs) {
    const dollars: number[] = [];
    for (const build of all) dollars.push(1000 * (await converse(build, env, model, turns)));
    const [own = NaN, release] = dollars;
    table.push([model, turns, ...dollars.map((each) => figure(each, 2)), release ? figure(own / release, 3) : '-']);
  }
  return [table];
};
