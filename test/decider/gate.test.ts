import { describe, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { startRig } from '../support/rig.ts';
import { callMode, refund, refundCall, ticket } from '../support/support-pipeline.ts';

const NOTHING = { intents: [], results: [], decisions: [], approvals: [], deadLetters: [], verdicts: [] };

/** Sends the items, answers with the replies in turn (the last one again and again), and reads every topic. */
async function pass({ onTestFinished }, replies, { items = [ticket(1)], overrides = {} } = {}) {
  let asked = 0;
  const script = () => replies[Math.min(asked++, replies.length - 1)];
  const rig = await startRig({ script, overrides, onFinished: onTestFinished });
  await rig.send(...items);
  await rig.run();
  await rig.drained();
  return { topics: await rig.everything(), asked: rig.asked, rig };
}

describe.concurrent('an answer that passes', () => {
  test('becomes an intent and a decision', async (context) => {
    const { topics, asked } = await pass(context, [reply.decision(refund())]);
    const principal = { id: 'helpdesk', scopes: ['refunds'] };
    context.expect(topics).toMatchObject({
      ...NOTHING,
      intents: [{ version: 1, itemId: 'T1', ...refundCall('O1'), principal, awaited: false }],
      decisions: [{ itemId: 'T1', decision: refund(), intents: [topics.intents[0].id], attempts: 1, failures: [] }],
    });
    context.expect(topics.decisions[0].cost).toBeGreaterThan(0);
    context.expect(asked).toHaveLength(1);
  });

  test('may differ from an enum in case', async (context) => {
    const { topics, asked } = await pass(context, [reply.decision(refund(0, { action: 'Decline' }))]);
    context.expect(topics).toMatchObject({ ...NOTHING, decisions: [{ decision: { action: 'decline' }, intents: [] }] });
    context.expect(asked).toHaveLength(1);
  });

  test('may be the second, after the model is shown what was wrong', async (context) => {
    const { topics, asked } = await pass(context, [
      reply.decision({ action: 'refund', reason: '' }),
      reply.decision(refund()),
    ]);
    const failures = [{ attempt: 1, code: 'schema_invalid', issues: [{ path: '/cents', code: 'required' }] }];
    context
      .expect(topics)
      .toMatchObject({ ...NOTHING, intents: [refundCall('O1')], decisions: [{ attempts: 2, failures }] });
    context.expect(asked).toHaveLength(2);
    context.expect(asked[1].lastText).toContain('cents');
  });

  test('may follow a truncated one, with more tokens', async (context) => {
    const { topics, asked } = await pass(context, [reply.truncated(), reply.decision(refund())]);
    const decisions = [{ failures: [{ code: 'truncated' }] }];
    context.expect(topics).toMatchObject({ ...NOTHING, intents: [refundCall('O1')], decisions });
    context.expect(asked.map(({ body }) => body.max_tokens)).toEqual([8192, 16_384]);
  });

  test('may come in two parts, around a pause', async (context) => {
    const { topics, asked } = await pass(context, [reply.pauseTurn(), reply.calls(refundCall('O1'))], {
      overrides: callMode,
    });
    context.expect(topics).toMatchObject({ ...NOTHING, intents: [refundCall('O1')], decisions: [{ attempts: 1 }] });
    context.expect(asked).toHaveLength(2);
  });

  test('publishes its calls in order, and identical ones once', async (context) => {
    const lookUp = { tool: 'look_up_order', input: { order_id: 'O1' } };
    const { topics, asked } = await pass(context, [reply.calls(lookUp, refundCall('O1'), lookUp)], {
      overrides: callMode,
    });
    const intents = [
      { ...lookUp, index: 0 },
      { ...refundCall('O1'), index: 1 },
    ];
    context.expect(topics).toMatchObject({ ...NOTHING, intents, decisions: [{ attempts: 1 }] });
    context.expect(asked).toHaveLength(1);
  });
});

describe.concurrent('an answer that never passes is a dead letter, and nothing else is published', () => {
  const invalid = (path, code) => ({ code: 'schema_invalid', issues: [{ path, code }] });
  const good = refundCall('O1');
  test.for([
    ['a missing field', reply.decision({ action: 'refund', reason: '' }), invalid('/cents', 'required'), 3],
    ['an extra field', reply.decision(refund(5, { note: 'x' })), invalid('/*', 'additionalProperties'), 3],
    [
      'a broken length limit',
      reply.decision(refund(5, { reason: 'x'.repeat(61) })),
      invalid('/reason', 'maxLength'),
      3,
    ],
    ['a call from act that breaks its schema', reply.decision(refund(0)), invalid('/cents', 'minimum'), 3],
    ['malformed JSON', reply.text('{"action": "refund",'), { code: 'malformed' }, 3],
    ['no content', reply.message({ content: [], stop_reason: 'end_turn' }), { code: 'no_decision' }, 3],
    ['a truncation', reply.truncated(), { code: 'truncated' }, 3],
    [
      'an unknown stop reason',
      reply.message({ content: [{ type: 'text', text: JSON.stringify(refund()) }], stop_reason: 'brand_new' }),
      { code: 'unexpected_stop' },
      3,
    ],
    ['a refusal', reply.refusal(), { code: 'refused' }, 1],
    ['an unauthorized call', reply.decision(refund(5_000_000)), { code: 'unauthorized', tool: 'refund_order' }, 1],
    ['no call', reply.text('I have refunded it.'), { code: 'no_tool_call' }, 3, callMode],
    ['an unknown tool', reply.calls(good, { tool: 'wire_money', input: {} }), { code: 'unknown_tool' }, 3, callMode],
    ['one bad call of several', reply.calls(good, refundCall('O1', 0)), invalid('/cents', 'minimum'), 3, callMode],
    ['a broken rule', reply.calls(good, refundCall('O2')), { code: 'rule_failed', tool: 'refund_order' }, 3, callMode],
    [
      'a broken rule before an unauthorized call',
      reply.calls(refundCall('O2'), refundCall('O1', 5_000_000)),
      { code: 'unauthorized' },
      1,
      callMode,
    ],
    [
      'too many calls',
      reply.calls(...Array.from({ length: 65 }, (_, index) => refundCall('O1', index + 1))),
      { code: 'answer_too_large' },
      1,
      callMode,
    ],
  ])('%s', async ([, answer, hold, calls, overrides], context) => {
    const { topics, asked, rig } = await pass(context, [answer], { overrides });
    const origin = { topic: rig.topics.items, partition: 0, offset: '0' };
    context
      .expect(topics)
      .toMatchObject({ ...NOTHING, deadLetters: [{ ...hold, stage: 'decider', origin, attempts: calls }] });
    context.expect(topics.deadLetters[0].failures).toHaveLength(calls);
    context.expect(asked).toHaveLength(calls);
  });
});

describe.concurrent('a person is asked', () => {
  test.for([
    ['to approve', refund(20_000), 'needs_approval'],
    ['to review', refund(0, { action: 'review' }), 'needs_review'],
  ])('%s', async ([, decision, code], context) => {
    const { topics, asked } = await pass(context, [reply.decision(decision)]);
    context.expect(topics).toMatchObject({ ...NOTHING, approvals: [{ code, failures: [] }] });
    context.expect(asked).toHaveLength(1);
  });
});

describe.concurrent('an item', () => {
  test('that comes again, in any order of properties, is a duplicate', async (context) => {
    const reordered = Object.fromEntries(Object.entries(ticket(1)).toReversed());
    const { topics, asked } = await pass(context, [reply.decision(refund())], {
      items: [ticket(1), ticket(1), reordered],
    });
    context.expect(topics).toMatchObject({ ...NOTHING, intents: [refundCall('O1')], decisions: [{ itemId: 'T1' }] });
    context.expect(asked).toHaveLength(1);
  });

  test('that reuses an id is a dead letter', async (context) => {
    const { topics, asked } = await pass(context, [reply.decision(refund())], {
      items: [ticket(1), ticket(1, { text: 'Other.' })],
    });
    const deadLetters = [{ code: 'id_reused', origin: { offset: '1' } }];
    context
      .expect(topics)
      .toMatchObject({ ...NOTHING, intents: [{}], decisions: [{ origin: { offset: '0' } }], deadLetters });
    context.expect(asked).toHaveLength(1);
  });

  test.for([
    ['is not JSON', 'refund me', { code: 'item_unreadable' }],
    ['is not UTF-8', Buffer.from([0x22, 0xc3, 0x28, 0x22]), { code: 'item_unreadable', issues: [{ code: 'utf8' }] }],
    ['lacks a field', { ticket_id: 'T1', text: '' }, { code: 'item_invalid', issues: [{ path: '/order_id' }] }],
    ['has an empty id', ticket(1, { ticket_id: '' }), { code: 'item_invalid', issues: [{ code: 'id' }] }],
    ['is nested too deeply', '['.repeat(100_000) + ']'.repeat(100_000), { code: 'item_too_large' }],
  ])('that %s is a dead letter, with no model call', async ([, item, hold], context) => {
    const { topics, asked } = await pass(context, [], { items: [item] });
    context.expect(topics).toMatchObject({ ...NOTHING, deadLetters: [hold] });
    context.expect(asked).toHaveLength(0);
  });

  test('whose prompt cuts an emoji in half is still answered', async (context) => {
    const overrides = { prompt: (item) => item.text.slice(0, -1) };
    const { topics, asked } = await pass(context, [reply.decision(refund())], {
      overrides,
      items: [ticket(1, { text: '\\ud83d 😀' })],
    });
    context.expect(topics).toMatchObject({ ...NOTHING, intents: [{}], decisions: [{}] });
    context.expect(asked.map(({ text }) => text)).toEqual(['\\ud83d \ufffd']);
  });

  test('that is a tombstone is skipped and counted', async (context) => {
    const { topics, asked, rig } = await pass(context, [], { items: [null] });
    context.expect(topics).toMatchObject(NOTHING);
    context.expect(rig.outcomes).toEqual([{ stage: 'decider', outcome: 'skipped' }]);
    context.expect(asked).toHaveLength(0);
  });
});
