import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { Kafka, logLevel, Partitioners, type KafkaConfig } from 'kafkajs';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { cached, cacheDir } from '../../testing/stack/cache.ts';
import {
  freePort,
  runKafkaTool,
  stackDown,
  stackUp,
  startKafka,
  startRedis,
  startStack,
} from '../../testing/stack/index.ts';
import { silentService } from '../../testing/stack/settings.ts';
import type { Workspace } from '../../testing/stack/workspace.ts';
import { UsageError } from '../../src/core/errors.ts';
import { startProxy, type TcpProxy } from '../support/proxy.ts';

const { KAFKA_BROKERS, REDIS_URL } = process.env;

/** Stands in for the system's temporary folder, so that a test sees all that its servers leave behind. */
let scratch: string;

beforeEach(() => {
  const dir = (scratch = mkdtempSync(join(tmpdir(), 'stack-test-')));
  vi.stubEnv('TMPDIR', dir);
  onTestFinished(() => rmSync(dir, { recursive: true }));
});
afterEach(() => void vi.unstubAllEnvs());

async function expectClosed(env: { KAFKA_BROKERS?: string; REDIS_URL?: string }) {
  for (const name of ['KAFKA_BROKERS', 'REDIS_URL'] as const) {
    if (env[name]) await expect.poll(() => silentService({ [name]: env[name] })).toBe(name);
  }
}

function redisAt(url: string) {
  const redis = new Redis(url, { retryStrategy: () => null, lazyConnect: true }).on('error', () => {});
  onTestFinished(() => redis.disconnect());
  return redis;
}

/** A new topic, and ways to use it. */
async function topicAt(config: KafkaConfig) {
  const kafka = new Kafka({ logLevel: logLevel.NOTHING, retry: { retries: 100, maxRetryTime: 300 }, ...config });
  const topic = randomUUID();
  const admin = kafka.admin();
  onTestFinished(() => admin.disconnect());
  await admin.connect();
  await admin.createTopics({ topics: [{ topic }], waitForLeaders: false });
  const partition = async () => (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions[0]!;
  await expect.poll(partition).toBeDefined();

  async function send(value: string) {
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    await producer.connect();
    await producer.send({ topic, messages: [{ value }] }).finally(() => producer.disconnect());
  }

  async function expectValues(expected: string[]) {
    const consumer = kafka.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 100 });
    const values: string[] = [];
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void values.push(String(message.value)) });
    await expect.poll(() => values).toEqual(expected);
    await consumer.disconnect();
  }
  return { topic, admin, partition, send, expectValues };
}

describe('startStack', () => {
  test('starts a Kafka and a Redis with safe settings, and stop leaves nothing', async () => {
    const stack = await startStack({ env: {}, docker: false });
    onTestFinished(() => stack.stop());
    expect(stack.kind).toBe('native');

    const { admin, send, expectValues } = await topicAt({ brokers: [stack.env.KAFKA_BROKERS] });
    await send('hello');
    await expectValues(['hello']);
    const { resources } = await admin.describeConfigs({
      resources: [{ type: 4, name: '0', configNames: ['auto.create.topics.enable'] }],
      includeSynonyms: false,
    });
    expect(resources[0]?.configEntries[0]?.configValue).toBe('false');
    expect(await redisAt(stack.env.REDIS_URL).config('GET', 'maxmemory-policy')).toContain('noeviction');

    await stack.stop();
    expect(readdirSync(scratch)).toEqual([]);
    await expectClosed(stack.env);
  });

  test('takes each service that is given, and leaves it running', async () => {
    const both = await startStack();
    expect(both).toMatchObject({ kind: 'external', env: { KAFKA_BROKERS, REDIS_URL } });
    const one = await startStack({ env: { KAFKA_BROKERS }, docker: false });
    expect(one.env.KAFKA_BROKERS).toBe(KAFKA_BROKERS);
    expect(one.env.REDIS_URL).not.toBe(REDIS_URL);
    await Promise.all([both.stop(), one.stop()]);
    expect(await silentService(both.env)).toBeUndefined();
  });

  test('names a given service that is silent or malformed, without its password', async () => {
    await expect(startStack({ env: { REDIS_URL: `redis://:hunter2@127.0.0.1:${await freePort()}` } })).rejects.toThrow(
      /^Nothing answers at REDIS_URL\. Start that server, or unset REDIS_URL to get a local one\.$/,
    );
    await expect(startStack({ env: { REDIS_URL: 'hunter2' } })).rejects.toThrow(
      /^REDIS_URL must have the form redis:\/\/host:port\.$/,
    );
  });

  test('says in one line what to install', async () => {
    vi.stubEnv('PATH', scratch);
    vi.stubEnv('XDG_CACHE_HOME', scratch);
    const error = await startStack({ env: {} }).catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(String(error)).toMatch(/^.* is not on PATH\. Install Docker, or micromamba, or .*redis-server.*$/);
    expect(readdirSync(scratch, { recursive: true })).toEqual(['intentgate']);
  });

  test('an abandoned start leaves nothing', async () => {
    const abandon = new AbortController();
    const onProgress = (line: string) => {
      if (line === 'Starting Kafka') setImmediate(() => abandon.abort(new Error('abandoned')));
    };
    await expect(startStack({ env: {}, docker: false, signal: abandon.signal, onProgress })).rejects.toThrow(
      'abandoned',
    );
    expect(readdirSync(scratch)).toEqual([]);
  });

  test.for(['SIGINT', 'SIGKILL'] as const)('nothing outlives a program that gets %s', async (signal) => {
    const owner = runWithStack(
      'console.log(JSON.stringify(await stack.startStack(options))); setInterval(() => {}, 1e3)',
    );
    const { env } = await owner.printed;
    expect(await redisAt(env.REDIS_URL).ping()).toBe('PONG');
    // To the whole group, as a terminal sends it.
    process.kill(-owner.child.pid!, signal);
    await expect.poll(() => readdirSync(scratch)).toEqual([]);
    await expectClosed({ REDIS_URL: env.REDIS_URL });
  });
});

