import Anthropic from '@anthropic-ai/sdk';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { reply, startSimulator } from '../../testing/simulator/index.ts';

const object = (properties, required = Object.keys(properties)) => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
});
const format = (schema) => ({ output_config: { format: { type: 'json_schema', schema } } });
const tool = (name, more = {}) => ({ name, input_schema: object({ n: { type: 'integer' } }), strict: true, ...more });
const tools = (count, more = {}) => Array.from({ length: count }, (_, index) => tool(`tool_${index}`, more));
const fields = (count, schema) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`f${index}`, schema]));
const user = (content) => ({ role: 'user', content });
const assistant = (content) => ({ role: 'assistant', content });
const marked = (text, ttl?) => ({ type: 'text', text, cache_control: { type: 'ephemeral', ttl } });
const types = (message) => message.content.map((block) => block.type);

const SEARCH = { type: 'tool_search_tool_regex_20251119', name: 'tool_search_tool_regex' };
const CALL = { type: 'tool_use', id: 'toolu_1', name: 'a', input: {} };
const RESULT = { type: 'tool_result', tool_use_id: 'toolu_1', content: 'done' };
const LONG = 'x'.repeat(4000);
const BASE = { model: 'claude-opus-5', max_tokens: 1000, messages: [user('hello')] };
const HEADERS = { authorization: 'Bearer key', 'anthropic-version': '2026-10-21' };

async function start(options = {}) {
  const simulator = await startSimulator(options);
  onTestFinished(() => simulator.close());
  const client = new Anthropic({ baseURL: simulator.url, apiKey: simulator.env.ANTHROPIC_API_KEY, maxRetries: 0 });
  return {
    simulator,
    ask: (params = {}, call = {}) => client.messages.create({ ...BASE, ...params }, { timeout: 20_000, ...call }),
    post: (body, headers = HEADERS) => fetch(`${simulator.url}/v1/messages`, { method: 'POST', body, headers }),
  };
}

function stopClock() {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2027-01-01T00:00:00Z') });
  return (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);
}

afterEach(() => void vi.useRealTimers());

