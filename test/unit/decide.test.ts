import { Type } from '@sinclair/typebox';
import { describe, expect, test } from 'vitest';
import { decide } from '../../src/core/decide/index.ts';
import { HookFailed } from '../../src/core/hooks.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';

const principal = { id: 'shop', scopes: [] };
const usage = { inputTokens: 10, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };
const stops = (stopReason, ...content) => ({ model: 'claude-opus-5', stopReason, content, usage });
const says = (text, stopReason = 'end_turn') => stops(stopReason, { type: 'text', text });
const decides = (cents) => says(JSON.stringify({ cents }));
const calls = (cents, name = 'refund') => stops('tool_use', { type: 'tool_use', id: 'use', name, input: { cents } });
const fails = () => Promise.reject(new Error('broken'));

const Cents = Type.Object({ cents: Type.Integer() });
const DECIDE = { mode: 'decide', decision: Cents, act: ({ decision }) => [{ tool: 'refund', input: decision }] };
const CONVERSE = { mode: 'converse' };
const ASKS_FIRST = { needsApproval: () => true };
const APPROVED = { approval: { holdId: 'hold', actor: 'on-call' } };

/** Decides one item with scripted answers. `journal` maps a step to an outcome that it already has. */
async function run({ options, tool, answers = [], results, journal = {} }, resumption?) {
  const refund = { name: 'refund', description: 'Refunds', input: Cents, effect: 'write', allow: () => true };
  const pipeline = definePipeline({
    name: 'refunds',
    model: 'claude-opus-5',
    mode: 'call',
    sources: [{ topic: 'tickets', principal }],
    item: Type.Object({}),
    instructions: 'Refund.',
    tools: (define) => [define({ ...refund, idempotencyKey: ({ input }) => input.cents, ...tool })],
    ...options,
  });
  const [questions, events] = [[], []];
  const io = {
    ask: async (step, name, question) => {
      events.push(`ask ${step} ${name}`);
      return answers[questions.push(question) - 1] ?? expect.fail('The model was asked too often.');
    },
    waitForLane: async () => void events.push('lane'),
    hook: async (name, hook, args, toolName) => {
      try {
        return await hook(args);
      } catch (error) {
        throw new HookFailed(name, toolName, error);
      }
    },
    settle: async (step, _turns, work) => journal[step] ?? work(),
    results: async () => results,
  };
  const outcome = await decide(pipeline, { value: { rare: true }, principal }, io, resumption);
  const lastMessage = JSON.stringify(questions.at(-1)?.messages.at(-1));
  return { outcome, events, lastMessage, asked: questions.length, budgets: questions.map((each) => each.maxTokens) };
}

const accepted = (rest) => ({ outcome: { kind: 'accepted', awaited: false, ...rest } });
const refunds = (cents, rest?) => accepted({ calls: [{ tool: 'refund', input: { cents } }], ...rest });
const held = (code, rest?) => ({ outcome: { kind: 'held', failure: { code }, ...rest } });
const told = (text) => ({ lastMessage: expect.stringContaining(text) });

