import assert from 'node:assert/strict';
import { setPriority } from 'node:os';
import { sleep } from '../../src/core/waiting.ts';
import { OURS } from '../harness/contenders.ts';
import { figure, median, spread } from '../harness/figures.ts';
import { cpuSeconds, peakMegabytes } from '../harness/processes.ts';
import { withTrial } from '../harness/trial.ts';
import { workload, type Work } from '../harness/workload.ts';
import { exclusively, noted, oneByOne, type Bench, type Scenario } from './scenario.ts';

const LOWEST_PRIORITY = 19;

function drain({ brokers }: Bench, count: number, seed: string): Promise<number> {
  return withTrial({ brokers }, async (trial) => {
    const items = workload(seed, { count, keys: 'even', latencyMs: 0 });
    await trial.send(items);
    const worker = trial.start(OURS);
    // This run measures only memory, so it gets the lowest priority and leaves the CPU to the timed runs.
    setPriority(worker.pid as number, LOWEST_PRIORITY);
    await trial.finished(trial.pipeline.topics.decisions);
    return noted(`memory, ${figure(count)}`, { megabytes: peakMegabytes(worker) }).megabytes;
  });
}

/** Measures peak memory over a whole backlog. The large backlog takes minutes, so it is run only once. */
export const memory: Scenario = async (bench) => async () => {
  const [large, small] = await Promise.all([
    drain(bench, 1_000_000, 'large'),
    oneByOne(bench.seeds, (seed) => drain(bench, 100_000, seed)),
  ]);
  const ratio = large / median(small);
  return [
    { measure: 'backlog of 100,000, peak MB', figure: spread(small) },
    { measure: 'backlog of 1,000,000, peak MB', figure: figure(large), target: 'under 300', met: large < 300 },
    { measure: 'large over small', figure: figure(ratio, 2), target: 'under 1.2', met: ratio <= 1.2 },
  ];
};

const STUCK = { count: 83_000, after: 16_000, ms: 60_000 };
/** The first seconds are left out, because the rate is unusually high until the slowest calls have had time to end. */
const SETTLING_MS = 6000;

/** Stalls one item of the busiest key, and compares the other keys' rate during the stall with their rate before it. */
export const stuck: Scenario = async ({ brokers, seeds }) => {
  const runs = await oneByOne(seeds, (seed) =>
    withTrial({ brokers }, async (trial) => {
      const items = workload(seed, { count: STUCK.count, keys: 'skewed' });
      const index = items.findIndex(({ key }, each) => each >= STUCK.after && key === 0);
      (items[index] as Work).latencyMs = STUCK.ms;
      await trial.warmUp(OURS);
      const releasedAt = await trial.backlog(items);
      await trial.finished();
      const times = await trial.intentTimes(items);
      const freedAt = times[index] as number;
      const others = times.filter((_, each) => items[each]?.key !== 0);
      const rate = (from: number, to: number) => others.filter((at) => at >= from && at < to).length / (to - from);
      assert(
        others.some((at) => at > freedAt),
        'The backlog ran out too soon.',
      );
      const kept = (100 * rate(freedAt - STUCK.ms, freedAt)) / rate(releasedAt + SETTLING_MS, freedAt - STUCK.ms);
      return noted('stuck', { kept }).kept;
    }),
  );
  return () => [
    { measure: 'other keys, % of their rate', figure: spread(runs, 1), target: '95', met: median(runs) >= 95 },
  ];
};

const IDLE = { settlingMs: 45_000, measuredMs: 60_000 };

/** Measures the CPU use of an idle worker, once its connections have timed out and its heap has shrunk. */
export const idle: Scenario =
  async ({ brokers, seeds }) =>
  async () => {
    const run = () =>
      withTrial({ brokers }, async (trial) => {
        const { worker } = await exclusively(() => trial.warmUp(OURS));
        await sleep(IDLE.settlingMs);
        const before = cpuSeconds(worker);
        await sleep(IDLE.measuredMs);
        return noted('idle', { percent: (100_000 * (cpuSeconds(worker) - before)) / IDLE.measuredMs }).percent;
      });
    const percents = await Promise.all(seeds.map(run));
    return [{ measure: '% of a core', figure: spread(percents, 2), target: 'under 1', met: median(percents) < 1 }];
  };