/** Runs code in another process. With its `options`, a stack has the suite's Kafka and a Redis of its own. */
function runWithStack(code: string) {
  const module = fileURLToPath(new URL('../../testing/stack/index.ts', import.meta.url));
  const program = `
    const jiti = (await import('jiti')).createJiti(process.cwd(), { fsCache: false });
    const stack = await jiti.import(${JSON.stringify(module)});
    const options = ${JSON.stringify({ env: { KAFKA_BROKERS }, docker: false, stateDir: scratch })};
    ${code}`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', program], {
    stdio: ['ignore', 'pipe', 'inherit'],
    detached: true,
  });
  onTestFinished(() => void child.kill());
  const printed = once(createInterface(child.stdout), 'line').then(([line]) => JSON.parse(line));
  return { child, printed, exited: once(child, 'exit') };
}

describe('stackUp and stackDown', () => {
  const up = () => stackUp({ env: { KAFKA_BROKERS }, docker: false, stateDir: scratch });
  const down = () => stackDown({ stateDir: scratch });
  afterEach(down);

  test('the stack outlives the program that started it, and both calls can be repeated', async () => {
    const starter = runWithStack('console.log(JSON.stringify(await stack.stackUp(options)))');
    const started = await starter.printed;
    expect(await starter.exited).toEqual([0, null]);
    expect(await up()).toEqual(started);
    expect(await redisAt(started.env.REDIS_URL).ping()).toBe('PONG');

    expect([await down(), await down()]).toEqual([true, false]);
    expect(readdirSync(scratch)).toEqual([]);
    await expectClosed({ REDIS_URL: started.env.REDIS_URL });
  });

  test('concurrent calls share one stack, and a dead one is replaced', async () => {
    const [first, second] = await Promise.all([up(), up()]);
    expect(second).toEqual(first);
    await expect(redisAt(first.env.REDIS_URL).shutdown('NOSAVE')).rejects.toThrow('closed');
    await expectClosed({ REDIS_URL: first.env.REDIS_URL });
    expect(await redisAt((await up()).env.REDIS_URL).ping()).toBe('PONG');
    expect(readdirSync(scratch)).toEqual([expect.stringMatching(/^intentgate-/), 'stack.json']);
  });

  test('down leaves the stack of another project, unless it is told to stop all', async () => {
    const of = (project) => ({ env: { KAFKA_BROKERS }, docker: false, stateDir: scratch, project });
    const [a, b] = await Promise.all([stackUp(of('/a')), stackUp(of('/b'))]);
    expect([await stackDown(of('/a')), await stackDown(of('/a'))]).toEqual([true, false]);
    await expectClosed({ REDIS_URL: a.env.REDIS_URL });
    expect(await redisAt(b.env.REDIS_URL).ping()).toBe('PONG');
    expect(await stackDown({ ...of('/a'), all: true })).toBe(true);
    expect(readdirSync(scratch)).toEqual([]);
  });

  test('down spares a process that has since been given a recorded id', async () => {
    await up();
    const stranger = spawn(process.execPath, ['--eval', 'process.stdin.resume()'], { detached: true });
    const exited = once(stranger, 'exit');
    writeFileSync(join(scratch, readdirSync(scratch)[0]!, `${stranger.pid}.pid`), '');
    await down();
    stranger.stdin.end();
    expect(await exited).toEqual([0, null]);
  });

  test('down refuses a state file that names some other folder', async () => {
    const file = join(scratch, 'stack.json');
    writeFileSync(file, JSON.stringify({ workspace: '.', env: { KAFKA_BROKERS, REDIS_URL } }));
    await expect(down()).rejects.toThrow('is damaged');
    rmSync(file);
  });
});

