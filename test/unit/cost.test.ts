import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readMessage } from '../../src/adapters/claude/outcome.ts';
import { costOfAnswer } from '../../src/core/cost.ts';
import { modelFacts } from '../../src/core/models.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { billFor } from '../../testing/simulator/bill.ts';
import { support } from '../support/support-pipeline.ts';

const MILLION = 1_000_000;
const refusal = (category, content = []) => ({ stop_reason: 'refusal', stop_details: { category }, content });
const writes = (minutes, hour) => ({
  cache_creation_input_tokens: minutes + hour,
  cache_creation: { ephemeral_5m_input_tokens: minutes, ephemeral_1h_input_tokens: hour },
});

function messageWith(usage, rest = {}) {
  const whole = { input_tokens: MILLION, output_tokens: 0, ...usage };
  return { type: 'message', model: 'claude-opus-5-5', content: [], stop_reason: 'end_turn', usage: whole, ...rest };
}
const costOf = (message, rest = {}) =>
  costOfAnswer(definePipeline({ ...support('p'), ...rest }), readMessage(message, ''));

test.for([
  ['plain input', 4, {}],
  ['output and cache reads', 24.2, { output_tokens: MILLION, cache_read_input_tokens: MILLION }],
  ['writes for five minutes and for an hour', 4 + 5 + 8, writes(MILLION, MILLION)],
  ['US-only inference', 4.4, { inference_geo: 'us' }],
  ['a batch', 2, { service_tier: 'batch' }],
  ['all three together', 6.6, { ...writes(0, MILLION), inference_geo: 'us', service_tier: 'batch' }],
  ['a long prompt on Haiku', 0.5, {}, { model: 'claude-haiku-5-5' }],
  ['an unbilled refusal', 0, {}, refusal('cyber')],
  ['a billed refusal', 4, {}, refusal('bio')],
  ['a refusal after some output', 4, {}, refusal('cyber', [{ type: 'text', text: 'First,' }])],
])('%s costs $%d, here and in the simulator', ([, dollars, usage, rest]) => {
  const message = messageWith(usage, rest);
  expect(costOf(message)).toBeCloseTo(dollars, 9);
  expect(billFor(message)).toBeCloseTo(dollars, 9);
});

test('an author’s price gets the same factors, and an unknown model has no cost', () => {
  const message = messageWith({ ...writes(0, MILLION), service_tier: 'batch' }, { model: 'mine' });
  const prices = { mine: { input: 10, output: 0, cacheRead: 0, cacheWrite: 12 } };
  expect(costOf(message, { model: 'mine', prices })).toBe(15);
  expect(costOf(message, { model: 'mine' })).toBeUndefined();
});

test('every model that the SDK lists has a price', () => {
  const types = readFileSync('node_modules/@anthropic-ai/sdk/resources/messages/messages.d.ts', 'utf8');
  const listed = /export type Model =[^;]+/.exec(types)[0].match(/claude-[\w-]+/g);
  expect(listed.length).toBeGreaterThan(10);
  expect(listed.filter((model) => !modelFacts(model))).toEqual([]);
});
