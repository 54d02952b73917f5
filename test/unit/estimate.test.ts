import { expect, test } from 'vitest';
import { tryPipeline } from '../../app/testing.ts';
import { estimateCosts } from '../../src/core/check/estimate.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { reply } from '../../testing/simulator/index.ts';
import { converseMode, lookUpTool, support, ticket } from '../support/support-pipeline.ts';

const instructions = 'Rule'.repeat(10_000);
const define = (changes) => definePipeline({ ...support('p'), model: 'claude-sonnet-5-5', instructions, ...changes });
const waysOf = (changes, workload?) =>
  Object.fromEntries(estimateCosts(define(changes), workload).ways.map(({ way, dollars }) => [way, dollars]));

test('each way costs what the list prices come to', () => {
  const changes = { escalate: { model: 'claude-opus-5-5' }, fallback: { model: 'claude-haiku-5-5' } };
  const prefix = estimateCosts(define(changes)).prefixTokens / 1000;
  // For 1,000 items, 500 tokens in and 300 out cost $1 and $3 on Sonnet.
  const expected = {
    'real time': 4 + 0.2 * prefix,
    'real time, items over 5 minutes apart': 4 + 2.5 * prefix,
    'batch, 98% cache hits': (4 + (0.98 * 0.2 + 0.02 * 4) * prefix) / 2,
    'batch, 30% cache hits': (4 + (0.3 * 0.2 + 0.7 * 4) * prefix) / 2,
    'batch, without the cache': (4 + 2 * prefix) / 2,
    'real time, a fifth escalated to claude-opus-5-5': 4 + 0.2 * prefix + (8 + 0.2 * prefix) / 5,
    'real time, claude-opus-5-5 alone': 8 + 0.2 * prefix,
    'real time, on the fallback claude-haiku-5-5': 0.2 + 0.01 * prefix,
  };
  const close = Object.entries(expected).map(([way, dollars]) => [way, expect.closeTo(dollars, 6)]);
  expect(prefix).toBeCloseTo(10, 0);
  expect(waysOf(changes)).toEqual(Object.fromEntries(close));
});

test('a short prefix is not cached, the US costs more, and an unknown price gives no figure', () => {
  const short = waysOf({ instructions: 'Decide.' });
  expect(short).toEqual({ 'real time': expect.any(Number), batch: short['real time'] / 2 });
  expect(waysOf({ request: { inferenceGeo: 'us' } })['real time']).toBeCloseTo(1.1 * waysOf({})['real time'], 6);
  expect(new Set(Object.values(waysOf({ model: 'claude-next' })))).toEqual(new Set([null]));
});

test('a conversation’s estimate is within 5% of what the simulator bills', async () => {
  const changes = { ...converseMode, concurrency: 1, tools: () => [{ ...lookUpTool, result: undefined }] };
  const text = 'Word'.repeat(2000);
  const call = reply.calls({ tool: 'look_up_order', input: { order_id: 'O1' } });
  const { items } = await tryPipeline(
    define(changes),
    Array.from({ length: 6 }, (_, id) => ticket(id, { text })),
    { script: ({ turn }) => (turn < 3 ? call : reply.text('Done.')), results: { look_up_order: () => text } },
  );
  const estimate = waysOf(changes, { itemTokens: 2020, answerTokens: 35, turns: 4 })['real time'];
  expect((1000 * Math.min(...items.map(({ cost }) => cost))) / estimate).toBeCloseTo(1, 1);
});
