import { readFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { Workspace } from '../../testing/stack/workspace.ts';
import { BREAKS } from './breaks.ts';
import { copyBuild, patched } from './build.ts';
import { ALL_FAULTS, FAULTS, OUTAGES, type FaultName } from './faults.ts';
import { OPERATIONS } from './operations.ts';
import { runPlan, type Plan, type Ran } from './run.ts';
import { startBrokers } from './servers.ts';

const EVERY = Object.keys(FAULTS) as FaultName[];
const GRACEFUL = EVERY.filter((name) => /^(rolling|scaling)/.test(name));
const LONG = Object.keys(OUTAGES) as FaultName[];
const OPERATING = Object.keys(OPERATIONS) as FaultName[];
const WIPING = EVERY.filter((name) =>
  /^(Redis f|kill -9 of an? (decider|executor)|lost (Kafka|Redis|target))/.test(name),
);

const mixed = (seed: number): Plan =>
  seed % 4 === 0
    ? { seed, mode: 'converse', items: 3000, seconds: 110, faults: 38, kinds: EVERY }
    : { seed, mode: seed % 4 === 3 ? 'call' : 'decide', items: 10_500, seconds: 110, faults: 38, kinds: EVERY };

const FULL: Plan[] = [
  ...[1, 2, 3, 4, 5].map(mixed),
  { seed: 6, mode: 'decide', items: 4000, seconds: 50, faults: 16, kinds: GRACEFUL },
  { seed: 7, mode: 'decide', items: 2000, seconds: 40, faults: LONG.length, kinds: LONG },
  { seed: 8, mode: 'decide', items: 1500, seconds: 60, faults: OPERATING.length, kinds: OPERATING, sentOnce: true },
  { seed: 9, mode: 'call', items: 20_000, seconds: 100, faults: 16, kinds: WIPING, limited: true, deciders: 3 },
];

const SHORT: Plan[] = [
  {
    seed: 1,
    mode: 'decide',
    items: 600,
    seconds: 15,
    faults: 8,
    kinds: [
      'kill -9 of a decider',
      'kill -9 of an executor',
      'SIGSTOP of an executor',
      'rolling restart of deciders',
      'lost Kafka acknowledgements',
      'Redis flush',
      'API storm',
      'hook database down',
    ],
  },
  { seed: 2, mode: 'converse', items: 100, seconds: 5, faults: 2, kinds: ['Redis failover', 'scaling of deciders'] },
  { seed: 3, mode: 'call', items: 400, seconds: 4, faults: 2, kinds: ['Redis flush', 'undo'], limited: true },
];

const options = new Command('npm run chaos --')
  .description('Runs a pipeline under seeded faults on servers of its own, and checks the promises.')
  .option('--short', 'three small runs, for CI')
  .option('--seed <seeds...>', 'only these; one that the full run lacks gets every kind of fault')
  .option('--items <count>', 'this many items in each run, in place of its own number')
  .addOption(new Option('--faults <names...>', 'these faults, once each').choices(Object.keys(ALL_FAULTS)))
  .option('--breaks [names...]', 'break each promise in a copy of the build, and fail unless the checker notices')
  .parse()
  .opts<{ short?: true; seed?: string[]; items?: string; faults?: FaultName[]; breaks?: true | string[] }>();

function plans(): Plan[] {
  const listed = options.short ? SHORT : FULL;
  if (options.seed?.some((seed) => !/^\d+$/.test(seed))) throw new Error('A seed is a whole number.');
  if (options.items !== undefined && !/^[1-9]\d*$/.test(options.items)) throw new Error('--items is a count.');
  const chosen = options.seed?.map(Number).map((seed) => listed.find((plan) => plan.seed === seed) ?? mixed(seed));
  const faults = options.faults && { kinds: options.faults, faults: options.faults.length };
  return (chosen ?? listed).map((plan) => ({ ...plan, ...faults, items: Number(options.items ?? plan.items) }));
}

function printTable(rows: (string | number)[][]): void {
  const [head = [], ...body] = rows.map((row) => row.map((cell) => cell.toLocaleString('en')));
  const widths = head.map((_, column) => Math.max(3, ...[head, ...body].map((row) => row[column]?.length ?? 0)));
  for (const row of [head, widths.map((width) => '-'.repeat(width)), ...body]) {
    console.log(`| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`);
  }
}

function figures({ plan, injected, effectsInStorm, seconds, work, violations, costs }: Ran): Record<string, number> {
  const counts = Object.fromEntries(Object.entries(violations).map(([name, found]) => [name, found.length]));
  const size = { Items: plan.items, Faults: injected.length, Seconds: seconds };
  return { ...size, 'Effects before the last fault healed': effectsInStorm, ...work, ...counts, ...costs };
}

async function measure(run: (plan: Plan) => Promise<Ran>): Promise<boolean> {
  const runs: Ran[] = [];
  for (const plan of plans()) {
    const ran = await run(plan);
    runs.push(ran);
    for (const [name, found] of Object.entries(ran.violations)) {
      if (found.length > 0)
        console.error([`seed ${plan.seed}: ${name}: ${found.length}`, ...found.slice(0, 5)].join('\n  '));
    }
  }
  const columns = runs.map(figures);
  printTable([
    ['Seed', ...runs.map(({ plan }) => `${plan.seed} ${plan.mode}`), 'All'],
    ...Object.keys(columns[0] ?? {}).map((name) => {
      const cells = columns.map((column) => column[name] ?? 0);
      return [name, ...cells, name.startsWith('Most') ? Math.max(...cells) : cells.reduce((sum, cell) => sum + cell)];
    }),
  ]);
  return runs.every(({ violations }) => Object.values(violations).flat().length === 0);
}

async function breakEach(run: (plan: Plan) => Promise<Ran>): Promise<boolean> {
  const rows = [];
  const { breaks } = options;
  const chosen = BREAKS.filter(
    ({ promise, caughtAs }) => !Array.isArray(breaks) || breaks.includes(promise) || breaks.includes(caughtAs),
  );
  if (chosen.length === 0) throw new Error('--breaks takes the names of promises or of violations, as in its table.');
  for (const { promise, what, patch, kinds, plan, caughtAs } of chosen) {
    const { violations } = await run({
      seed: 1,
      mode: 'decide',
      items: 500,
      seconds: 7,
      faults: kinds.length,
      kinds,
      patch,
      ...plan,
    });
    rows.push([promise, what, caughtAs, violations[caughtAs].length]);
    console.error(`${promise}: ${violations[caughtAs][0] ?? 'THE BREAK WAS NOT CAUGHT'}`);
  }
  printTable([['Promise', 'Break', 'Caught as', 'Count'], ...rows]);
  return rows.every((row) => row.at(-1) !== 0);
}

const workspace = new Workspace();
const built = copyBuild(join(workspace.dir, 'build'));
// On every run, so that CI notices a break that no longer applies.
for (const { patch } of BREAKS) patched(readFileSync(join(built, 'dist', patch.file), 'utf8'), patch);
const brokers = await startBrokers();
const startedAt = Date.now();
const run = (plan: Plan) =>
  runPlan(plan, brokers, built, (line) =>
    console.error(`${String(Math.round((Date.now() - startedAt) / 1000)).padStart(4)} s  seed ${plan.seed}: ${line}`),
  );
try {
  const passed = await (options.breaks ? breakEach(run) : measure(run));
  const hardware = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`\n${passed ? 'Passed' : 'FAILED'} on ${hardware}, Node ${process.version}.`);
  process.exitCode = passed ? 0 : 1;
} finally {
  await Promise.all([brokers.stop(), workspace.clear()]);
}
process.exit();
