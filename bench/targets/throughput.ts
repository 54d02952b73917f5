import { OURS, PEERS, type Contender } from '../harness/contenders.ts';
import { figure, median, quantile, spread } from '../harness/figures.ts';
import { idealSchedule } from '../harness/ideal.ts';
import { withTrial } from '../harness/trial.ts';
import { workload, type Shape } from '../harness/workload.ts';
import { exclusively, noted, oneByOne, type Bench, type Row, type Scenario } from './scenario.ts';

const COUNT = 20_000;
/** After this many items, a consumer that runs each key serially has only the busiest keys left, and is nearly idle. */
const BUSY_UNTIL = 18_000;

const rateOf = (times: number[], from = 0) => (COUNT * 1000) / (quantile(times, 1) - from);

function run({ brokers }: Bench, contender: Contender, keys: Shape['keys'], seed: string, onQuiet = () => {}) {
  return withTrial({ brokers }, async (trial) => {
    const items = workload(seed, { count: COUNT, keys });
    const { intents } = trial.pipeline.topics;
    const { startUpMs, rampUpMs } = await trial.warmUp(contender);
    const before = await trial.count(intents);
    const releasedAt = await trial.backlog(items);
    await trial.finished(intents, before + BUSY_UNTIL);
    onQuiet();
    await trial.finished();
    const rate = rateOf(await trial.intentTimes(items), releasedAt);
    const ideal = rateOf(idealSchedule(items, contender === OURS ? 'early' : 'serial'));
    return noted(`${keys}, ${contender.name}`, { contender: contender.name, rate, ideal, startUpMs, rampUpMs });
  });
}

type Run = Awaited<ReturnType<typeof run>>;

const of = (runs: Run[], { name }: Contender, pick: (each: Run) => number) =>
  runs.filter(({ contender }) => contender === name).map(pick);
const rates = (runs: Run[], contender: Contender) => of(runs, contender, ({ rate }) => rate);
const percents = (runs: Run[], contender: Contender) => of(runs, contender, ({ rate, ideal }) => (100 * rate) / ideal);
const ideals = (runs: Run[], contender: Contender) => of(runs, contender, ({ ideal }) => ideal);
const lead = (runs: Run[]) => median(rates(runs, OURS)) / Math.max(...PEERS.map((peer) => median(rates(runs, peer))));

function describe(runs: Run[]): Row[] {
  return [
    { measure: 'ideal, asking early, items/s', figure: spread(ideals(runs, OURS)) },
    { measure: 'ideal, serial within a key, items/s', figure: spread(ideals(runs, PEERS[0] as Contender)) },
    ...[OURS, ...PEERS].map((each) => ({ measure: `${each.name}, items/s`, figure: spread(rates(runs, each)) })),
  ];
}

export const even: Scenario = async (bench) => {
  const order = bench.seeds.flatMap((seed) => [OURS, ...PEERS].map((contender) => ({ seed, contender })));
  const runs = await oneByOne(order, ({ seed, contender }) => run(bench, contender, 'even', seed));
  const ours = percents(runs, OURS);
  // Allow for noise, measured as the spread of intentgate's own runs, each relative to its workload's ideal.
  const least = Math.min(...ours) / Math.max(...ours);
  return () => [
    ...describe(runs),
    { measure: 'intentgate, % of ideal', figure: spread(ours, 1), target: '95', met: median(ours) >= 95 },
    {
      measure: 'times the best peer',
      figure: figure(lead(runs), 2),
      target: figure(least, 2),
      met: lead(runs) >= least,
    },
    ...[OURS, ...PEERS].map((each) => ({
      measure: `${each.name}, ms to the first call + to all slots`,
      figure: (['startUpMs', 'rampUpMs'] as const)
        .map((phase) => figure(median(of(runs, each, (one) => one[phase]))))
        .join(' + '),
    })),
  ];
};

export const skewed: Scenario = async (bench) => {
  const ours = await oneByOne(bench.seeds, (seed) => run(bench, OURS, 'skewed', seed));
  // A peer's run takes minutes and is mostly idle, so the next one starts as soon as its busy phase is over.
  const overlapping = (peer: Contender, seed: string) =>
    new Promise<Run>((resolve, reject) => {
      void exclusively(
        () => new Promise<void>((quiet) => void run(bench, peer, 'skewed', seed, quiet).then(resolve, reject)),
      );
    });
  return async () => {
    const theirs = await Promise.all(bench.seeds.flatMap((seed) => PEERS.map((peer) => overlapping(peer, seed))));
    const runs = [...ours, ...theirs];
    return [
      ...describe(runs),
      { measure: 'intentgate, % of ideal', figure: spread(percents(runs, OURS), 1) },
      ...PEERS.map((peer) => ({ measure: `${peer.name}, % of its ideal`, figure: spread(percents(runs, peer), 1) })),
      { measure: 'times the best peer, order kept', figure: figure(lead(runs), 1), target: '8', met: lead(runs) >= 8 },
    ];
  };
};
