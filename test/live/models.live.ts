import Anthropic from '@anthropic-ai/sdk';
import { Type } from '@sinclair/typebox';
import { expect, onTestFinished, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { Claude } from '../../src/adapters/claude/index.ts';
import { claudeOptions, modelAccess } from '../../src/adapters/model-access.ts';
import { withReply } from '../../src/core/decide/conversation.ts';
import { Health } from '../../src/core/health.ts';
import { defaultPrompt } from '../../src/core/pipeline/request.ts';
import { converseMode, support, ticket } from '../support/support-pipeline.ts';
import { instructions, live, model } from './live.ts';

const passed = { outcome: expect.stringMatching(/^(accepted|corrected|held)$/) };
const opening = [{ role: 'user', content: defaultPrompt(ticket(1), undefined) }];

/** Asks through the adapter itself, for what `try` does not show or does not wait for. */
function adapter(changes) {
  const pipeline = definePipeline({ ...support('live'), model, instructions, ...changes });
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const claude = new Claude({
    ...claudeOptions(pipeline, modelAccess(pipeline, process.env)),
    log,
    health: new Health(log),
  });
  onTestFinished(() => claude.close());
  const { signal } = new AbortController();
  return {
    claude,
    ask: (messages = opening, maxTokens = 8192) => claude.ask({ messages, maxTokens }, { order: 0, signal }),
  };
}

test.for([
  ['a streamed decision', () => ({ maxTokens: 32_000 })],
  ['a streamed conversation', () => ({ ...converseMode, maxTokens: 32_000 })],
  ['a request through a given client', () => ({ client: new Anthropic() })],
  ['a stream through a given client', () => ({ client: new Anthropic(), maxTokens: 32_000 })],
  [
    'a service tier and a beta',
    () => ({ request: { serviceTier: 'standard_only', betas: ['thinking-binding-controls-2026-08-01'] } }),
  ],
])('%s passes the gate', async ([, changes]) => {
  expect((await live(changes())).items).toMatchObject([passed]);
});

test('an answer has a request id, and says that it was kept in the US', async () => {
  const answer = await adapter({ request: { inferenceGeo: 'us' } }).ask();
  expect(answer).toMatchObject({ stopReason: 'end_turn', usOnly: true, requestId: expect.stringMatching(/^req_/) });
});

test('a later turn reads the conversation from the cache', async () => {
  const { items } = await live(converseMode, [
    ticket(1, { text: `${Date.now()} ${'It arrived broken. '.repeat(800)}` }),
  ]);
  expect(items[0].usage.cacheReadTokens).toBeGreaterThan(2000);
});

test('a conversation goes on under changed instructions', async () => {
  const thinking = { ...converseMode, request: { effort: 'max' } };
  const first = await adapter(thinking).ask();
  const calls = first.content.filter(({ type }) => type === 'tool_use');
  const content = calls.map(({ id }) => ({ type: 'tool_result', tool_use_id: id, content: 'Done.' }));
  expect(first.content.map(({ type }) => type)).toEqual(expect.arrayContaining(['thinking', 'tool_use']));
  const messages = [...withReply(opening, first), { role: 'user', content }];
  expect(await adapter({ ...thinking, instructions: `Be kind. ${instructions}` }).ask(messages)).toHaveProperty(
    'stopReason',
  );
});

test('a decision that the API will not enforce is asked for in words', async () => {
  const extras = Array.from({ length: 30 }, (_, index) => [`extra${index}`, Type.Optional(Type.String())]);
  const { claude, ask } = adapter({ decision: Type.Object({ cents: Type.Integer(), ...Object.fromEntries(extras) }) });
  const { content } = await ask();
  expect(claude.prefix.output_config?.format).toBeUndefined();
  expect(JSON.parse(content.at(-1).text)).toHaveProperty('cents');
});

test('an item escalates in the middle of a conversation', async () => {
  const escalate = { model, when: () => true };
  const { items } = await live({
    ...converseMode,
    decision: support('').decision,
    model: 'claude-haiku-5-5',
    escalate,
  });
  expect(items).toMatchObject([{ ...passed, escalated: 'when' }]);
});

test('the fallback answers for a model that the API does not serve', async () => {
  const { ask } = adapter({ model: 'claude-retired-1', fallback: { model, afterMs: 2000 } });
  expect(await ask()).toMatchObject({ role: 'fallback', stopReason: 'end_turn' });
});