describe('answers', () => {
  test('are labelled, logged, the same for the same prompt and varied over prompts', async () => {
    const { simulator, ask } = await start();
    const params = format(object({ label: { enum: ['a', 'b', 'c'] } }));
    const decide = async (text) => (await ask({ ...params, messages: [user(text)] })).content[1].text;

    const { data, response } = await ask(params).withResponse();
    expect(response.headers.get('x-intentgate-simulator')).toMatch(/stand-in/);
    expect(types(data)).toEqual(['thinking', 'text']);
    expect(simulator.requests).toMatchObject([
      { text: 'hello', status: 200, answer: data, usage: { outputTokens: data.usage.output_tokens } },
    ]);
    const prompts = Array.from({ length: 20 }, (_, index) => `item ${index}`);
    const decisions = await Promise.all(prompts.map(decide));
    expect(await Promise.all(prompts.map(decide))).toEqual(decisions);
    expect(new Set(decisions).size).toBe(3);
    expect(simulator.stats).toMatchObject({ requests: 41, answers: 41, byStatus: { 200: 41 } });
  });

  test.each([
    { model: 'claude-haiku-4-5' },
    { thinking: { type: 'disabled' } },
    { tools: [tool('a')], tool_choice: { type: 'any' } },
  ])('have no thinking with %j', async (params) => {
    const { ask } = await start();
    expect((await ask(params)).content).toHaveLength(1);
  });

  test('call again after a failed call, and end the turn after a good one', async () => {
    const { simulator, ask } = await start();
    const first = await ask({ tools: [tool('a')] });
    const { id } = first.content[1];
    const after = (result) =>
      ask({
        tools: [tool('a')],
        messages: [
          user('hello'),
          assistant(first.content),
          user([
            { type: 'tool_result', tool_use_id: id, ...result },
            { type: 'text', text: 'go on' },
          ]),
        ],
      });
    expect((await after({ content: 'bad', is_error: true })).stop_reason).toBe('tool_use');
    expect((await after({ content: [{ type: 'text', text: 'fine' }] })).stop_reason).toBe('end_turn');
    expect(simulator.requests[2]).toMatchObject({
      turn: 1,
      text: 'hello',
      lastText: 'fine\ngo on',
      toolResults: [{ id, name: 'a', content: 'fine', isError: false }],
    });
  });

  test('are cut at max_tokens, unless written out as a message', async () => {
    const { simulator, ask } = await start({ script: () => reply.text(LONG) });
    const cut = await ask({ max_tokens: 30 });
    expect(cut).toMatchObject({ stop_reason: 'max_tokens', usage: { output_tokens: 30 } });
    expect(cut.content[1].text).toBe('x'.repeat(40));

    const message = { content: [{ type: 'text', text: LONG }], stop_reason: 'compaction' };
    simulator.script(() => reply.message(message));
    expect(await ask({ max_tokens: 30 })).toMatchObject(message);
  });

  test('search for a deferred tool before its first call only', async () => {
    const { ask } = await start({ script: () => reply.calls({ tool: 'tool_1', input: { n: 'not checked' } }) });
    const params = { tools: [SEARCH, ...tools(2, { defer_loading: true })] };
    const { content } = await ask(params);
    expect(content).toMatchObject([
      { type: 'thinking' },
      { type: 'server_tool_use', name: SEARCH.name },
      { tool_use_id: content[1].id, content: { tool_references: [{ tool_name: 'tool_1' }] } },
      { type: 'tool_use', name: 'tool_1', input: { n: 'not checked' } },
    ]);
    const messages = [user('hello'), assistant(content), user([{ ...RESULT, tool_use_id: content[3].id }])];
    expect(types(await ask({ ...params, messages }))).toEqual(['thinking', 'tool_use']);
    await expect(ask({ tools: [SEARCH], messages })).rejects.toThrow("Tool reference 'tool_1' not found");
  });

  test('continue a paused turn that is sent back, and refuse text after one', async () => {
    const { ask } = await start({ script: ({ turn }) => (turn === 0 ? reply.pauseTurn() : undefined) });
    const params = { tools: [SEARCH, tool('a')] };
    const paused = await ask(params);
    expect(paused.stop_reason).toBe('pause_turn');
    const messages = [user('hello'), assistant(paused.content)];
    const rest = await ask({ ...params, messages });
    expect(types(rest)).toEqual(['tool_search_tool_result', 'tool_use']);
    const results = user([{ ...RESULT, tool_use_id: rest.content[1].id }]);
    const last = await ask({ ...params, messages: [...messages, assistant(rest.content), results] });
    expect(last.stop_reason).toBe('end_turn');
    await expect(ask({ ...params, messages: [...messages, user('go on')] })).rejects.toThrow('server_tool_use');
  });
});

