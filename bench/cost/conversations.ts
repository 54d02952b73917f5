import assert from 'node:assert/strict';
import { reply, startSimulator } from 'intentgate/testing';
import { figure } from '../harness/figures.ts';
import type { Table } from '../interfaces/setting.ts';
import { basics, everyBuild, tokens, type Build, type Scenario } from './builds.ts';

const [ITEMS, AT_ONCE, TURN_TOKENS] = [100, 4, 2000];

/** The dollars that one conversation is billed, of `turns` requests that each add 2,000 tokens. */
async function converse(build: Build, model: string, turns: number): Promise<number> {
  const { definePipeline, Type } = build.api;
  const pipeline = definePipeline({
    ...basics(build),
    model,
    mode: 'converse',
    concurrency: AT_ONCE,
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
  const simulator = await startSimulator({
    log: false,
    script: ({ turn }) =>
      turn < turns - 1 ? reply.calls({ tool: 'read_page', input: { page: turn } }) : reply.text(tokens(200)),
  });
  const results = { read_page: () => tokens(TURN_TOKENS) };
  const items = Array.from({ length: ITEMS }, (_, id) => ({ id, text: tokens(TURN_TOKENS) }));
  const report = await build.testing.tryPipeline(pipeline, items, { env: simulator.env, results });
  await simulator.close();
  assert.equal(report.items.filter(({ attempts }) => attempts === turns).length, ITEMS);
  return simulator.stats.dollars / ITEMS;
}

export const conversations: Scenario = async (_, builds) => {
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
    for (const build of all) dollars.push(1000 * (await converse(build, model, turns)));
    const [own = NaN, release] = dollars;
    table.push([model, turns, ...dollars.map((each) => figure(each, 2)), release ? figure(own / release, 3) : '-']);
  }
  return [table];
};
