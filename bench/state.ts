// What Redis and Kafka keep of an item, and how soon work goes on after Redis restarts, fails over or is wiped:
// npm run bench:state [-- COUNT... --release FOLDER --redis sentinel|cluster]
import assert from 'node:assert/strict';
import { randomBytes, randomInt } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { cpus, loadavg, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Redis } from 'ioredis';
import { pino } from 'pino';
import { print, printTable, remark } from '../app/terminal/index.ts';
import { reply, startSimulator, testKeys } from '../app/testing.ts';
import { Kafka, kafkaSettings, Publisher } from '../src/adapters/kafka/index.ts';
import { Health } from '../src/core/health.ts';
import { sleep } from '../src/core/waiting.ts';
import { startReplicatedRedis } from '../test/support/replicated-redis.ts';
import { startKafka, startRedis } from '../testing/stack/index.ts';
import { everyBuild, loadBuilds, type Build } from './cost/builds.ts';
import { figure, median, spread } from './harness/figures.ts';

/** Redis's `used_memory` includes up to 3 MB of Lua's garbage, which would swamp the figure for a few holds. */
const HOLDS = 20_000;
/** How many items are sent one at a time at the start, and how many a replica misses before a failover. */
const FEW = 200;
/** A recovery is timed this often, unless the times so far add up to `ENOUGH_SECONDS`. */
const [RECOVERIES, ENOUGH_SECONDS] = [11, 20];
const { values, positionals } = parseArgs({
  options: { release: { type: 'string' }, redis: { type: 'string' } },
  allowPositionals: true,
});
const counts = positionals.length > 0 ? positionals.map(Number) : [100_000, 1_000_000];
assert(
  counts.every((count, index) => count > (counts[index - 1] ?? 0)),
  'Give the counts of items in rising order.',
);

const log = pino({ level: 'error' });
const logs = mkdtempSync(join(tmpdir(), 'intentgate-bench-'));
const broker = await startKafka({ properties: { 'log.dirs': logs } });
const simulator = await startSimulator({ script: () => reply.decision({ cents: 500 }), log: false });

async function until(check: () => Promise<boolean> | boolean, everyMs = 500): Promise<void> {
  for (const deadline = Date.now() + 7_200_000; !(await check()); await sleep(everyMs)) assert(Date.now() < deadline);
}

/** Every item has a key and an idempotency key of its own, which is the most that Redis can be asked to keep. */
function refunds({ definePipeline, Type }: Build['api'], name: string) {
  return definePipeline({
    name,
    model: 'claude-opus-5',
    mode: 'decide',
    sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: [] } }],
    item: Type.Object({ id: Type.String(), text: Type.String() }),
    id: (item) => item.id,
    instructions: 'Decide how much to refund.',
    decision: Type.Object({ cents: Type.Integer() }),
    concurrency: 256,
    tools: (tool) => [
      tool({
        name: 'refund',
        description: 'Refund an order.',
        input: Type.Object({ order: Type.String(), cents: Type.Integer() }),
        effect: 'write',
        allow: () => true,
        idempotencyKey: ({ input }) => input.order,
      }),
    ],
    act: ({ item, decision }) => [{ tool: 'refund', input: { order: item.id, cents: decision.cents } }],
  });
}

/** A single server has no replica, so its failover is a `kill -9` and a start from its append-only file. */
async function startLayout(layout = 'single'): ReturnType<typeof startReplicatedRedis> {
  if (layout === 'sentinel' || layout === 'cluster') return startReplicatedRedis(layout);
  assert.equal(layout, 'single', 'Give --redis sentinel or --redis cluster.');
  const server = await startRedis();
  const client = new Redis(server.url).on('error', () => {});
  return {
    url: server.url,
    client,
    async failOver(meanwhile) {
      await meanwhile();
      await server.kill();
      await server.restart();
    },
    rejoin: async () => {},
    stop: () => server.stop().then(() => client.disconnect()),
  };
}

