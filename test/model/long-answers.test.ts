import Anthropic from '@anthropic-ai/sdk';
import { Agent } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { reply } from '../../testing/simulator/index.ts';
import { simulate, worker } from '../support/claude-rig.ts';

const clientFor = (baseURL, rest = {}) => new Anthropic({ baseURL, apiKey: 'simulated', ...rest });
const streamed = ({ requests }) => requests.filter(({ probe }) => !probe).map(({ body }) => body.stream ?? false);

describe.each([
  { name: 'its own client', through: (_url) => ({}) },
  { name: 'a given client', through: (url) => ({ client: clientFor(url) }) },
])('through $name', ({ through }) => {
  test('a slow answer is asked for again as a stream, and the first try is counted', async () => {
    const simulator = await simulate({ latency: ({ text }) => (text === 'slow' ? 1500 : 0) });
    const { ask } = worker(simulator.url, { ...through(simulator.url), timeoutMs: 1000 });
    expect((await ask('quick')).unused).toBeUndefined();
    const { stopReason, unused } = await ask('slow');
    expect([stopReason, streamed(simulator)]).toEqual(['end_turn', [false, false, true]]);
    expect(unused).toHaveLength(1);
    expect(unused[0].usage.outputTokens).toBeGreaterThanOrEqual(simulator.requests[1].usage.outputTokens);
  });

  test.for([reply.cutBody(), reply.error(529, { midStream: true })])(
    'a stream that fails after its 200 is no answer, and is counted: $kind',
    async (fault) => {
      const simulator = await simulate({ script: () => (simulator.requests.length === 1 ? fault : undefined) });
      const answer = await worker(simulator.url, { ...through(simulator.url), maxTokens: 64_000 }).ask('item');
      const { inputTokens } = answer.usage;
      expect(answer).toMatchObject({
        content: simulator.requests[1].answer.content,
        unused: [{ usage: { inputTokens } }],
      });
    },
  );
});

test('where streams are not allowed, a long request goes without', async () => {
  const simulator = await simulate({ script: ({ body }) => (body.stream ? reply.error(403) : undefined) });
  expect(await worker(simulator.url, { maxTokens: 64_000 }).ask('item')).toHaveProperty('stopReason', 'end_turn');
  expect(streamed(simulator)).toEqual([true, false]);
});

test('a given client keeps its dispatcher, without the timeout that fetch has by default', async () => {
  const simulator = await simulate({ latency: 2200 });
  const dispatcher = new Agent({ headersTimeout: 100 });
  onTestFinished(() => dispatcher.destroy());
  let connections = 0;
  dispatcher.on('connect', () => connections++);
  await worker(simulator.url, { client: clientFor(simulator.url, { fetchOptions: { dispatcher } }) }).ask('item');
  expect([simulator.stats.requests, connections]).toEqual([1, 1]);
});

test('a cloud’s client, which parses the body again, does not change a 64-bit integer in an echoed call', async () => {
  const simulator = await simulate();
  const reparse = (request, next) => next({ ...request, body: JSON.stringify(JSON.parse(request.body)) });
  const client = clientFor(simulator.url, { middleware: [reparse] });
  delete client.messages.batches;
  const call = { type: 'tool_use', id: 'u', name: 'find', input: { id: 2n ** 63n - 1n } };
  const result = { type: 'tool_result', tool_use_id: 'u', content: 'found' };
  const { ask } = worker(simulator.url, { client });
  await ask('item', { role: 'assistant', content: [call] }, { role: 'user', content: [result] });
  expect(simulator.requests[0].body.messages[1].content[0].input).toEqual({ id: '9223372036854775807' });
});
