// A bad deploy leaves 40,000 dead letters, and the built commands recover them: npm run bench:recovery [-- COUNT]
import assert from 'node:assert/strict';
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { cpus, loadavg, totalmem } from 'node:os';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { defineExecutor, execute, openDesk, setup, type Operator } from 'intentgate';
import { reply, startSimulator, startStack, testKeys } from 'intentgate/testing';
import { print, printTable, remark } from '../app/terminal/index.ts';
import type { CauseGroup, JobReport } from '../src/oncall/api.ts';
import { sleep } from '../src/core/waiting.ts';
import { refunds } from './recovery/pipeline.ts';

const COUNT = Number(process.argv[2] ?? 40_000);
const [FEW, KEYS, SAMPLES] = [400, 2000, 200];
assert(Number.isInteger(COUNT) && COUNT >= 10 * FEW, `Give a count of at least ${10 * FEW}.`);

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const [CLI, FILE] = [path('../dist/app/cli/main.js'), path('recovery/pipeline.ts')];
const ME: Operator = { actor: 'bench', roles: ['view'] };

// This benchmark starts its own servers, because it leaves a lot of data in Redis.
const stack = await startStack({ env: {} });
const simulator = await startSimulator({ script: () => reply.decision({ cents: 500 }), log: false });
const settings = { INTENTGATE_KEYS: testKeys(), INTENTGATE_LOG: 'error', PIPELINE_NAME: 'many' };
const env = { ...process.env, ...stack.env, ...simulator.env, ...settings };

const children: ChildProcess[] = [];
process.once('exit', () => children.forEach((child) => child.kill('SIGKILL')));

