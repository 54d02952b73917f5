import { expect, test } from 'vitest';
import { callMode, converseMode, lookUpTool, refundTool, support, ticket } from '../support/support-pipeline.ts';
import { instructions, live } from './live.ts';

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