describe('a new item', () => {
  const ok = [{ status: 'ok', result: 'paid' }];
  const talk = (results, rest?) => ({ options: CONVERSE, answers: [calls(5), says('Bye')], results, ...rest });

  // prettier-ignore
  test.for([
    ['a good call is accepted after its lane is free', { answers: [calls(5)] }, { ...refunds(5), events: ['ask 0 answer0', 'lane'] }],
    ['a decision becomes calls through act', { options: DECIDE, answers: [decides(5)] }, refunds(5, { decision: { cents: 5 } })],
    ['a schema error is explained, and costs an attempt', { answers: [calls('x'), calls(5)] }, { ...refunds(5, { tally: { attempts: 2, usage: { inputTokens: 20 }, failures: [{ attempt: 1, code: 'schema_invalid' }] } }), ...told('/cents must be integer') }],
    ['a broken rule is explained', { tool: { rule: ({ input }) => input.cents < 9 || 'too much' }, answers: [calls(9), calls(5)] }, { ...refunds(5), ...told('too much') }],
    ['malformed JSON is asked for again', { options: DECIDE, answers: [says('{'), decides(5)] }, { ...refunds(5), ...told('not valid JSON') }],
    ['text in place of a call is asked for again', { answers: [says('Hi'), calls(5)] }, { ...refunds(5), ...told('calling a tool') }],
    ['an empty answer is not shown back', { answers: [says(' '), calls(5)] }, { ...refunds(5), ...told('<item>') }],
    ['the attempts run out', { options: { attempts: 2 }, answers: [calls(5, 'other'), calls(5, 'other')] }, { ...held('unknown_tool'), asked: 2 }],
    ['truncation doubles the budget', { answers: [stops('max_tokens'), stops('max_tokens'), calls(5)] }, { ...refunds(5), budgets: [8192, 16_384, 32_768] }],
    ['the budget stops at 64,000 for an unknown model', { options: { model: 'other', maxTokens: 40_000 }, answers: [stops('max_tokens'), calls(5)] }, { budgets: [40_000, 64_000] }],
    ['a paused answer is continued within one attempt', { answers: [says('Wait', 'pause_turn'), calls(5)] }, { ...refunds(5, { tally: { attempts: 1 } }), ...told('Wait') }],
    ['endless pauses are given up', { options: { attempts: 1 }, answers: Array(11).fill(says('Wait', 'pause_turn')) }, { ...held('unexpected_stop'), asked: 11 }],
    ['a full context window is not asked again', { answers: [stops('model_context_window_exceeded')] }, { ...held('answer_too_large'), asked: 1 }],
    ['a refusal is not asked again', { answers: [stops('refusal')] }, held('refused')],
    ['a rejected request is not sent again', { answers: [{ rejected: 'http_400' }] }, held('model_rejected')],
    ['a forbidden call is not asked again', { tool: { allow: () => false }, answers: [calls(5)] }, held('unauthorized')],
    ['a failing hook holds the item with its answer', { tool: { rule: fails }, answers: [calls(5)] }, held('hook_failed', { candidate: { model: 'claude-opus-5' } })],
    ['a call waits for approval', { tool: ASKS_FIRST, answers: [calls(5)] }, held('needs_approval', { pending: { calls: [{ tool: 'refund' }] }, tally: { failures: [] } })],
    ['needsApproval gives a reason, which stays with the sealed calls', { tool: { needsApproval: () => 'over $100' }, answers: [calls(5)] }, held('needs_approval', { failure: { issues: [] }, pending: { calls: [{ needsApproval: 'over $100' }] } })],
    ['act asks for a review', { options: { ...DECIDE, act: () => 'review' }, answers: [decides(5)] }, held('needs_review')],
    ['a context is loaded after the lane is free', { options: { context: () => 'gold' }, answers: [calls(5)] }, { ...told('gold'), events: ['lane', 'ask 0 answer0', 'lane'] }],
    ['a journaled outcome is not worked out again', { journal: { 0: held('refused').outcome } }, { ...held('refused'), asked: 0 }],
    ['a conversation goes on with the results', talk(ok), { ...accepted({ turn: 1, text: 'Bye', tally: { attempts: 2 } }), ...told('paid') }],
    ['the model hears of a failed call', talk([{ status: 'error', message: 'No such order' }]), told('No such order')],
    ['the model hears of a skipped call', talk([{ status: 'skipped' }]), told('Not run')],
    ['a result in doubt stops a conversation', talk([{ status: 'unknown' }]), held('result_unknown')],
    ['a conflicting turn stops a conversation', talk([{ status: 'error', code: 'turn_conflict' }]), held('turn_conflict')],
    ['a missing result stops a conversation', talk(undefined), held('result_missing')],
    ['an invalid result stops a conversation', talk(ok, { tool: { result: Cents } }), held('schema_invalid')],
    ['the last turn may not call a tool', talk(ok, { options: { ...CONVERSE, maxTurns: 2 }, answers: [calls(5), calls(6)] }), held('max_turns')],
    ['hooks see the calls of earlier turns', talk(ok, { tool: { allow: ({ history }) => history[0]?.result !== 'paid' }, answers: [calls(5), calls(6)] }), held('unauthorized')],
  ])('%s', async ([, situation, expected]) => {
    expect(await run(situation)).toMatchObject(expected);
  });
});

