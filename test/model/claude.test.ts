import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import Anthropic from '@anthropic-ai/sdk';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { reply } from '../../testing/simulator/index.ts';
import { RedisFleet } from '../../src/state/fleet.ts';
import { LIMITS } from '../../src/core/limits.ts';
import { model, serve, simulate, strictNames, system, tool, worker } from '../support/claude-rig.ts';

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
  { name: 'its own client, streamed', through: (_url) => ({ maxTokens: 64_000 }) },
  { name: 'a given client', through: (baseURL) => ({ client: new Anthropic({ baseURL, apiKey: 'simulated' }) }) },
  {
    name: 'a given client, streamed',
    through: (baseURL) => ({ client: new Anthropic({ baseURL, apiKey: 'simulated' }), maxTokens: 64_000 }),
  },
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

  test('betas and the request id are passed on', async () => {
    const simulator = await simulate();
    const answer = await worker(simulator.url, { ...through(simulator.url), betas: ['one-2026', 'two'] }).ask('item');
    expect([simulator.requests[0].betas, answer.requestId]).toEqual([
      ['one-2026', 'two'],
      expect.stringMatching(/^req_/),
    ]);
  });

  test('a rejected item is blamed, and nothing that the API said of it is logged', async () => {
    vi.stubEnv('ANTHROPIC_LOG', 'debug');
    const spies = (['debug', 'info', 'warn', 'error'] as const).map((level) => vi.spyOn(console, level));
    onTestFinished(() => void vi.unstubAllEnvs().restoreAllMocks());
    const script = ({ text }) =>
      text === 'MARKER'
        ? reply.error(400, { message: 'MARKER is too complex', errorCode: 'media_download_failed' })
        : undefined;
    const simulator = await simulate({ script });
    const { ask, askAll, lines } = worker(simulator.url, through(simulator.url));
    expect(await Promise.all([ask('MARKER'), askAll(20)])).toMatchObject([
      { rejected: 'http_400', errorCode: 'media_download_failed', requestId: expect.stringMatching(/^req_/) },
      answered(20),
    ]);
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

  test('a rejected option is reported in the words of the API', async () => {
    const simulator = await simulate();
    const { ask, health } = worker(simulator.url, { prefix: { model, output_config: { effort: 'utmost' } } });
    ask('item').catch(() => {});
    await expect.poll(() => health.troubles.model).toMatch(/output_config\.effort: Input should be/);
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

describe('schemas that the API will not enforce', () => {
  const format = (schema = tool('format').input_schema) => ({ format: { type: 'json_schema', schema } });
  const isEnforced = ({ body }) => Boolean(body.output_config?.format ?? body.tools?.some((each) => each.strict));
  const failing = (status, message) => ({
    script: (each) => (isEnforced(each) ? reply.error(status, { message }) : undefined),
  });
  const bounded = { ...tool('format').input_schema, properties: { id: { type: 'integer', minimum: 1 } } };

  test.for([
    ['compiling times out', failing(400, 'Grammar compilation timed out.')],
    ['the compiler is down', failing(503, 'Grammar compilation is temporarily unavailable')],
    ['a policy forbids them', failing(403, 'constraints/vertexai.allowedPartnerModelFeatures violated')],
    ['the cloud lacks them', { structuredOutputs: false }],
    ['the decision has too many parameters', {}, tool('format', {}, 30).input_schema],
    ['the decision is refused', {}, bounded],
  ])('are shown to the model instead, when %s', async ([, options, schema]) => {
    const simulator = await simulate(options);
    const prefix = {
      model,
      system,
      tools: [tool('a'), tool('b')],
      tool_choice: { type: 'none' },
      output_config: format(schema),
    };
    const { askAll, lines, health } = worker(simulator.url, { prefix });
    const answers = await askAll(5);
    expect(answers.map(({ content }) => JSON.parse(content.at(-1).text))).toMatchObject(
      Array(5).fill({ id: expect.any(Number) }),
    );
    expect([lines, health.troubles]).toEqual([[expect.stringContaining('only shown to the model')], {}]);
  });

  test('an answer in a code block is then read', async () => {
    const simulator = await simulate({ structuredOutputs: false, script: () => reply.text('```json\n{"id":1}\n```') });
    const { content } = await worker(simulator.url, { prefix: { model, output_config: format() } }).ask('item');
    expect(content.at(-1).text).toBe('{"id":1}');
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