function start(command: string, args: string[] = [], extra = {}) {
  const child = spawn(process.execPath, [CLI, ...command.split(' '), FILE, ...args], {
    env: { ...env, ...extra },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  children.push(child);
  return { child, output: Promise.all([text(child.stdout), once(child, 'close')]).then(([output]) => output) };
}

async function until(what: string, check: () => Promise<boolean> | boolean): Promise<void> {
  for (const deadline = Date.now() + 1_800_000; !(await check()); await sleep(200)) {
    assert(Date.now() < deadline, `Gave up waiting for ${what}.`);
  }
}

async function timed<T>(work: () => Promise<T>): Promise<[ms: number, result: T]> {
  const began = performance.now();
  const result = await work();
  return [performance.now() - began, result];
}

/** Deploys a decider whose source has the wrong scope, until every item is a dead letter. */
async function afterBadDeploy(name: string, count: number) {
  const pipeline = refunds(name, 'refunds');
  await setup(pipeline, { env });
  const desk = await openDesk(pipeline, { env });
  const { kafka, publisher } = desk.runtime;
  const openCount = async () => (await desk.list(ME, 'deadLetters', { limit: 1 })).total;
  const drained = (group: string, topic: string) => until(group, async () => (await kafka.lag(group, [topic])) === 0);

  await publisher.send(
    Array.from({ length: count }, (_, order) => {
      const value = Buffer.from(JSON.stringify({ ticket_id: `T${order}`, order, text: 'It arrived broken.' }));
      return { topic: `${name}.items`, key: Buffer.from(`customer-${order % KEYS}`), value, headers: {} };
    }),
  );
  const bad = start('run', [], { PIPELINE_NAME: name, PIPELINE_SCOPE: 'refund' });
  await until(`${count} dead letters`, async () => (await openCount()) === count);
  await drained(pipeline.groups.decider, `${name}.items`);
  bad.child.kill('SIGTERM');
  await bad.output;

  let after: string | undefined;
  for (let passed = 0; passed < count / 2; passed += FEW / 2) {
    after = (await desk.list(ME, 'deadLetters', { limit: FEW / 2, after })).next;
  }
  return { pipeline, desk, openCount, drained, middle: after };
}

remark('Making dead letters.');
const [few, many] = [await afterBadDeploy('few', FEW), await afterBadDeploy('many', COUNT)];
const { pipeline, desk, openCount, drained } = many;

/** Alternates between the two sizes, so that warm-up and other load on the machine affect both equally. */
async function mediansMs(samples: number, work: (fixture: typeof few) => Promise<unknown>): Promise<string[]> {
  const pairs: number[][] = [];
  while (pairs.length < samples) pairs.push([(await timed(() => work(few)))[0], (await timed(() => work(many)))[0]]);
  const median = (side: number) => pairs.map((pair) => pair[side] ?? NaN).sort((a, b) => a - b)[samples >> 1] ?? NaN;
  return [median(0).toFixed(1), median(1).toFixed(1)];
}

const listings = {
  Causes: await mediansMs(SAMPLES, (fixture) => fixture.desk.causes(ME, 'deadLetters')),
  'The first 50 holds': await mediansMs(SAMPLES, (fixture) => fixture.desk.list(ME, 'deadLetters')),
  '50 from the middle': await mediansMs(SAMPLES, (fixture) =>
    fixture.desk.list(ME, 'deadLetters', { after: fixture.middle }),
  ),
  'The whole dlq list command': await mediansMs(
    11,
    (fixture) => start('dlq list', [], { PIPELINE_NAME: fixture.pipeline.name }).output,
  ),
};

async function recordsOn(topic: string): Promise<number> {
  return [...(await desk.runtime.kafka.endOffsets(topic)).values()].reduce((sum, end) => sum + Number(end), 0);
}

const effects: number[] = [];
const target = { refund_order: { run: ({ input }: { input: { order: number } }) => void effects.push(input.order) } };
const executor = await execute(defineExecutor(pipeline, target), { env });

const asked = simulator.stats.requests;
const good = start('run');
await until('the mended decider', async () => (await desk.stages(ME)).every(({ running }) => running));

remark('Recovering.');
const why = ['--reason', 'scope mended', '--json'];
const [recoveryMs, reports] = await timed(async () => {
  const [cause] = (JSON.parse(await start('dlq list', ['--json']).output) as { causes: CauseGroup[] }).causes;
  assert.deepEqual([cause?.code, cause?.count], ['unauthorized', COUNT]);
  const replay = () => start('dlq replay', ['--cause', cause?.id ?? '', ...why]);

  const twins = [replay(), replay()];
  await until('half of the decisions', async () => (await recordsOn(pipeline.topics.decisions)) >= COUNT / 2);
  for (const { child } of twins) child.kill('SIGKILL');
  await Promise.all(twins.map(({ output }) => output));
  const left = await openCount();
  assert(left > 0, 'The replays had sent everything before they were killed. Give a larger count.');

  const last = JSON.parse(await replay().output) as JobReport;
  await drained(`${pipeline.groups.decider}.verdicts`, pipeline.topics.verdicts);
  await drained(pipeline.groups.executor, pipeline.topics.intents);
  assert.match(await start('dlq list').output, /^No open dead letters/);
  return { left, last };
});

const latest = new Map<number, number>();
const outOfOrder = effects.filter((order) => {
  const isLate = order < (latest.get(order % KEYS) ?? -1);
  latest.set(order % KEYS, order);
  return isLate;
});
const distinct = new Set(effects).size;
const faults = {
  'Items with no effect': COUNT - distinct,
  'Effects repeated': effects.length - distinct,
  'Effects out of their key’s order': outOfOrder.length,
  'Model requests during the recovery': simulator.stats.requests - asked,
};

print(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
  `Load average over the last five minutes: ${loadavg()[1]?.toFixed(1)}`,
  '',
);
printTable([
  ['MEDIAN MS', ...[FEW, COUNT].map((count) => `${count} HOLDS`)],
  ...Object.entries(listings).map(([what, medians]) => [what, ...medians]),
]);
print('');
printTable([
  ['Dead letters', COUNT],
  ['Left open when both replays were killed', reports.left],
  ['Recovered by the third replay', reports.last.recovered],
  ['Verdicts on the topic, losers included', await recordsOn(pipeline.topics.verdicts)],
  ['Seconds from the first command to the last', Math.round(recoveryMs / 1000)],
  ...Object.entries(faults),
]);

good.child.kill('SIGTERM');
await Promise.all([good.output, executor.stop()]);
await Promise.all([few.desk.close(), desk.close()]);
await Promise.all([simulator.close(), stack.stop()]);
process.exitCode = Object.values(faults).some((count) => count > 0) ? 1 : 0;
