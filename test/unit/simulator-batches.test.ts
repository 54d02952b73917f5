import Anthropic from '@anthropic-ai/sdk';
import { expect, onTestFinished, test } from 'vitest';
import { reply, startSimulator } from '../../app/testing.ts';

const system = [{ type: 'text', text: 'Be brief. '.repeat(500), cache_control: { type: 'ephemeral', ttl: '1h' } }];
const params = (content, rest = {}) => ({
  model: 'claude-sonnet-5',
  max_tokens: 100,
  messages: [{ role: 'user', content }],
  ...rest,
});
const requestsOf = (count, rest = {}) =>
  Array.from({ length: count }, (_, index) => ({ custom_id: `r${index}`, params: params(`Item ${index}`, rest) }));

async function start(batches = {}, script?) {
  const simulator = await startSimulator({ script, batches: { latency: Infinity, ...batches } });
  onTestFinished(() => simulator.close());
  const { messages } = new Anthropic({ baseURL: simulator.url, apiKey: 'simulated', maxRetries: 0 });
  async function resultsOf(id) {
    const results = {};
    for await (const { custom_id, result } of await messages.batches.results(id)) results[custom_id] = result;
    return results;
  }
  return { simulator, messages, api: messages.batches, resultsOf };
}

test('a batch shows nothing until it ends, and then gives unordered results at half price', async () => {
  const { simulator, messages, api, resultsOf } = await start({}, () => reply.text('Done.'));
  const requests = requestsOf(10);
  const { id } = await api.create({ requests });
  const running = { processing_status: 'in_progress', results_url: null, request_counts: { processing: 10 } };
  expect(await api.retrieve(id)).toMatchObject(running);
  expect(simulator.stats.dollars).toBe(0);

  await simulator.batches[0].end();
  const [ids, sent] = [Object.keys(await resultsOf(id)), requests.map(({ custom_id }) => custom_id)];
  expect(ids).not.toEqual(sent);
  expect(ids.toSorted()).toEqual(sent);
  const inBatch = simulator.stats.dollars;
  for (const request of requests) await messages.create(request.params);
  expect(inBatch / (simulator.stats.dollars - inBatch)).toBeCloseTo(0.5, 9);
});

test('requests error, expire or are cancelled, and none of those is billed', async () => {
  const { simulator, api, resultsOf } = await start({}, ({ text }) =>
    text === 'Item 1' ? reply.error(500) : undefined,
  );
  const streamed = { custom_id: 'streamed', params: params('Hello', { stream: true }) };
  const first = await api.create({ requests: [streamed, ...requestsOf(3)] });
  await simulator.batches[0].end(3);
  expect(await resultsOf(first.id)).toMatchObject({
    streamed: { type: 'errored', error: { error: { type: 'invalid_request_error' } } },
    r0: { type: 'succeeded', message: { usage: { service_tier: 'batch' } } },
    r1: { type: 'errored', error: { error: { type: 'api_error' } } },
    r2: { type: 'expired' },
  });

  const second = await api.create({ requests: requestsOf(1) });
  expect((await api.cancel(second.id)).processing_status).toBe('canceling');
  await simulator.batches[1].end();
  expect(await resultsOf(second.id)).toEqual({ r0: { type: 'canceled' } });
  expect(simulator.stats.answers).toBe(1);
});

test('cache hits come at the set rate, and every miss writes the prefix again', async () => {
  const { simulator, api } = await start({ cacheHitRate: 0.3 });
  await api.create({ requests: requestsOf(100, { system }) });
  await simulator.batches[0].end();
  expect(simulator.stats).toMatchObject({ cacheReads: 30, cacheWrites: 70 });
});

test('a create whose reply is lost has still made its batch, and one that is refused has not', async () => {
  const fates = ['loseReply', 429];
  const { api } = await start({ onCreate: () => fates.shift() });
  await expect(api.create({ requests: requestsOf(1) })).rejects.toThrow(Anthropic.APIConnectionError);
  await expect(api.create({ requests: requestsOf(2) })).rejects.toMatchObject({ status: 429 });
  await expect(api.create({ requests: [...requestsOf(1), ...requestsOf(1)] })).rejects.toThrow('unique');
  expect((await api.list()).data).toMatchObject([{ request_counts: { processing: 1 } }]);
});
