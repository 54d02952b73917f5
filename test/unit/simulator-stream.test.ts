import Anthropic from '@anthropic-ai/sdk';
import { expect, onTestFinished, test } from 'vitest';
import { reply, startSimulator } from '../../testing/simulator/index.ts';

const tools = [{ name: 'find', description: 'Finds.', input_schema: { type: 'object' } }];
const request = { model: 'claude-opus-5-5', max_tokens: 500, tools, messages: [{ role: 'user', content: 'Hello' }] };

async function streamOf(answer) {
  const simulator = await startSimulator({ script: () => answer, latency: 60 });
  onTestFinished(() => simulator.close());
  const client = new Anthropic({ baseURL: simulator.url, apiKey: 'simulated', maxRetries: 0 });
  return { simulator, message: client.messages.stream(request).finalMessage() };
}

test.for([reply.text('Zoë 🙂 '.repeat(20)), reply.calls({ tool: 'find', input: { words: 'a "b"\n'.repeat(9) } })])(
  'the SDK puts a streamed answer together again: $kind',
  async (answer) => {
    const { simulator, message } = await streamOf(answer);
    expect(await message).toMatchObject(simulator.requests[0].answer);
  },
);

test.for([
  [reply.error(529, { midStream: true }), /Overloaded/],
  [reply.cutBody(), /ended/],
])('a stream can fail after its 200, and is billed: %#', async ([answer, error]) => {
  const { simulator, message } = await streamOf(answer);
  await expect(message).rejects.toThrow(error);
  expect(simulator.stats).toMatchObject({ answers: 0, byStatus: { 200: 1 } });
  expect(simulator.stats.dollars).toBeGreaterThan(0);
});
