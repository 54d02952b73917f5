import { OURS, PEERS, type Contender } from '../harness/contenders.ts';
import { figure, median, quantile, spread } from '../harness/figures.ts';
import { idealSchedule } from '../harness/ideal.ts';
import { withTrial } from '../harness/trial.ts';
import { workload } from '../harness/workload.ts';
import { exclusively, noted, oneByOne, type Bench, type Scenario } from './scenario.ts';

/** The busiest key gets items faster than serial calls can finish them, so a peer's p99 grows with this count. */
const SHAPE = { count: 6000, keys: 'skewed', perSecond: 100 } as const;

const p99Seconds = (ends: number[], starts: number[]) =>
  quantile(
    ends.map((at, index) => (at - (starts[index] as number)) / 1000),
    0.99,
  );

function run({ brokers }: Bench, contender: Contender, seed: string) {
  return withTrial({ brokers }, async (trial) => {
    const items = workload(seed, SHAPE);
    await exclusively(() => trial.warmUp(contender));
    await trial.arrivals(items);
    await trial.finished();
    const p99 = p99Seconds(await trial.intentTimes(items), await trial.arrivalTimes(items));
    return noted(`latency, ${contender.name}`, { p99 }).p99;
  });
}

/** Measures the time from an item's arrival to its intent. For each seed, the three contenders run side by side. */
export const latency: Scenario = async (bench) => async () => {
  const contenders = [OURS, ...PEERS];
  const rounds = await oneByOne(bench.seeds, (seed) => Promise.all(contenders.map((each) => run(bench, each, seed))));
  const figures = contenders.map((_, index) => rounds.map((round) => round[index] as number));
  const [ours = NaN, ...theirs] = figures.map(median);
  const ratio = Math.min(...theirs) / ours;
  const ideal = (asking: 'early' | 'serial') =>
    bench.seeds.map((seed) => {
      const items = workload(seed, SHAPE);
      return p99Seconds(
        idealSchedule(items, asking),
        items.map(({ atMs }) => atMs),
      );
    });
  return [
    { measure: 'ideal, asking early, p99 in s', figure: spread(ideal('early'), 2) },
    { measure: 'ideal, serial within a key, p99 in s', figure: spread(ideal('serial'), 2) },
    ...contenders.map(({ name }, index) => ({ measure: `${name}, p99 in s`, figure: spread(figures[index] ?? [], 2) })),
    { measure: 'times lower than the best peer', figure: figure(ratio, 1), target: '3', met: ratio >= 3 },
  ];
};
