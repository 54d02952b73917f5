import { readFileSync } from 'node:fs';
import Anthropic from '@anthropic-ai/sdk';
import { Redis } from 'ioredis';
import { describe, test } from 'vitest';
import { definePipeline, run } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { parseTraceparent } from '../../src/adapters/telemetry/traceparent.ts';
import { headerText } from '../../src/core/message.ts';
import { startProxy } from '../support/proxy.ts';
import { startCommand, startRig, until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const ANY_PORT = { INTENTGATE_METRICS_PORT: '0' };
const handlers = { refund_order: { run: () => ({ refund_id: 'R1' }) } };
const script = ({ item }) => (item?.text === 'refuse' ? reply.refusal() : reply.decision(refund()));

async function get(url, options?) {
  const response = await fetch(url, options);
  return { status: response.status, text: await response.text() };
}

/** Gives a function that finds one sample by its name and some of its labels. */
async function scrape({ url }) {
  const lines = (await get(`${url}/metrics`)).text.split('\n');
  return (name, ...labels) => {
    const line = lines.find((each) => each.startsWith(`intentgate_${name}{`) && labels.every((l) => each.includes(l)));
    return line && Number(line.split(' ').at(-1));
  };
}

describe.concurrent('trace headers without an SDK', () => {
  const [TRACE, SPAN] = ['0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331'];

  test.for([
    `00-${'0'.repeat(32)}-${SPAN}-01`,
    `00-${TRACE}-${'0'.repeat(16)}-01`,
    `ff-${TRACE}-${SPAN}-01`,
    `00-${TRACE}-${SPAN}-01-more`,
    `01-${TRACE}-${SPAN}-01more`,
    `00-${TRACE.toUpperCase()}-${SPAN}-01`,
  ])('%s is no traceparent', (header, { expect }) => {
    expect(parseTraceparent(header)).toBeUndefined();
  });

  test('are forwarded, or made afresh for each item', async ({ expect, onTestFinished }) => {
    const rig = await startRig({ script, onFinished: onTestFinished });
    const traceparent = `00-${TRACE}-${SPAN}-01`;
    const headers = [{ traceparent }, {}, { traceparent: 'nonsense' }];
    await rig.sendRecords(headers.map((each, index) => ({ key: 'k', value: ticket(index), headers: each })));
    await Promise.all([rig.run(), rig.execute(handlers)]);
    await rig.waitFor('results', 6);
    await rig.drained();
    const on = async (use) => (await rig.messages(use)).map((message) => headerText(message, 'traceparent'));
    const sent = await on('intents');
    expect(sent[0]).toBe(traceparent);
    expect(new Set(sent.map((header) => parseTraceparent(header).traceId)).size).toBe(3);
    expect(await on('decisions')).toEqual(sent);
    expect(await on('results')).toEqual(sent.flatMap((header) => [header, header]));
  });
});

describe.concurrent('metrics', () => {
  test('agree with the topics and the API, and cover the example alerts', async ({ expect, onTestFinished }) => {
    const first = [reply.error(429)];
    const rig = await startRig({ script: (request) => first.shift() ?? script(request), onFinished: onTestFinished });
    await rig.send(ticket(1), ticket(2), ticket(3, { text: 'refuse' }));
    const [decider, executor] = await Promise.all([rig.run(ANY_PORT), rig.execute(handlers, {}, ANY_PORT)]);
    await Promise.all([rig.drained(), rig.waitFor('results', 4)]);
    await until(async () => expect((await scrape(decider))('open_holds', 'dead_letters')).toBe(1));

    const sample = await scrape(decider);
    const { answers, usage } = rig.simulator.stats;
    expect(sample('outcomes_total', 'outcome="accepted"', `pipeline="${rig.name}"`, 'role="decider"')).toBe(2);
    expect(sample('outcomes_total', 'outcome="dead_letter"', 'code="refused"')).toBe(1);
    expect(sample('model_requests_total', 'throttled')).toBe(1);
    expect(sample('model_requests_total', 'answered')).toBe(answers);
    expect(sample('model_answer_seconds_count')).toBe(3);
    expect(sample('model_tokens_total', '"input"')).toBe(usage.inputTokens);
    expect(sample('model_tokens_total', '"output"')).toBe(usage.outputTokens);
    expect(sample('lag_records')).toBe(0);
    expect(sample('oldest_hold_age_seconds', 'dead_letters')).toBeGreaterThan(0);
    expect(sample('oldest_hold_age_seconds', 'approvals')).toBe(0);
    await until(async () => expect((await scrape(executor))('outcomes_total', '"ok"', 'refund_order')).toBe(2));

    const { text } = await get(`${decider.url}/metrics`);
    const served = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    const namedIn = (file) =>
      readFileSync(file, 'utf8')
        .match(/intentgate_\w+/g)
        .map((name) => name.replace(/_bucket$/, ''));
    expect(served).toEqual(expect.arrayContaining(namedIn('examples/alerts.yml')));
    expect(new Set(namedIn('docs/monitoring.md'))).toEqual(new Set(served));
  });
});

describe.concurrent('cost', () => {
  const PRICE = { input: 1000, output: 2000, cacheRead: 100, cacheWrite: 3000 };
  const UNPRICED = 'my-gateway-model';

  async function decideOne({ onTestFinished, expect }, overrides) {
    // A gateway, which knows a model by a name of its own.
    async function renaming(_url, init) {
      const body = init.body.replace(UNPRICED, 'claude-opus-5');
      const response = await fetch(`${rig.simulator.url}/v1/messages`, { ...init, body });
      return Response.json({ ...(await response.json()), model: overrides.model });
    }
    const client = new Anthropic({ apiKey: 'simulated', baseURL: 'http://127.0.0.1', fetch: renaming });
    const rig = await startRig({ script, overrides: { ...overrides, client }, onFinished: onTestFinished });
    await rig.send(ticket(1));
    const decider = await rig.run(ANY_PORT);
    const [decision] = await rig.waitFor('decisions');
    const { spendToday } = await until(async () => {
      const status = await readStatus(await rig.oncall());
      expect(status.model.answered).toBe(1);
      return status;
    });
    return { decision, spendToday, sample: await scrape(decider), usage: rig.simulator.stats.usage };
  }

  test.for(['claude-opus-5', UNPRICED])('follows the pipeline’s own price for %s', async (model, context) => {
    const { decision, spendToday, sample, usage } = await decideOne(context, { model, prices: { [model]: PRICE } });
    const { inputTokens, outputTokens, cacheWriteTokens } = usage;
    const dollars = inputTokens * 0.001 + outputTokens * 0.002 + cacheWriteTokens * 0.003;
    const closeTo = context.expect.closeTo(dollars, 8);
    context
      .expect([decision.cost, spendToday.dollars, sample('model_cost_dollars_total')])
      .toEqual(Array(3).fill(closeTo));
  });

  test('is absent, not zero, for a model with no price', async (context) => {
    const { decision, spendToday, sample } = await decideOne(context, { model: UNPRICED });
    context.expect(decision).not.toHaveProperty('cost');
    context.expect(spendToday).toEqual({ dollars: null, unpricedAnswers: 1, cap: null });
    context
      .expect([sample('model_cost_dollars_total'), sample('model_unpriced_answers_total')])
      .toEqual([undefined, 1]);
  });

  test.for([{ input: 3, output: 15 }, { ...PRICE, input: -1 }, null])('refuses the price %j', (price, { expect }) => {
    expect(() => definePipeline({ ...support('p'), prices: { m: price } })).toThrow('prices.m');
  });
});

describe.concurrent('probes', () => {
  test('answer while start-up waits, and say what for', async ({ expect, onTestFinished }) => {
    const rig = await startRig({ onFinished: onTestFinished });
    const redis = new Redis(rig.env.REDIS_URL);
    onTestFinished(() => redis.disconnect());
    // As if another worker were rebuilding this pipeline's keys.
    const [key, server] = [`intentgate:{${rig.name}}:epoch`, /run_id:(\w+)/.exec(await redis.info('server'))[1]];
    await redis.set(key, `rebuilding:${server}:other`, 'EX', 120);
    const worker = startCommand(['run', 'test/fixtures/support.ts', '--port', '0'], { env: rig.env });
    onTestFinished(() => void worker.child.kill('SIGKILL'));
    const url: string = await until(() => /"url":"(http:\/\/127\.0\.0\.1:\d+)"/.exec(worker.output.stderr)[1]);

    const waiting = { status: 503, text: expect.stringMatching(/^starting: .*\nredis: .*rebuilt/) };
    await until(async () => expect(await get(`${url}/readyz`)).toEqual(waiting));
    expect(await get(`${url}/healthz`)).toEqual({ status: 200, text: 'ok\n' });
    const sample = await scrape({ url });
    expect([sample('state', 'starting'), sample('trouble', 'redis')]).toEqual([1, 1]);
    expect([sample('lag_records'), sample('open_holds')]).toEqual([undefined, undefined]);

    await redis.del(key);
    await until(async () => expect((await get(`${url}/readyz`)).status).toBe(200));
    expect((await get(`${url}/other`)).status).toBe(404);
    expect((await get(`${url}/metrics`, { method: 'POST' })).status).toBe(405);
    worker.child.kill('SIGTERM');
    expect((await worker.finished).code).toBe(0);
  });

  test('an outage fails readiness and not liveness, and so does draining', async ({ expect, onTestFinished }) => {
    const proxy = await startProxy(process.env.REDIS_URL);
    onTestFinished(() => proxy.stop());
    const rig = await startRig({ script, onFinished: onTestFinished });
    let finish;
    const slow = { refund_order: { run: () => new Promise((resolve) => (finish = resolve)) } };
    const [executor] = await Promise.all([rig.execute(slow, {}, { ...ANY_PORT, REDIS_URL: proxy.url }), rig.run()]);
    const ready = (query = '') => get(`${executor.url}/readyz${query}`);

    await proxy.refuse();
    await until(async () => expect(await ready()).toEqual({ status: 503, text: expect.stringContaining('REDIS_URL') }));
    expect((await get(`${executor.url}/healthz`)).status).toBe(200);
    expect((await ready('?exclude=pause&exclude=redis')).status).toBe(200);
    expect((await ready('?exclude=red')).status).toBe(503);
    await proxy.heal();
    await until(async () => expect((await ready()).status).toBe(200));
    expect((await scrape(executor))('trouble')).toBeUndefined();

    await rig.send(ticket(1));
    await until(() => expect(finish).toBeDefined());
    const stopped = executor.stop();
    expect(await ready('?exclude=stopping')).toEqual({ status: 503, text: expect.stringMatching(/^stopping: /) });
    finish({ refund_id: 'R1' });
    await stopped;
    await expect(ready()).rejects.toThrow('fetch failed');
  });

  test('a bad or taken port is refused, and a failed start frees its own', async ({ expect, onTestFinished }) => {
    const rig = await startRig({ onFinished: onTestFinished });
    const { pipeline, env, log } = rig;
    await expect(rig.run({ INTENTGATE_METRICS_PORT: 'http' })).rejects.toThrow('must be a whole number');
    await expect(run(pipeline, { env, log, host: '127.0.0.1' })).rejects.toThrow('no port');
    await expect(rig.run({ ...ANY_PORT, INTENTGATE_KEYS: '' })).rejects.toThrow('INTENTGATE_KEYS');
    const port = new URL(rig.logLines.map((line) => JSON.parse(line).url).find(Boolean)).port;
    await rig.run({ INTENTGATE_METRICS_PORT: port });
    await expect(rig.run({ INTENTGATE_METRICS_PORT: port })).rejects.toThrow(/EADDRINUSE.*its own --port/);
  });
});
