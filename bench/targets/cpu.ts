import { HAND_WRITTEN, OURS, type Contender } from '../harness/contenders.ts';
import { figure, median, spread } from '../harness/figures.ts';
import { compiled, cpuSeconds, end } from '../harness/processes.ts';
import { partsOfProfile } from '../harness/profile.ts';
import { withTrial } from '../harness/trial.ts';
import { workload } from '../harness/workload.ts';
import { noted, oneByOne, type Bench, type Scenario } from './scenario.ts';

const SHAPE = { count: 20_000, keys: 'even', latencyMs: 0 } as const;

function run({ brokers }: Bench, contender: Contender, seed: string) {
  return withTrial({ brokers }, async (trial) => {
    const items = workload(seed, SHAPE);
    const { worker } = await trial.warmUp(contender);
    const before = [cpuSeconds(worker), await trial.redisCpuSeconds()] as const;
    await trial.backlog(items);
    await trial.finished();
    if (contender.name === OURS.name) await trial.finished(trial.pipeline.topics.decisions);
    const workerUs = ((cpuSeconds(worker) - before[0]) * 1e6) / items.length;
    const redisUs = (((await trial.redisCpuSeconds()) - before[1]) * 1e6) / items.length;
    // Node writes the profile only when the process exits cleanly.
    if (contender.name === OURS.name) await end(worker, 'SIGTERM');
    await trial.intentTimes(items);
    return noted(`cpu, ${contender.name}`, { workerUs, redisUs, perCpuSecond: 1e6 / (workerUs + redisUs) });
  });
}

/** Measures the CPU cost of an item, with a model that answers at once. */
export const cpu: Scenario = async (bench) => {
  const rounds = await oneByOne(bench.seeds, async (seed) => ({
    ours: await run(bench, OURS, seed),
    theirs: await run(bench, HAND_WRITTEN, seed),
  }));
  const of = (side: 'ours' | 'theirs', name: 'workerUs' | 'redisUs' | 'perCpuSecond') =>
    rounds.map((round) => round[side][name]);
  const describe = (side: 'ours' | 'theirs', { name }: Contender) => [
    { measure: `${name}, items per CPU-second`, figure: spread(of(side, 'perCpuSecond')) },
    {
      measure: `${name}, µs an item in the worker + in Redis`,
      figure: `${figure(median(of(side, 'workerUs')))} + ${figure(median(of(side, 'redisUs')))}`,
    },
  ];
  const ratio = median(of('ours', 'perCpuSecond')) / median(of('theirs', 'perCpuSecond'));
  return () => [
    ...describe('ours', OURS),
    ...describe('theirs', HAND_WRITTEN),
    { measure: 'times the hand-written loop', figure: figure(ratio, 2), target: '2', met: ratio >= 2 },
  ];
};

/** Profiles the worker on the `cpu` workload. Sampling slows the worker, so this is a separate run. */
export const profile: Scenario = async (bench) => {
  const [node, ...args] = OURS.command();
  const flags = ['--cpu-prof', `--cpu-prof-dir=${compiled('')}`, '--cpu-prof-name=decider.cpuprofile'];
  await run(bench, { name: OURS.name, command: () => [node, ...flags, ...args] }, 'profile');
  const parts = partsOfProfile(compiled('decider.cpuprofile'));
  return () => Array.from(parts, ([part, percent]) => ({ measure: `${part}, %`, figure: figure(percent) }));
};
