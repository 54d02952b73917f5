import { expect, test, vi } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { batchPrefix, batchRequest } from '../../src/adapters/claude/batch-api.ts';
import { batchApi } from '../../src/adapters/claude/batch-client.ts';
import { modelAccess } from '../../src/adapters/model-access.ts';
import { isFailure } from '../../src/core/gate/failure.ts';
import { readAnswer } from '../../src/core/gate/read.ts';
import { defaultPrompt } from '../../src/core/pipeline/request.ts';
import { callMode, support, ticket } from '../support/support-pipeline.ts';

// Most batches end within an hour. One that has not by then is cancelled, and its test fails.
const PATIENCE_MS = 3_600_000;
const model = process.env.LIVE_MODEL ?? 'claude-sonnet-5-5';
const instructions = 'Refund 500 cents of the ticket’s order, using tools if you have any. Be brief.\n'.repeat(100);
const { signal } = new AbortController();

async function send(changes, cached) {
  const pipeline = definePipeline({ ...support('live'), model, instructions, ...changes });
  const api = batchApi(modelAccess(pipeline, process.env));
  const question = { messages: [{ role: 'user', content: defaultPrompt(ticket(1), undefined) }], maxTokens: 4096 };
  const customId = `${'0'.repeat(32)}_${'-'.repeat(22)}`;
  const { text } = batchRequest(batchPrefix(pipeline.prefix(), cached), customId, question);
  await api.ping(signal);
  const id = await api.create([text], 60_000, signal);
  async function result() {
    const hasEnded = async () => expect(await api.status(id, signal)).toBe('ended');
    await vi.waitFor(hasEnded, { timeout: PATIENCE_MS, interval: 5000 }).catch(async (error) => {
      await api.cancel(id, signal);
      throw error;
    });
    const results = [];
    for await (const each of api.results(id, model, signal)) results.push(each);
    expect(results).toMatchObject([{ customId }]);
    return results[0];
  }
  return { pipeline, api, id, result };
}

const options = { concurrent: true, timeout: PATIENCE_MS + 120_000 };

test.for([
  ['a structured decision, with the one-hour cache', {}, true],
  ['strict tool calls, without the cache', callMode, false],
])('a batch gives %s', options, async ([, changes, cached]) => {
  const { pipeline, result } = await send(changes, cached);
  const { answer } = await result();
  expect(isFailure(readAnswer(pipeline, answer))).toBe(false);
  expect(answer.usage.cacheReadTokens + (answer.hourWriteTokens ?? 0) > 0).toBe(cached);
});

test('a batch that is cancelled still has a result for each request', options, async () => {
  const { api, id, result } = await send({}, false);
  await api.cancel(id, signal);
  expect(await result()).toHaveProperty('answer');
});
