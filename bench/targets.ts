// The decider against its targets and its peers: npm run bench [-- NAME...]
import { cpus, totalmem } from 'node:os';
import { Argument, Command } from 'commander';
import { print, printTable, wholeNumber } from '../app/terminal/index.ts';
import { PARALLEL_CONSUMER } from './harness/contenders.ts';
import { startBroker } from './harness/trial.ts';
import { cpu, profile } from './targets/cpu.ts';
import { idle, memory, stuck } from './targets/endurance.ts';
import { large } from './targets/large-items.ts';
import { latency } from './targets/latency.ts';
import { quota } from './targets/quota.ts';
import { oneByOne, type Scenario } from './targets/scenario.ts';
import { even, skewed } from './targets/throughput.ts';

const SCENARIOS: Record<string, Scenario> = { even, skewed, latency, quota, cpu, profile, memory, large, stuck, idle };
const WITH_JVM = ['even', 'skewed', 'latency'];

const program = new Command('npm run bench --')
  .addArgument(new Argument('[scenarios...]', 'all by default').choices(Object.keys(SCENARIOS)))
  .option('--runs <count>', 'of each contender', wholeNumber(1, 15), 3)
  .parse();
const { runs } = program.opts<{ runs: number }>();
const names = program.args.length > 0 ? program.args : Object.keys(SCENARIOS);

// Build the peer first, so that a failed build shows at once and the build is not timed as part of a start-up.
if (names.some((name) => WITH_JVM.includes(name))) PARALLEL_CONSUMER.command();
const kafka = await startBroker();
const seeds = Array.from({ length: runs }, (_, index) => `seed${index + 1}`);
const bench = { brokers: kafka.brokers.join(), seeds };
const remaining = await oneByOne(names, (name) => (SCENARIOS[name] as Scenario)(bench));
const results = await Promise.all(remaining.map(async (rest) => rest()));
await kafka.stop();

const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
print(`${machine}, Node ${process.version}. Medians of ${runs}, in ${(process.uptime() / 60).toFixed(1)} minutes.`, '');
printTable([
  ['SCENARIO', 'MEASURE', 'MEDIAN (RANGE)', 'TARGET', ''],
  ...results.flatMap((rows, index) =>
    rows.map(({ measure, figure, target = '', met }) => {
      return [names[index] ?? '', measure, figure, target, met === undefined ? '' : met ? 'met' : 'MISSED'];
    }),
  ),
]);