describe('a held item', () => {
  const approval = { tool: ASKS_FIRST, answers: [calls(5)] };
  const review = { options: { ...DECIDE, act: () => 'review' }, answers: [decides(5)] };
  const forbidden = { tool: { allow: () => false }, answers: [calls(5)] };
  const talking = { ...approval, options: CONVERSE };
  const REJECTED = { message: 'not covered', wasRejected: true };
  const again = (code, words) => held(code, { pending: { objection: expect.stringContaining(words) } });
  const anew = { answers: [calls(6)] };
  const prompting = (text) => (item) => (item.rare ? text : 'Usual.');

  // Each row gives what led to the hold, the verdict, the situation by then, and the outcome.
  // prettier-ignore
  test.for([
    ['an approval releases the same calls', approval, APPROVED, { tool: ASKS_FIRST }, { ...refunds(5, APPROVED), events: ['lane'] }],
    ['an approval does not override allow', approval, APPROVED, { tool: { allow: () => false } }, held('unauthorized')],
    ['an approval does not override a new schema', approval, APPROVED, { tool: { input: Type.Object({}) } }, held('schema_invalid')],
    ['a reviewer’s decision is acted on', review, { ...APPROVED, decision: { cents: 7 } }, { options: DECIDE }, refunds(7, APPROVED)],
    ['a reviewer’s decision is checked', review, { ...APPROVED, decision: {} }, { options: DECIDE }, again('needs_review', '/cents')],
    ['a reviewer’s decision that breaks a rule is asked for again', review, { ...APPROVED, decision: { cents: 7 } }, { options: DECIDE, tool: { rule: () => 'too much' } }, again('needs_review', 'too much')],
    ['a changed input is released, and marked', approval, { ...APPROVED, inputs: [{ cents: 3 }] }, { tool: ASKS_FIRST }, refunds(3, { approval: { changed: true } })],
    ['a changed input does not override allow', approval, { ...APPROVED, inputs: [{ cents: 3 }] }, { tool: { allow: () => false } }, again('needs_approval', 'does not allow')],
    ['a changed input must fit its schema', approval, { ...APPROVED, inputs: [{}] }, {}, again('needs_approval', '/cents')],
    ['inputs must match the calls', approval, { ...APPROVED, inputs: [] }, {}, again('needs_approval', 'one input for each call')],
    ['the model hears of a changed input', talking, { ...APPROVED, inputs: [{ cents: 3 }] }, { options: CONVERSE, results: [{ status: 'ok' }], answers: [says('Bye')] }, told('{\\"cents\\":3}')],
    ['the model hears a rejection’s message', talking, REJECTED, { options: CONVERSE, answers: [says('Sorry')] }, { ...accepted({ text: 'Sorry', calls: [] }), ...told('not covered') }],
    ['the model hears that its decision was rejected', { options: { ...review.options, ...CONVERSE }, answers: [decides(5)] }, REJECTED, { options: { ...DECIDE, ...CONVERSE, act: () => [] }, answers: [decides(0)] }, { ...accepted({ decision: { cents: 0 } }), ...told('not covered') }],
    ['any write after a rejection needs approval', talking, REJECTED, { options: CONVERSE, answers: [calls(1)] }, held('needs_approval')],
    ['act’s writes after a rejection need approval', forbidden, { wasRejected: true }, { options: DECIDE, answers: [decides(1)] }, held('needs_approval')],
    ['a read after a rejection needs none', talking, REJECTED, { options: CONVERSE, tool: { effect: 'read' }, results: [{ status: 'ok' }], answers: [calls(1), says('Bye')] }, accepted({ text: 'Bye' })],
    ['a replay reuses the answer', forbidden, {}, {}, { ...refunds(5, { tally: { attempts: 1 } }), asked: 0 }],
    ['a replay is held again if nothing changed', forbidden, {}, { tool: forbidden.tool }, held('unauthorized')],
    ['a replay asks again if the answer breaks a rule', forbidden, {}, { ...anew, tool: { rule: ({ input }) => input.cents > 5 } }, refunds(6)],
    ['a replay asks again under new instructions', forbidden, {}, { ...anew, options: { instructions: 'New.' } }, refunds(6)],
    ['a replay asks again if only this item’s prompt has changed', { ...forbidden, options: { prompt: prompting('Old.') } }, {}, { ...anew, options: { prompt: prompting('New.') } }, refunds(6)],
    ['a replay asks again if there is a context', forbidden, {}, { ...anew, options: { context: () => 'gold' } }, refunds(6)],
    ['a replay with no answer to reuse asks again', { answers: [stops('refusal')] }, {}, anew, { ...refunds(6, { tally: { attempts: 2 } }), events: ['ask 1 answer0', 'lane'] }],
  ])('%s', async ([, before, verdict, now, expected]) => {
    const { outcome } = await run(before);
    expect(outcome.kind).toBe('held');
    expect(await run(now, { step: 1, turns: [], held: outcome, ...verdict })).toMatchObject(expected);
  });
});