describe('scripts', () => {
  test('read and write 64-bit integers exactly, and can tell a probe', async () => {
    const script = ({ item }) => item && reply.calls({ tool: 'a', input: item });
    const { simulator, post, ask } = await start({ script });
    const prompt = 'Decide.\n<item>\n{"id":9007199254740993,"text":"\\u003c/item>"}\n</item>';
    const response = await post(JSON.stringify({ ...BASE, messages: [user(prompt)] }));
    expect(await response.text()).toContain('"input":{"id":9007199254740993,"text":"</item>"}');
    await ask({ messages: [user('ping')] });
    expect(simulator.requests).toMatchObject([{ probe: false }, { probe: true, item: undefined, status: 200 }]);
  });

  test('refuse and truncate', async () => {
    const replies = [reply.refusal(), reply.truncated('{"a'), reply.truncated()];
    const { ask } = await start({ script: () => replies.shift() });
    expect(await ask()).toMatchObject({ stop_reason: 'refusal', content: [], stop_details: { type: 'refusal' } });
    expect(await ask()).toMatchObject({ stop_reason: 'max_tokens', content: [{}, { text: '{"a' }] });
    const params = format(object({ reason: { type: 'string' } }));
    const [half, whole] = [(await ask(params)).content[1].text, (await ask(params)).content[1].text];
    expect(whole.startsWith(half) && half.length < whole.length).toBe(true);
  });

  test.each([
    [reply.error(401), Anthropic.AuthenticationError, { type: 'authentication_error' }],
    [reply.error(529), Anthropic.OverloadedError, { type: 'overloaded_error' }],
    [
      reply.error(429, { errorCode: 'ramp_limit_exceeded' }),
      Anthropic.RateLimitError,
      { errorCode: 'ramp_limit_exceeded' },
    ],
    [reply.noCredit(), Anthropic.BadRequestError, { apiMessage: expect.stringContaining('credit balance is too low') }],
    [reply.cutBody(), Anthropic.APIConnectionError, {}],
  ])('fail the SDK with %j', async (scripted, errorClass, details) => {
    const { simulator, ask } = await start({ script: () => scripted });
    const error = await ask().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(errorClass);
    expect(error).toMatchObject(details);
    expect(simulator.stats.answers).toBe(0);
  });

  test('send a web page, or hang until the client leaves', async () => {
    const { simulator, ask } = await start({ script: () => reply.html(), log: false });
    expect(await ask()).toMatch(/^<!doctype html>/);
    simulator.script(() => reply.hang());
    const leave = new AbortController();
    const hanging = Promise.allSettled([1, 2, 3].map(() => ask({}, { signal: leave.signal })));
    await vi.waitFor(() => expect(simulator.stats).toMatchObject({ requests: 4, inFlight: 3 }), 10_000);
    leave.abort();
    await hanging;
    await vi.waitFor(() => expect(simulator.stats).toMatchObject({ inFlight: 0, peakInFlight: 3 }), 10_000);
    expect(simulator.requests).toEqual([]);
  });

  test('bill an answer whose client has left', async () => {
    const leave = new AbortController();
    const { simulator, ask } = await start();
    simulator.script(async () => {
      leave.abort();
      await vi.waitUntil(() => simulator.stats.inFlight === 0, 10_000);
    });
    await expect(ask({}, { signal: leave.signal })).rejects.toBeInstanceOf(Anthropic.APIUserAbortError);
    await vi.waitFor(() => expect(simulator.requests).toMatchObject([{ abandoned: true }]), 10_000);
    expect(simulator.stats.answers).toBe(1);
  });

  test('that throw give a 500 and fail close', async () => {
    const simulator = await startSimulator({ script: ({ item }) => item.id });
    const init = { method: 'POST', headers: HEADERS, body: JSON.stringify(BASE) };
    expect((await fetch(`${simulator.url}/v1/messages`, init)).status).toBe(500);
    await expect(simulator.close()).rejects.toThrow('script threw: TypeError');
  });
});

describe('the server', () => {
  test('waits for the latency of each request', async () => {
    const { simulator, ask } = await start({ latency: ({ text }) => (text === 'slow' ? 600_000 : 0) });
    const slow = ask({ messages: [user('slow')] }).catch((error) => error);
    await vi.waitUntil(() => simulator.requests.length === 1, 10_000);
    await ask();
    expect(simulator.requests.map((request) => request.status)).toEqual([undefined, 200]);
    await simulator.close();
    expect(await slow).toBeInstanceOf(Anthropic.APIConnectionError);
  });

  test('refuses connections and comes back on the same port', async () => {
    const { simulator, ask } = await start();
    await ask();
    await simulator.refuseConnections();
    await expect(ask()).rejects.toBeInstanceOf(Anthropic.APIConnectionError);
    await simulator.acceptConnections();
    expect((await ask()).stop_reason).toBe('end_turn');
  });

  test('names a taken port and a bad limit', async () => {
    const { simulator } = await start();
    await expect(startSimulator({ port: Number(new URL(simulator.url).port) })).rejects.toThrow('EADDRINUSE');
    await expect(startSimulator({ rateLimits: { requests: 0 } })).rejects.toThrow('rateLimits.requests');
  });

  test('reads a body in any layout, whatever it has read before', async () => {
    const { simulator, post } = await start();
    const bodies = ['a', 'b', 'a'].map((name) => ({
      system: `${'"},\\'.repeat(50_000)}${name}`,
      ...BASE,
      tools: [tool(name, { input_schema: object({ messages: { type: 'string' } }) })],
    }));
    for (const indent of [0, 2]) for (const body of bodies) await post(JSON.stringify(body, null, indent));
    expect(simulator.requests.map((request) => request.body)).toEqual([...bodies, ...bodies]);
    expect(simulator.stats.byStatus).toEqual({ 200: 6 });
  });
});

