import { sleep } from '../../src/core/waiting.ts';
import { OURS } from '../harness/contenders.ts';
import { median, spread } from '../harness/figures.ts';
import type { ModelReading } from '../harness/model.ts';
import { withTrial } from '../harness/trial.ts';
import { workload } from '../harness/workload.ts';
import { exclusively, noted, oneByOne, type Bench, type Row, type Scenario } from './scenario.ts';

const [WORKERS, RAMP_UP_MS, MEASURED_MS] = [3, 10_000, 30_000];

/** These limits are per minute. Each run uses one as given and doubles the others, so only that one is reached. */
const LIMITS = { requests: 4000, inputTokens: 400_000, outputTokens: 100_000 };
type Bound = keyof typeof LIMITS;

const used = ({ answers, usage }: ModelReading, bound: Bound) =>
  ({ requests: answers, inputTokens: usage.inputTokens + usage.cacheWriteTokens, outputTokens: usage.outputTokens })[
    bound
  ];

function run({ brokers }: Bench, bound: Bound, seed: string) {
  const loose = Object.fromEntries(Object.entries(LIMITS).map(([name, limit]) => [name, 2 * limit]));
  // The simulator saves up only one second of unused quota, so the workers cannot make up for lost time later.
  const rateLimits = { ...loose, [bound]: LIMITS[bound], burstSeconds: 1 };
  return withTrial({ brokers, rateLimits }, async (trial) => {
    await exclusively(async () => {
      await trial.send(workload(seed, { count: 12_000, keys: 'even' }));
      for (let started = 0; started < WORKERS; started++) trial.start(OURS);
      await trial.finished(trial.pipeline.topics.intents, 1);
    });
    await sleep(RAMP_UP_MS);
    const before = await trial.model();
    await sleep(MEASURED_MS);
    const after = await trial.model();
    const allowed = (LIMITS[bound] * (after.at - before.at)) / 60_000;
    return noted(`quota, ${bound}`, {
      percentUsed: (100 * (used(after, bound) - used(before, bound))) / allowed,
      // This counts from the first request, because workers are most likely to exceed the quota as they start.
      percentThrottled: (100 * (after.byStatus[429] ?? 0)) / after.requests,
      deadLetters: await trial.count(trial.pipeline.topics.deadLetters),
    });
  });
}

/** Measures how fully three workers use a shared quota that they have to learn from the API's responses. */
export const quota: Scenario = async (bench) => async () => {
  const rows = await oneByOne(Object.keys(LIMITS) as Bound[], async (bound): Promise<Row[]> => {
    const runs = await oneByOne(bench.seeds, (seed) => run(bench, bound, seed));
    const [use, throttled] = [runs.map((each) => each.percentUsed), runs.map((each) => each.percentThrottled)];
    const dead = runs.reduce((sum, { deadLetters }) => sum + deadLetters, 0);
    return [
      { measure: `${bound}: % of the quota used`, figure: spread(use, 1), target: '95', met: median(use) >= 95 },
      {
        measure: `${bound}: % answered 429`,
        figure: spread(throttled, 2),
        target: 'under 1',
        met: median(throttled) < 1,
      },
      { measure: `${bound}: dead letters`, figure: String(dead), target: '0', met: dead === 0 },
    ];
  });
  return rows.flat();
};