describe('the cache', () => {
  beforeEach(() => void vi.stubEnv('XDG_CACHE_HOME', scratch));
  const fillWith = (text: string) => async (workspace: Workspace) => writeFileSync(join(workspace.dir, 'file'), text);
  const read = (entry: string) => readFileSync(join(entry, 'file'), 'utf8');

  test('keeps one of several concurrent fills', async () => {
    const entries = await Promise.all(['a', 'b', 'c'].map((text) => cached('entry', fillWith(text))));
    expect(entries.map(read)).toEqual(['a', 'a', 'a']);
    expect(readdirSync(cacheDir())).toHaveLength(2);
  });

  test('keeps nothing of a failed fill, and fills again after its folder is deleted', async () => {
    const failing = (workspace: Workspace) =>
      fillWith('half')(workspace).then(() => Promise.reject(new Error('cut off')));
    await expect(cached('entry', failing)).rejects.toThrow('cut off');
    expect(readdirSync(cacheDir())).toEqual([]);

    const entry = await cached('entry', fillWith('first'));
    rmSync(realpathSync(entry), { recursive: true });
    expect(existsSync(entry)).toBe(false);
    expect(read(await cached('entry', fillWith('second')))).toBe('second');
  });
});

describe('servers for fault tests', () => {
  test('a failed start says why and leaves nothing', async () => {
    await expect(startKafka({ properties: { 'num.partitions': 'many' } })).rejects.toThrow(
      /^Kafka .*num\.partitions.*$/,
    );
    await expect(startRedis({ args: ['--maxmemory', 'much'] })).rejects.toThrow(/^Redis did not start: .*maxmemory.*$/);
    expect(readdirSync(scratch)).toEqual([]);
  });

  test('Redis keeps its port and data through a kill', async () => {
    const server = await startRedis();
    onTestFinished(() => server.stop());
    await redisAt(server.url).set('key', 'kept');
    await server.kill();
    await expectClosed({ REDIS_URL: server.url });
    await server.restart();
    expect(await redisAt(server.url).get('key')).toBe('kept');
  });

  test('three brokers survive the loss of a leader, which then rejoins', async () => {
    const cluster = await startKafka({ brokers: 3 });
    onTestFinished(() => cluster.stop());
    const { topic, partition, send, expectValues } = await topicAt({ brokers: cluster.brokers });
    const toolArgs = ['--bootstrap-server', cluster.brokers.join(), '--topic', topic];
    await runKafkaTool('org.apache.kafka.tools.ConsoleProducer', toolArgs, 'before\n');

    const leader = cluster.nodes[(await partition()).leader]!;
    await leader.kill();
    await expect.poll(async () => (await partition()).isr).not.toContain(leader.id);
    await send('after');
    await leader.restart();
    await expect.poll(async () => (await partition()).isr).toHaveLength(3);
    await expectValues(['before', 'after']);
  });

  test('a broker can ask for a password and stand behind a proxy', async () => {
    let proxy!: TcpProxy;
    const cluster = await startKafka({
      protocol: 'SASL_PLAINTEXT',
      properties: {
        'sasl.enabled.mechanisms': 'PLAIN',
        'listener.name.client.plain.sasl.jaas.config':
          'org.apache.kafka.common.security.plain.PlainLoginModule required\nuser_app="sécret";',
      },
      advertise: async (address) => (proxy = await startProxy(address)).address,
    });
    onTestFinished(() => proxy.stop().then(() => cluster.stop()));
    const login = (password: string) =>
      topicAt({ brokers: cluster.brokers, sasl: { mechanism: 'plain', username: 'app', password } });

    await expect(login('wrong')).rejects.toThrow(/authentication failed/i);
    const { admin } = await login('sécret');
    expect((await admin.describeCluster()).brokers).toMatchObject([{ port: proxy.port }]);
  });
});

describe('the proxy', () => {
  async function proxiedRedis() {
    const proxy = await startProxy(REDIS_URL!);
    const [direct, through, key] = [redisAt(REDIS_URL!), redisAt(proxy.url), randomUUID()];
    onTestFinished(() => direct.del(key).then(proxy.stop));
    await through.ping();
    return { proxy, direct, through, key };
  }

  test('cuts connections, and refuses new ones until it is healed', async () => {
    const { proxy, through } = await proxiedRedis();
    proxy.cut();
    await expect(through.ping()).rejects.toThrow('closed');
    expect(await redisAt(proxy.url).ping()).toBe('PONG');
    await proxy.refuse();
    await expectClosed({ REDIS_URL: proxy.url });
    await proxy.heal();
    expect(await redisAt(proxy.url).ping()).toBe('PONG');
  });

  test('holds requests while it is stalled', async () => {
    const { proxy, direct, through, key } = await proxiedRedis();
    proxy.stall();
    const held = through.incr(key);
    for (let turn = 1; turn <= 5; turn++) expect(await direct.incr(key)).toBe(turn);
    await proxy.heal();
    expect(await held).toBe(6);
  });

  test('swallows the reply to a request that was carried out', async () => {
    const { proxy, direct, through, key } = await proxiedRedis();
    const swallowed = proxy.swallowReplies((request) => request.includes(key));
    expect(await through.ping()).toBe('PONG');
    const outcome = through.incr(key).catch(() => 'no reply');
    await swallowed;
    expect(await direct.get(key)).toBe('1');
    await proxy.heal();
    expect(await outcome).toBe('no reply');
  });
});
