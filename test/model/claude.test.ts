import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { reply, startSimulator } from '../../testing/simulator/index.ts';
import { Claude } from '../../src/adapters/claude/index.ts';
import { RedisFleet } from '../../src/state/fleet.ts';
import { Health } from '../../src/core/health.ts';
import { LIMITS } from '../../src/core/limits.ts';

const model = 'claude-opus-5';
const never = new AbortController().signal;
const system = [{ type: 'text', text: 'Sort the ticket. '.repeat(300), cache_control: { type: 'ephemeral' } }];

function tool(name, more = {}, optional = 0) {
  const extras = Array.from({ length: optional }, (_, i) => [`extra${i}`, { type: 'string' }]);
  const properties = { id: { type: 'integer' }, ...Object.fromEntries(extras) };
  const input_schema = { type: 'object', properties, required: ['id'], additionalProperties: false };
  return { name, description: `Does ${name}.`, input_schema, strict: true, ...more };
}

const strictNames = ({ body }) => body.tools.filter((each) => each.strict).map((each) => each.name);

async function simulate(options = {}) {
  const simulator = await startSimulator(options);
  onTestFinished(() => simulator.close());
  return simulator;
}

async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${(server.address() as any).port}` };
}

function worker(baseURL, options = {}) {
  const lines: string[] = [];
  const write = (fields, text) => lines.push(`${text} ${JSON.stringify(fields)}`);
  const log = { debug: write, info: write, warn: write, error: write };
  const health = new Health(log);
  const claude = new Claude({
    prefix: { model },
    writeTools: new Set(),
    concurrency: 8,
    timeoutMs: 30_000,
    apiKey: 'simulated',
    baseURL,
    cost: () => 1,
    log,
    health,
    ...options,
  });
  onTestFinished(() => claude.close());
  const ask = (content, ...more) =>
    claude.ask({ messages: [{ role: 'user', content }, ...more], maxTokens: 500 }, { order: 0, signal: never }) as any;
  const askAll = (count) => Promise.all(Array.from({ length: count }, (_, i) => ask(`item ${i}`)));
  return { claude, ask, askAll, health, lines };
}

async function connect() {
  const redis = new Redis(process.env.REDIS_URL!, { enableOfflineQueue: false, lazyConnect: true });
  await redis.connect();
  onTestFinished(() => redis.disconnect());
  const name = randomUUID();
  return { redis, name, fleet: new RedisFleet(redis, name, name) };
}

const answered = (count) => Array.from({ length: count }, () => ({ stopReason: 'end_turn' }));

describe.each([
  { name: 'its own client', through: (_url) => ({}) },
  { name: 'a given client', through: (baseURL) => ({ client: new Anthropic({ baseURL, apiKey: 'simulated' }) }) },
])('through $name', ({ through }) => {
  test('64-bit integers survive both ways', async () => {
    const id = 2n ** 63n - 1n;
    const simulator = await simulate({ script: () => reply.calls({ tool: 'find', input: { id } }) });
    const { ask } = worker(simulator.url, { ...through(simulator.url), prefix: { model, tools: [tool('find')] } });
    const { content } = await ask('Zoë 🙂');
    const call = content.find((block) => block.type === 'tool_use');
    expect(call.input).toEqual({ id });
    const result = { type: 'tool_result', tool_use_id: call.id, content: 'found' };
    await ask('Zoë 🙂', { role: 'assistant', content }, { role: 'user', content: [result] });
    expect(simulator.requests[1]).toMatchObject({ text: 'Zoë 🙂', body: { messages: [{}, { content }, {}] } });
  });

  test('an answer past the limit is not kept', async () => {
    const content = [{ type: 'text', text: 'x'.repeat(LIMITS.answerBytes) }];
    const simulator = await simulate({ script: () => reply.message({ content, stop_reason: 'end_turn' }) });
    const answer = await worker(simulator.url, through(simulator.url)).ask('item');
    expect(answer).toMatchObject({ stopReason: 'too_large', content: [] });
  });

  test('the deadline covers a body that stalls', async () => {
    const { url } = await serve((_, response) => response.writeHead(200).write('{'));
    const { ask, health } = worker(url, { ...through(url), timeoutMs: 50 });
    ask('item').catch(() => {});
    await expect.poll(() => health.troubles.model).toContain('timeout');
  });

  test('close cuts a request in flight', async () => {
    const simulator = await simulate({ script: () => reply.hang() });
    const { claude, ask } = worker(simulator.url, through(simulator.url));
    const asked = ask('item');
    await expect.poll(() => simulator.stats.inFlight).toBe(1);
    claude.close();
    await expect(asked).rejects.toThrow('closed');
    await expect.poll(() => simulator.stats.inFlight).toBe(0);
  });

  test('a rejected item is blamed, and nothing that the API said of it is logged', async () => {
    vi.stubEnv('ANTHROPIC_LOG', 'debug');
    const spies = (['debug', 'info', 'warn', 'error'] as const).map((level) => vi.spyOn(console, level));
    onTestFinished(() => void vi.unstubAllEnvs().restoreAllMocks());
    const script = ({ text }) =>
      text === 'MARKER' ? reply.error(400, { message: 'MARKER is too complex' }) : undefined;
    const simulator = await simulate({ script });
    const { ask, askAll, lines } = worker(simulator.url, through(simulator.url));
    expect(await Promise.all([ask('MARKER'), askAll(20)])).toMatchObject([{ rejected: 'http_400' }, answered(20)]);
    expect([...lines, ...spies.flatMap((spy) => spy.mock.calls)]).toEqual([]);
  });
});

describe('faults of the API or the account', () => {
  test.each([
    { why: 'ANTHROPIC_API_KEY', fault: reply.error(401) },
    { why: 'Add credit', fault: reply.noCredit() },
    { why: 'spend limit', fault: reply.error(429, { errorCode: 'enforced_spend_limit_reached' }) },
    { why: 'http_529', fault: reply.error(529) },
    { why: 'not_a_message', fault: reply.html() },
    { why: 'connection_failed', fault: reply.cutBody() },
    { why: 'ECONNREFUSED', fault: undefined },
  ])('pause the work, say $why, and pass', async ({ why, fault }) => {
    const simulator = await simulate({ script: () => fault });
    if (!fault) await simulator.refuseConnections();
    const { askAll, health } = worker(simulator.url);
    const asks = askAll(50);
    await expect.poll(() => health.troubles.model).toContain(why);
    simulator.script();
    await simulator.acceptConnections();
    expect(await asks).toMatchObject(answered(50));
    expect(health.troubles).toEqual({});
    expect(simulator.stats.peakInFlight).toBeLessThanOrEqual(8);
  });

  test('a rejected schema is reported in the words of the API', async () => {
    const simulator = await simulate();
    const schema = { type: 'object', properties: { n: { type: 'integer', minimum: 1 } }, additionalProperties: false };
    const prefix = { model, output_config: { format: { type: 'json_schema', schema } } };
    const { ask, health } = worker(simulator.url, { prefix });
    ask('item').catch(() => {});
    await expect.poll(() => health.troubles.model).toMatch(/output_config\.format\.schema.*minimum/);
  });

  test('a base URL that is not one is refused at once', () => {
    expect(() => worker('localhost:8080')).toThrow('ANTHROPIC_BASE_URL');
  });
});

test('HTTPS_PROXY is used', async () => {
  const { server, url } = await serve(() => {});
  for (const name of ['https_proxy', 'HTTPS_PROXY']) vi.stubEnv(name, url);
  for (const name of ['no_proxy', 'NO_PROXY']) vi.stubEnv(name, '');
  onTestFinished(() => void vi.unstubAllEnvs());
  worker('https://model.invalid')
    .ask('item')
    .catch(() => {});
  const [request, socket] = await once(server, 'connect');
  socket.destroy();
  expect(request.url).toBe('model.invalid:443');
});

describe('strict tools', () => {
  test.each([
    { deferredToolsCount: true, strict: 20, notices: 1 },
    { deferredToolsCount: false, strict: 900, notices: 0 },
  ])('$strict of 900 stay strict, and the cache is written once', async ({ deferredToolsCount, strict, notices }) => {
    const simulator = await simulate({ deferredToolsCount, latency: 20, script: () => reply.text('Done.') });
    const search = { type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' };
    const tools = [search, ...Array.from({ length: 900 }, (_, i) => tool(`t${i}`, { defer_loading: true }))];
    const { fleet } = await connect();
    const options = { prefix: { model, system, tools }, writeTools: new Set(['t899']), fleet };
    const first = worker(simulator.url, options);
    expect(await first.askAll(30)).toMatchObject(answered(30));
    expect(first.lines).toHaveLength(notices);
    const { body } = simulator.requests.at(-1)!;
    expect(strictNames({ body })).toHaveLength(strict);
    expect(strictNames({ body })).toContain('t899');

    const before = simulator.requests.length;
    await worker(simulator.url, options).ask('item');
    expect(simulator.requests.slice(before).map((request) => request.body.tools)).toEqual([body.tools]);
    expect(simulator.stats.cacheWrites).toBe(1);
  });

  test("the format's parameters count, and a grammar that is still too large is halved", async () => {
    const tooComplex = reply.error(400, { message: 'Schema is too complex for compilation.' });
    const simulator = await simulate({
      script: (request) => (strictNames(request).length > 2 ? tooComplex : undefined),
    });
    const tools = [tool('a', {}, 5), tool('b', {}, 2), tool('c'), tool('d'), tool('write', {}, 2)];
    const output_config = { format: { type: 'json_schema', schema: tool('format', {}, 20).input_schema } };
    await worker(simulator.url, { prefix: { model, tools, output_config }, writeTools: new Set(['write']) }).ask(
      'item',
    );
    const tried = new Set(simulator.requests.map((request) => strictNames(request).join()));
    expect([...tried]).toEqual(['a,b,c,d,write', 'b,c,d,write', 'b,write']);
  });
});

describe('a fleet', () => {
  test('shares one quota, with few calls to Redis', async () => {
    const simulator = await simulate({ rateLimits: { requests: 6000, burstSeconds: 1 } });
    const { redis, fleet } = await connect();
    const scripts = vi.spyOn(redis, 'eval');
    await Promise.all([1, 2, 3].map(() => worker(simulator.url, { fleet }).askAll(170)));
    expect(simulator.stats.byStatus[429] ?? 0).toBeLessThan(5);
    expect(scripts.mock.calls.length).toBeLessThan(510 / 4);
  });

  test("obeys one worker's retry-after", async () => {
    const script = () => (simulator.requests.length === 1 ? reply.error(429, { retryAfter: 1 }) : undefined);
    const simulator = await simulate({ script });
    const { redis, name, fleet } = await connect();
    const first = worker(simulator.url, { fleet }).ask('first');
    await expect.poll(() => redis.keys(`intentgate:{quota:${name}}*:hold`)).toHaveLength(1);
    await Promise.all([first, worker(simulator.url, { fleet }).ask('second')]);
    const [throttled, next] = simulator.requests;
    expect(next!.receivedAt - throttled!.repliedAt!).toBeGreaterThan(990);
  });

  test('keeps one spend cap, also after Redis is wiped', async () => {
    const simulator = await simulate();
    const { redis, name, fleet } = await connect();
    const key = `intentgate:{${name}}:spend`;
    const options = { fleet, dailySpendCap: 5, concurrency: 1 };
    const first = worker(simulator.url, options);
    await first.askAll(2);
    await expect.poll(() => redis.hvals(key)).toEqual(['2']);
    await redis.del(key);
    await first.ask('item');
    first.claude.close();

    const second = worker(simulator.url, options);
    second.askAll(10).catch(() => {});
    await expect.poll(() => second.health.troubles.spend).toContain('$5');
    expect(simulator.stats.answers).toBe(5);
  });

  test('works on without Redis', async () => {
    const simulator = await simulate({ rateLimits: { requests: 60_000 }, script: () => reply.text('Done.') });
    const { redis, fleet } = await connect();
    redis.disconnect();
    const { askAll } = worker(simulator.url, { fleet, dailySpendCap: 100, prefix: { model, tools: [tool('find')] } });
    expect(await askAll(40)).toMatchObject(answered(40));
  });
});
