import { expect, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { tryPipeline } from '../../app/testing.ts';
import { callMode, converseMode, lookUpTool, refundTool, support, ticket } from '../support/support-pipeline.ts';

// These check that the API accepts the product's requests and that the gate can read its answers. They cost cents.
const model = process.env.LIVE_MODEL ?? 'claude-opus-5';
const instructions =
  'Refund 500 cents of the ticket’s order, using tools if you have any. Keep every reason to five words.';
const results = { look_up_order: () => ({ total_cents: 500 }), refund_order: () => ({ refund_id: 'R1' }) };

function live(changes, items = [ticket(1)]) {
  const pipeline = definePipeline({ ...support('live'), model, instructions, concurrency: 1, ...changes });
  return tryPipeline(pipeline, items, { env: process.env, results: pipeline.flow.awaitsResults ? results : {} });
}

test.for([
  ['a structured decision', {}],
  ['strict tool calls', callMode],
  ['a conversation', converseMode],
  ['a conversation that ends in a decision', { ...converseMode, decision: support('').decision }],
  ['a tool behind tool search', { ...callMode, tools: () => [{ ...refundTool, defer: true }, lookUpTool] }],
])('%s passes the gate', async ([, changes]) => {
  const { items } = await live(changes);
  expect(items.map(({ outcome }) => outcome)).toEqual([expect.stringMatching(/^(accepted|corrected|held)$/)]);
});

test('an answer that is shown its mistake is accepted by the API', async () => {
  let asked = 0;
  const rule = () => asked++ > 0 || 'Make the same call once more.';
  const tools = () => [{ ...refundTool, rule, allow: () => true, needsApproval: undefined }];
  expect((await live({ ...callMode, tools })).items).toMatchObject([{ outcome: 'corrected' }]);
});

test('the second item reads the prefix from the cache', async () => {
  const { items } = await live({ instructions: `${instructions}\n`.repeat(250) }, [ticket(1), ticket(2)]);
  expect(items[1].usage.cacheReadTokens).toBeGreaterThan(0);
});
