// What Redis and Kafka keep of an item, and how soon work goes on after Redis restarts or is wiped:
// npm run bench:state [-- COUNT... --release FOLDER]
import assert from 'node:assert/strict';
import { randomBytes, randomInt } from 'node:crypto';
import { cpus, loadavg, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { Redis } from 'ioredis';
import { pino } from 'pino';
import { print, printTable, remark } from '../app/terminal/index.ts';
import { reply, startSimulator, testKeys } from '../app/testing.ts';
import { Kafka, kafkaSettings, Publisher } from '../src/adapters/kafka/index.ts';
import { Health } from '../src/core/health.ts';
import { sleep } from '../src/core/waiting.ts';
import { startKafka, startRedis } from '../testing/stack/index.ts';
import { everyBuild, loadBuilds, type Build } from './cost/builds.ts';
import { figure, median } from './harness/figures.ts';

const HOLDS = 2000;
const { values, positionals } = parseArgs({ options: { release: { type: 'string' } }, allowPositionals: true });
const counts = positionals.length > 0 ? positionals.map(Number) : [100_000, 1_000_000];
assert(
  counts.every((count, index) => count > (counts[index - 1] ?? 0)),
  'Give the counts of items in rising order.',
);

const log = pino({ level: 'error' });
const broker = await startKafka();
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

async function measure({ name: label, api: library }: Build): Promise<string[][]> {
  const server = await startRedis();
  const redis = new Redis(server.url).on('error', () => {});
  const env = {
    KAFKA_BROKERS: broker.brokers.join(),
    REDIS_URL: server.url,
    INTENTGATE_KEYS: testKeys(),
    ...simulator.env,
  };
  const pipeline = refunds(library, `s${randomBytes(3).toString('hex')}`);
  const source = `${pipeline.name}.items`;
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
  async function work(count: number, everyMs?: number): Promise<void> {
    for (const end = sent + count; sent < end;) {
      await send(
        Array.from({ length: Math.min(5000, end - sent) }, () => ({
          id: `T${sent++}`,
          text: 'It arrived broken. Refund it.',
        })),
      );
    }
    await until(() => effects >= sent, everyMs);
  }
  async function redisBytes(): Promise<number> {
    await until(async () => (await kafka.lag(pipeline.groups.decider, [source])) === 0);
    // The list of changed digests is published within a few seconds, and is then gone.
    await until(async () => (await redis.keys('*:changed')).length + (await redis.keys('*:publishing')).length === 0);
    const info = await redis.info('memory');
    const field = (name: string) => Number(new RegExp(`${name}:(\\d+)`).exec(info)?.[1]);
    return field('used_memory') - field('mem_clients_normal') - field('mem_aof_buffer');
  }
  async function kafkaBytes(): Promise<number> {
    let bytes = 0;
    for (const topic of Object.values(pipeline.topics) as string[]) {
      for await (const messages of kafka.read(topic)) {
        for (const { key, value, headers } of messages) {
          bytes += headers.reduce(
            (sum, [name, text]) => sum + name.length + (text?.length ?? 0),
            (key?.length ?? 0) + (value?.length ?? 0),
          );
        }
      }
    }
    return bytes;
  }
  /** From the moment when Redis answers again to the effect of a new item. */
  async function secondsAfter(fault: () => Promise<unknown>): Promise<string> {
    await fault();
    const began = performance.now();
    await work(1, 10);
    return ((performance.now() - began) / 1000).toFixed(1);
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

  await work(100);
  const [empty, warmUp] = [await redisBytes(), sent];
  const rows: string[][] = [];
  for (const count of counts) {
    await work(count - sent);
    const stored = [((await redisBytes()) - empty) / (sent - warmUp), (await kafkaBytes()) / sent].map((each) =>
      each.toFixed(0),
    );
    const story = await storyMs();
    const restart = await secondsAfter(() => server.kill().then(() => server.restart()));
    await redisBytes();
    const wipe = await secondsAfter(() => redis.flushall());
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
  await send(
    Array.from({ length: HOLDS }, (_, index) => ({ id: `H${index}`, text: [randomBytes(2500).toString('hex')] })),
  );
  print(`${label}: ${(((await redisBytes()) - before) / HOLDS).toFixed(0)} B of Redis for an open hold of a 5 KB item`);
  assert.equal(effects, sent, 'An effect was repeated.');

  await Promise.all(workers.map((worker) => worker.stop()));
  await publisher.close();
  await kafka.deleteTopics([source, ...(Object.values(pipeline.topics) as string[])]).finally(() => kafka.close());
  redis.disconnect();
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
    'RESTART S',
    'WIPE S',
    'STORY MS',
    'LOAD',
  ];
  printTable([head, ...(await measure(build))]);
}
await simulator.close();
await broker.stop();
