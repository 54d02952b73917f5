import assert from 'node:assert/strict';
import { reply } from 'intentgate/testing';
import type { PipelineDefinition } from '../../src/core/pipeline/definition.ts';
import { sleep } from '../../src/core/waiting.ts';
import { figure } from '../harness/figures.ts';
import type { Env, Table } from '../interfaces/setting.ts';
import { basics, everyBuild, startTrial, tokens, type Build, type Scenario } from './builds.ts';

const [CHEAP, MIDDLE, STRONG] = ['claude-haiku-5-5', 'claude-sonnet-5-5', 'claude-opus-5-5'];
const ANSWER = { unsure: false, summary: tokens(150) };

type Options = Pick<PipelineDefinition, 'model' | 'fallback' | 'concurrency' | 'modelTimeoutMs'>;

const isUnsure = ({ decision }: { decision: { unsure: boolean } }) => decision.unsure;

function deciding(build: Build, options: Options, escalateTo?: string) {
  const { definePipeline, Type } = build.api;
  return definePipeline({
    ...basics(build),
    mode: 'decide',
    instructions: tokens(750),
    decision: Type.Object({ unsure: Type.Boolean(), summary: Type.String() }),
    ...options,
    ...(escalateTo && { escalate: { model: escalateTo, when: isUnsure } }),
  });
}

/** The arithmetic is the first model's bill for all items, plus a fifth of the second one's. */
export const escalation: Scenario = async (env, [own, release = own]) => {
  const items = 2000;
  async function bill(build: Build, model: string, escalateTo?: string) {
    const trial = await startTrial(build, env, deciding(build, { model }, escalateTo), {
      log: false,
      script: ({ item }) => reply.decision({ ...ANSWER, unsure: (item?.id ?? 1) % 5 === 0 }),
    });
    await trial.send(items, tokens(300));
    await trial.finished(items);
    const { decisions, billed, recorded } = await trial.end();
    assert.equal(decisions.length, items);
    assert.equal(decisions.filter(({ escalated }) => escalated).length, escalateTo ? items / 5 : 0);
    return { billed: (1000 * billed) / items, recorded: (1000 * recorded) / items };
  }
  const [cheap, strong, both] = [
    await bill(release, CHEAP),
    await bill(release, STRONG),
    await bill(own, CHEAP, STRONG),
  ];
  const arithmetic = cheap.billed + strong.billed / 5;
  const rows: [string, number][] = [
    [`${CHEAP} alone, ${release.name}`, cheap.billed],
    [`${STRONG} alone, ${release.name}`, strong.billed],
    ['a fifth escalated, by arithmetic', arithmetic],
    ['a fifth escalated, as billed', both.billed],
    ['a fifth escalated, as recorded', both.recorded],
  ];
  const compared = rows.map(([name, dollars]) => [name, figure(dollars, 3), figure(dollars / arithmetic, 3)]);
  return [[['ESCALATION', '$ for 1,000', 'Of the arithmetic'], ...compared]];
};

const [UP_MS, DOWN_MS, AFTER_MS, BACK_MS, SETTLE_MS] = [26_000, 60_000, 30_000, 45_000, 10_000];

/** Works on a backlog while the first model fails for a minute. The release has no fallback. */
async function throughOutage(
  build: Build,
  env: Env,
  fault: '529' | 'silence',
  hasFallback: boolean,
): Promise<Table[0]> {
  let downAt = Infinity;
  const isDown = () => Date.now() >= downAt && Date.now() < downAt + DOWN_MS;
  const options = { model: MIDDLE, concurrency: 16, ...(hasFallback && { fallback: { model: STRONG } }) };
  const trial = await startTrial(build, env, deciding(build, options), {
    log: false,
    latency: ({ body }) => (body.model === MIDDLE && isDown() ? 0 : 2000),
    script: ({ body }) =>
      body.model !== MIDDLE || !isDown() ? reply.decision(ANSWER) : fault === '529' ? reply.error(529) : reply.hang(),
  });
  await trial.send(1200, tokens(300));
  downAt = Date.now() + UP_MS;
  await sleep(UP_MS + DOWN_MS + BACK_MS);
  await trial.simulator.refuseConnections();
  const { decisions, deadLetters } = await trial.end();

  const timed = decisions.map(({ time, fallback }) => ({ ms: Date.parse(time) - downAt, fallback }));
  const rate = (from: number, to: number) =>
    (1000 * timed.filter(({ ms }) => ms >= from && ms < to).length) / (to - from);
  const [before, during] = [rate(SETTLE_MS - UP_MS, 0), rate(AFTER_MS + SETTLE_MS, DOWN_MS)];
  const seconds = (ms: number | undefined) => (ms === undefined ? '-' : figure(ms / 1000, 1));
  const firstOf = (some: typeof timed) => (some.length > 0 ? Math.min(...some.map(({ ms }) => ms)) : undefined);
  const back = firstOf(timed.filter(({ ms, fallback }) => ms > DOWN_MS && !fallback));
  return [
    `${fault}, ${build.name}`,
    figure(before, 1),
    seconds(firstOf(timed.filter(({ fallback }) => fallback))),
    `${figure((100 * during) / before)}%`,
    `${figure((100 * rate(0, DOWN_MS)) / before)}%`,
    seconds(back && back - DOWN_MS),
    deadLetters.length,
  ];
}

export const outage: Scenario = async (env, builds) => {
  const runs = everyBuild(builds).flatMap((build) =>
    (['529', 'silence'] as const).map((fault) => throughOutage(build, env, fault, build === builds[0])),
  );
  const head = [
    'OUTAGE OF 60 S',
    'Items/s before',
    'Fallback after, s',
    'Rate from 40 s',
    'Rate over all 60 s',
    'Back after, s',
    'Dead letters',
  ];
  return [[head, ...(await Promise.all(runs))]];
};

/** One item whose answer takes half as long again as `modelTimeoutMs`. */
export const slowAnswers: Scenario = async (env, builds) => {
  const table: Table = [['A SLOW ANSWER', 'Times bought', 'Outcome', '$ billed', '$ recorded']];
  for (const build of everyBuild(builds)) {
    const trial = await startTrial(build, env, deciding(build, { model: STRONG, modelTimeoutMs: 2000 }), {
      latency: ({ probe }) => (probe ? 0 : 3000),
      script: () => reply.decision(ANSWER),
    });
    await trial.send(1, tokens(300));
    await trial.finished(1);
    await sleep(1500);
    const bought = trial.simulator.requests.filter(({ probe, answer }) => answer && !probe).length;
    const { deadLetters, billed, recorded } = await trial.end();
    table.push([build.name, bought, deadLetters[0]?.code ?? 'decided', figure(billed, 4), figure(recorded, 4)]);
  }
  return [table];
};