describe('refusals', () => {
  const nullable = { type: ['string', 'null'] };
  const conversation = (...more) => ({ messages: [user('hello'), ...more] });

  test.each([
    ['temperature', { temperature: 0 }],
    ['output_format: Extra inputs', { output_format: {} }],
    ['max_tokens: 200000 > 128000', { max_tokens: 200_000 }],
    ['max_tokens: 0 cannot', { max_tokens: 0, ...format(object({})) }],
    ['thinking.type.enabled', { thinking: { type: 'enabled', budget_tokens: 1024 } }],
    ['thinking.type.disabled', { model: 'claude-opus-5-5', thinking: { type: 'disabled' } }],
    ['when thinking is disabled', { thinking: { type: 'disabled' }, output_config: { effort: 'max' } }],
    ['the effort parameter', { model: 'claude-haiku-4-5', output_config: { effort: 'low' } }],
    ['not supported for this model', { model: 'claude-opus-5-5', tools: [tool('a')], tool_choice: { type: 'any' } }],
    ["Tool 'b' not found", { tools: [tool('a')], tool_choice: { type: 'tool', name: 'b' } }],
    ['tools.0.custom.name', { tools: [tool('math.add')] }],
    ['must be unique', { tools: [tool('a'), tool('a')] }],
    ['Property keys', { tools: [{ name: 'a', input_schema: object({ año: { type: 'string' } }) }] }],
    ['draft 2020-12', { tools: [{ name: 'a', input_schema: object({ n: { type: 'float' } }) }] }],
    ['at the top level', { tools: [{ name: 'a', input_schema: { type: 'object', anyOf: [{}] } }] }],
    ['tools.0.custom: For', { tools: [tool('a', { input_schema: { type: 'object' } })] }],
    ['output_config.format.schema: For', format(object({ n: { type: 'integer', minimum: 0 } }))],
    ["'nullable'", { model: 'claude-opus-5-6', ...format(object({ n: { type: 'integer', nullable: true } })) }],
    ['Too many strict tools (21)', { tools: tools(21) }],
    [
      'optional parameters (25)',
      {
        ...format(object(fields(24, { type: 'string' }), [])),
        tools: [tool('a', { input_schema: object(fields(1, nullable), []) })],
      },
    ],
    ['union types (17', format(object(fields(17, nullable)))],
    ['All tools cannot be deferred', { tools: tools(2, { defer_loading: true }) }],
    [
      'both defer_loading',
      { tools: [SEARCH, tool('a', { defer_loading: true, cache_control: { type: 'ephemeral' } })] },
    ],
    ['Found 5', { system: ['a', 'b', 'c', 'd'].map((text) => marked(text)), messages: [user([marked('e')])] }],
    ["must not come after a ttl='5m'", { system: [marked('a'), marked('b', '1h')] }],
    ['cache_control.ttl', { system: [marked('a', '2h')] }],
    ['at least one message', { messages: [] }],
    ['non-empty content', conversation(assistant([]), user('again'))],
    ['non-whitespace', { messages: [user(' ')] }],
    ['lone surrogate', { messages: [user('😀'.slice(0, 1))] }],
    ['prefill', conversation(assistant('{'))],
    ['without `tool_result`', conversation(assistant([CALL]), user('again'))],
    ['without `tool_result`', conversation(assistant([CALL]), user([{ type: 'text', text: 'first' }, RESULT]))],
    ['unexpected `tool_use_id`', conversation(assistant([CALL]), user([RESULT, RESULT]))],
    ['ids must be unique', conversation(assistant([CALL]), user([RESULT]), assistant([CALL]), user([RESULT]))],
    ['cannot be empty', conversation(assistant([CALL]), user([{ ...RESULT, content: '', is_error: true }]))],
    ['prompt is too long', { model: 'claude-haiku-4-5', messages: [user(LONG.repeat(201))] }],
  ])('400: %s', async (message, params) => {
    const { ask } = await start({ script: () => expect.unreachable() });
    await expect(ask(params)).rejects.toMatchObject({
      status: 400,
      type: 'invalid_request_error',
      apiMessage: expect.stringContaining(message),
    });
  });

  test.each([
    ['20 strict tools', { tools: [...tools(20), tool('loose', { strict: false, input_schema: { type: 'object' } })] }],
    [
      '24 optional and 16 union parameters',
      format(object({ ...fields(24, { type: 'string' }), ...fields(16, nullable) }, [])),
    ],
    ['an unknown keyword before 5.6', format(object({ n: { type: 'integer', nullable: true } }))],
    ['prefill on Haiku 4.5', { model: 'claude-haiku-4-5', ...conversation(assistant('{')) }],
    ['a request that only warms the cache', { max_tokens: 0 }],
  ])('none for %s', async (_, params) => {
    const { ask } = await start();
    expect((await ask(params)).type).toBe('message');
  });

  test('of the key, the model, the size and the syntax', async () => {
    const { post } = await start();
    const outcome = async (...request) => {
      const response = await post(...request);
      return `${response.status} ${(await response.json()).error.type}`;
    };
    expect(await outcome(JSON.stringify(BASE), {})).toBe('401 authentication_error');
    expect(await outcome(JSON.stringify({ ...BASE, model: 'claude-opus-9' }))).toBe('404 not_found_error');
    expect(await outcome(Buffer.alloc(33 * 1024 * 1024))).toBe('413 request_too_large');
    for (const body of ['', '[]', '{}', '{"model"}', JSON.stringify(BASE).slice(0, -1), `${JSON.stringify(BASE)}}`]) {
      expect(await outcome(body)).toBe('400 invalid_request_error');
    }
  });

  test('count deferred tools under one reading only', async () => {
    const params = { tools: [SEARCH, ...tools(900, { defer_loading: true })] };
    await expect((await start()).ask(params)).rejects.toThrow('Too many strict tools (900)');
    expect((await (await start({ deferredToolsCount: false })).ask(params)).stop_reason).toBe('tool_use');
  });

  test.each([
    ['claude-opus-5', 200],
    ['claude-opus-5-6', 400],
  ])('of altered thinking, and on %s a %i for what precedes it', async (model, status) => {
    const { ask } = await start();
    const [thinking, text] = (await ask({ model })).content;
    const echo = (first, change = {}) =>
      ask({ model, messages: [user(first), assistant([{ ...thinking, ...change }, text]), user('again')] }).then(
        () => 200,
        (error) => error.status,
      );
    expect(await echo([marked('hello')])).toBe(200);
    expect(await echo('hello', { thinking: 'edited' })).toBe(400);
    expect(await echo('hello', { signature: thinking.signature.slice(0, -1) })).toBe(400);
    expect(await echo('edited')).toBe(status);
  });
});