/** The size of the broker's log files for these topics. */
function kafkaBytes(topics: string[]): number {
  return readdirSync(logs, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.log') && topics.some((topic) => path.startsWith(`${topic}-`)))
    .reduce((sum, path) => sum + statSync(join(logs, path)).size, 0);
}

async function measure({ name: label, api: library }: Build): Promise<string[][]> {
  const server = await startLayout(values.redis);
  const env = {
    KAFKA_BROKERS: broker.brokers.join(),
    REDIS_URL: server.url,
    INTENTGATE_KEYS: testKeys(),
    ...simulator.env,
  };
  const pipeline = refunds(library, `s${randomBytes(3).toString('hex')}`);
  const [source, topics] = [`${pipeline.name}.items`, Object.values(pipeline.topics) as string[]];
  const kafka = new Kafka(kafkaSettings(env), log);
  const publisher = new Publisher(kafka, new Health(log));
  await library.setup(pipeline, { env, log });
  let [sent, effects] = [0, 0];
  const executor = library.defineExecutor(
    pipeline,
    { refund: { run: () => ({ refund: `R${++effects}` }) } },
    { concurrency: 256 },
  );
  const workers = await Promise.all([library.run(pipeline, { env, log }), library.execute(executor, { env, log })]);

  const send = (items: { id: string; text: unknown }[]) =>
    publisher.send(
      items.map((item) => ({
        topic: source,
        key: Buffer.from(item.id),
        value: Buffer.from(JSON.stringify(item)),
        headers: {},
      })),
    );
  const ticket = (number: number) => ({ id: `T${number}`, text: 'It arrived broken. Refund it.' });
  async function work(count: number, everyMs?: number): Promise<void> {
    for (const end = sent + count; sent < end;) {
      await send(Array.from({ length: Math.min(5000, end - sent) }, () => ticket(sent++)));
    }
    await until(() => effects >= sent, everyMs);
  }
  async function redisBytes(): Promise<number> {
    const redis = server.client;
    await until(async () => (await kafka.lag(pipeline.groups.decider, [source])) === 0);
    // The list of changed digests is published within a few seconds, and is then gone.
    await until(async () => (await redis.keys('*:changed')).length + (await redis.keys('*:publishing')).length === 0);
    const info = await redis.info('memory');
    const field = (name: string) => Number(new RegExp(`${name}:(\\d+)`).exec(info)?.[1]);
    return field('used_memory') - field('mem_clients_normal') - field('mem_aof_buffer');
  }
  /** From the moment when Redis answers again to the effect of a new item. The last items then come again, in vain. */
  async function secondsAfter(fault: () => Promise<unknown>): Promise<number> {
    await fault();
    const began = performance.now();
    await work(1, 10);
    const seconds = (performance.now() - began) / 1000;
    await send(Array.from({ length: FEW }, (_, index) => ticket(sent - 1 - index)));
    return seconds;
  }
  async function recoverySeconds(): Promise<string> {
    const times: number[] = [];
    while (times.length < RECOVERIES && times.reduce((sum, each) => sum + each, 0) < ENOUGH_SECONDS) {
      times.push(await secondsAfter(() => server.failOver(() => work(FEW))));
      await server.rejoin();
    }
    return spread(times, 2);
  }

  /** The median and the slowest of 100 stories, each of which must be whole. The release has none. */
  async function storyMs(): Promise<string> {
    const desk = await library.openDesk(pipeline, { env, log });
    const times: number[] = [];
    while ('story' in desk && times.length < 100) {
      const [itemId, began] = [`T${randomInt(sent)}`, performance.now()];
      const [story] = await desk.story({ actor: 'bench', roles: ['view'] }, { itemId });
      times.push(performance.now() - began);
      assert(story?.decidedAt && story.calls[0]?.status === 'ok', `The story of ${itemId} is not whole.`);
    }
    await desk.close();
    return times.length > 0 ? `${figure(median(times))}, ${figure(Math.max(...times))}` : '';
  }

  while (sent < FEW) await work(1, 1);
  const [empty, warmUp] = [await redisBytes(), sent];
  print(`${label}: ${figure(kafkaBytes(topics) / sent)} B of Kafka an item, when they come one at a time`);
  const rows: string[][] = [];
  for (const count of counts) {
    await work(count - sent);
    const stored = [((await redisBytes()) - empty) / (sent - warmUp), kafkaBytes(topics) / sent].map((each) =>
      each.toFixed(0),
    );
    const story = await storyMs();
    const restart = await recoverySeconds();
    await redisBytes();
    const wipe = figure(await secondsAfter(() => server.client.flushall()), 1);
    rows.push([
      label,
      count.toLocaleString('en'),
      ...stored,
      story,
      restart,
      wipe,
      await storyMs(),
      loadavg()[0]?.toFixed(1) ?? '',
    ]);
    remark(rows.at(-1)?.join('  ') ?? '');
  }
  const before = await redisBytes();
  for (let first = 0; first < HOLDS; first += 1000) {
    const invalid = (index: number) => ({ id: `H${first + index}`, text: [randomBytes(2500).toString('hex')] });
    await send(Array.from({ length: 1000 }, (_, index) => invalid(index)));
  }
  print(`${label}: ${(((await redisBytes()) - before) / HOLDS).toFixed(0)} B of Redis for an open hold of a 5 KB item`);
  assert.equal(effects, sent, 'An effect was repeated.');

  await Promise.all(workers.map((worker) => worker.stop()));
  await publisher.close();
  await kafka.deleteTopics([source, ...topics]).finally(() => kafka.close());
  await server.stop();
  return rows;
}

print(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
);
for (const build of everyBuild(await loadBuilds(values.release))) {
  const head = [
    'BUILD',
    'ITEMS',
    'REDIS B/ITEM',
    'KAFKA B/ITEM',
    'STORY MS',
    'RECOVERY S',
    'WIPE S',
    'STORY MS',
    'LOAD',
  ];
  printTable([head, ...(await measure(build))]);
}
await simulator.close();
await broker.stop();
rmSync(logs, { recursive: true });