describe('the prompt cache', () => {
  const cached = async (answer) => {
    const { usage } = await answer;
    return [usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
  };

  test('keeps a long enough prefix for five minutes from its last use', async () => {
    const pass = stopClock();
    const { simulator, ask } = await start();
    const system = [marked(LONG)];
    expect(await cached(ask({ system: [marked('short')] }))).toEqual([0, 0]);
    expect(await cached(ask({ system }))).toEqual([1000, 0]);
    for (const [seconds, expected] of [
      [299, [0, 1000]],
      [299, [0, 1000]],
      [301, [1000, 0]],
    ]) {
      pass(seconds);
      expect(await cached(ask({ system }))).toEqual(expected);
    }
    expect(simulator.stats).toMatchObject({ cacheReads: 2, cacheWrites: 2, usage: { inputTokens: 12 } });
  });

  test('is not readable until a response has begun', async () => {
    const { simulator, ask } = await start();
    simulator.script(async () => {
      await vi.waitUntil(() => simulator.requests.length >= 3, 10_000);
    });
    await Promise.all([1, 2, 3].map(() => ask({ system: [marked(LONG)] })));
    await ask({ system: [marked(LONG)] });
    expect(simulator.stats).toMatchObject({ cacheWrites: 3, cacheReads: 1 });
  });

  test('is voided by a loaded tool, the format or the model, but not by a deferred tool', async () => {
    const { ask } = await start();
    const reads = async (params) => (await cached(ask({ system: [marked(LONG)], tools: [SEARCH], ...params })))[1] > 0;
    await reads({});
    expect(await reads({ tools: [SEARCH, tool('a', { defer_loading: true })] })).toBe(true);
    expect(await reads({ tools: [SEARCH, tool('a')] })).toBe(false);
    expect(await reads(format(object({})))).toBe(false);
    expect(await reads({ model: 'claude-opus-5-5' })).toBe(false);
  });

  test('looks back from a breakpoint that has moved', async () => {
    const { ask } = await start();
    const params = { cache_control: { type: 'ephemeral' }, messages: [user(LONG)] };
    expect(await cached(ask(params))).toEqual([1000, 0]);
    expect(await cached(ask({ ...params, messages: [user(LONG), assistant('four'), user('more')] }))).toEqual([
      2, 1000,
    ]);
  });
});

test('a grammar is compiled once a day for each structure', async () => {
  const pass = stopClock();
  const { simulator, ask } = await start();
  const compiles = async (properties) => {
    await ask(format(object(properties)));
    return simulator.stats.grammarCompiles;
  };
  expect(await compiles({ a: { type: 'string' } })).toBe(1);
  expect(await compiles({ a: { type: 'string', description: 'Reworded.' } })).toBe(1);
  expect(await compiles({ a: { type: 'string' }, description: { type: 'string' } })).toBe(2);
  pass(24 * 3600);
  expect(await compiles({ a: { type: 'string' } })).toBe(3);
});

describe('rate limits', () => {
  test('spend a bucket of requests, say when to return, and refill', async () => {
    const pass = stopClock();
    const { ask } = await start({ rateLimits: { requests: 12, burstSeconds: 10 } });
    const { response } = await ask().withResponse();
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'anthropic-ratelimit-requests-limit': '12',
      'anthropic-ratelimit-requests-remaining': '1',
      'anthropic-ratelimit-requests-reset': '2027-01-01T00:00:05Z',
    });
    await ask();
    const error = await ask().catch((thrown) => thrown);
    expect([error.status, error.headers.get('retry-after')]).toEqual([429, '5']);
    expect((await ask({ model: 'claude-sonnet-5' })).type).toBe('message');
    pass(5);
    expect((await ask()).type).toBe('message');
  });

  test('count cache writes as input, but not cache reads', async () => {
    stopClock();
    const { ask } = await start({ rateLimits: { inputTokens: 1900 } });
    await ask({ system: [marked(LONG)] });
    const { response } = await ask({ system: [marked(LONG)] }).withResponse();
    expect(response.headers.get('anthropic-ratelimit-tokens-remaining')).toBe('1000');
    await expect(ask({ system: LONG })).rejects.toThrow('1900 input tokens per minute');
  });

  test('count real output, not max_tokens', async () => {
    stopClock();
    const { ask } = await start({ rateLimits: { outputTokens: 2000 }, script: () => reply.text(LONG) });
    await ask({ max_tokens: 20_000 });
    await ask({ max_tokens: 20_000 });
    await expect(ask()).rejects.toThrow('2000 output tokens per minute');
  });
});
