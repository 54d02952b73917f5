import { describe, test } from 'vitest';
import { reply, testKeys } from '../../app/testing.ts';
import { buildResult } from '../../producers/results.ts';
import { signRecord } from '../../producers/records.ts';
import { parseKeys } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { call, SHORT_LEASE, startShop, WORKER } from '../fixtures/executor/rig.ts';
import { until } from '../support/rig.ts';
import { ticket } from '../support/support-pipeline.ts';

const DONE = reply.decision({ reply: 'Refunded.' });

/** Looks the order up, refunds it, and answers. */
const threeTurns =
  (cents = 500) =>
  ({ turn, item }) =>
    item &&
    [reply.calls(call('look_up_order', item.order_id)), reply.calls(call('refund_order', item.order_id, cents)), DONE][
      turn
    ];

async function converse(context, script, options = {}) {
  const rig = await startShop(context, { script, ...options });
  await rig.send(ticket(1));
  await Promise.all([rig.run(), rig.execute(rig.handlers)]);
  return rig;
}

const told = ({ toolResults }) => toolResults.map(({ name, content, isError }) => [name, content, isError]);

describe.concurrent('a conversation', () => {
  test('gives the model each result, and its own turns untouched', async (context) => {
    const { expect } = context;
    const rig = await converse(context, threeTurns(), { overrides: { request: { thinking: { type: 'adaptive' } } } });
    const [decision] = await rig.waitFor('decisions');
    const intents = await rig.records('intents');
    expect(decision).toMatchObject({
      decision: { reply: 'Refunded.' },
      attempts: 3,
      intents: intents.map(({ id }) => id),
    });
    expect(rig.asked.map(told)).toEqual([
      [],
      [['look_up_order', '{"total_cents":500}', false]],
      [['refund_order', '{"refund_id":"R-O1"}', false]],
    ]);
    const [first, second, last] = rig.asked;
    const sentBack = last.body.messages.filter(({ role }) => role === 'assistant').map(({ content }) => content);
    expect(sentBack).toEqual([first.answer.content, second.answer.content]);
    expect(sentBack[0].map(({ type }) => type)).toEqual(['thinking', 'tool_use']);
    expect(rig.target.log).toEqual(['run refund_order O1']);
  });

  test('is told of every failure, may try again, and ends in text', async (context) => {
    const { expect } = context;
    const [lookUp, other] = [call('look_up_order', 'O1'), call('void_order', 'O1')];
    const turns = [
      reply.calls(lookUp, call('refund_order', 'O1', 900), lookUp, other),
      reply.calls(call('refund_order', 'O1')),
      reply.calls(call('refund_order', 'O1')),
      reply.calls(call('look_up_order', 'broken')),
      reply.text('Refunded.'),
    ];
    const overrides = { decision: undefined, rule: undefined };
    const rig = await startShop(context, { script: ({ turn }) => turns[turn], overrides });
    rig.target.intercept = ({ input }) => {
      if (input.order_id === 'broken') return { status: 200, body: { total_cents: 'hush' } };
      return input.cents === 900 ? { status: 422, body: { message: 'Only 500 was paid.' } } : undefined;
    };
    await rig.send(ticket(1));
    await Promise.all([rig.run(), rig.execute(rig.handlers)]);

    expect(await rig.waitFor('decisions')).toMatchObject([{ text: 'Refunded.' }]);
    const found = ['look_up_order', '{"total_cents":500}', false];
    const refunded = [['refund_order', '{"refund_id":"R-O1"}', false]];
    expect(rig.asked.slice(1).map(told)).toEqual([
      [
        found,
        found,
        ['refund_order', 'Only 500 was paid.', true],
        ['void_order', expect.stringContaining('Not run'), true],
      ],
      refunded,
      refunded,
      [['look_up_order', 'Failed: result_invalid.', true]],
    ]);
    expect(rig.target.log).toEqual(['run refund_order O1']);
    expect(await rig.records('deadLetters')).toMatchObject([{ code: 'result_invalid' }]);
  });

  test('is a dead letter at maxTurns', async (context) => {
    const rig = await converse(context, () => reply.calls(call('look_up_order', 'O1')), { overrides: { maxTurns: 3 } });
    context.expect(await rig.waitFor('deadLetters')).toMatchObject([{ code: 'max_turns', attempts: 3 }]);
    context.expect([rig.asked.length, rig.target.requests.length]).toEqual([3, 2]);
  });

  test('whose result never comes is a dead letter that frees its key, and a forged result is no result', async (context) => {
    const { expect } = context;
    const script = (request) => (request.item?.order_id === 'O2' ? DONE : threeTurns()(request));
    const rig = await startShop(context, { script, overrides: { resultTimeoutMs: 8000 } });
    await rig.sendRecords([1, 2].map((id) => ({ key: 'K', value: ticket(id) })));
    await rig.run();
    const [intent] = await rig.waitFor('intents');
    const facts = { status: 'ok', step: 0, inputHash: '', result: { total_cents: 1, note: 'hush' } };
    const record = buildResult(rig.signer.keys, { intent }, 'forged', facts);
    const stranger = { ...rig.signer, keys: new Keyring(parseKeys(testKeys())) };
    await rig.sendRecords(
      [signRecord(stranger, { kind: 'result', record }, { key: null }).message],
      rig.topics.results,
    );

    const holds = (await rig.waitFor('deadLetters', 2)).toSorted((a, b) => a.code.localeCompare(b.code));
    expect(holds).toMatchObject([{ code: 'bad_signature', stage: 'indexer' }, { code: 'result_missing' }]);
    expect(JSON.stringify(holds)).not.toContain('hush');
    expect(await rig.waitFor('decisions')).toMatchObject([{ itemId: 'T2' }]);
    expect(rig.asked).toHaveLength(2);

    await rig.wipeRedis();
    await rig.execute(rig.handlers);
    await rig.ended(2);
    await rig.verdict(holds[1], 'replay');
    await rig.waitFor('decisions', 2);
    expect(rig.asked.map(({ turn }) => turn)).toEqual([0, 0, 1, 2]);
    expect(told(rig.asked[2])).toEqual([['look_up_order', '{"total_cents":500}', false]]);
  });

  test('waits for an approval, and goes on from there', async (context) => {
    const { expect } = context;
    const rig = await converse(context, threeTurns(20_000));
    const [hold] = await rig.waitFor('approvals');
    expect(rig.target.effects).toEqual([]);
    await rig.verdict(hold, 'approve');
    await rig.waitFor('decisions');
    expect(rig.asked.map(({ turn }) => turn)).toEqual([0, 1, 2]);
    expect(rig.target.effects).toMatchObject([{ input: { cents: 20_000 }, approval: { holdId: hold.id } }]);
  });

  test('is never told of a write in doubt, and goes on once a person has settled it', async (context) => {
    const { expect } = context;
    const rig = await startShop(context, { script: threeTurns() });
    rig.target.afterEffect = () => ({ status: 500 });
    await rig.send(ticket(1));
    await Promise.all([rig.run(), rig.execute(rig.handlers)]);
    const [item, write] = (await rig.waitFor('deadLetters', 2)).toSorted((a, b) => a.code.localeCompare(b.code));
    expect([item.code, write.code, rig.asked.length]).toEqual(['result_unknown', 'unknown', 2]);

    await rig.verdict(write, 'replay', { resolution: 'done', supplied: { refund_id: 'R7' } });
    await until(() => expect(rig.outcomes).toContainEqual({ stage: 'executor', outcome: 'ok', tool: 'refund_order' }));
    await rig.verdict(item, 'replay');
    await rig.waitFor('decisions');
    expect(rig.asked.slice(2).map(told)).toEqual([[['refund_order', '{"refund_id":"R7"}', false]]]);
    expect(rig.target.effects).toHaveLength(1);
  });
});

describe.concurrent('conversations that are stopped after each of their steps', () => {
  /** Each is an order's name. The decider's hooks stop at the first kind, and the target at `published`. */
  const IN_DECIDER = ['told-0', 'answered-0', 'told-1', 'answered-1', 'told-2', 'decided'];
  const STEPS = [...IN_DECIDER, 'published-0', 'published-1'];

  test.for([
    ['by kill -9', 'SIGKILL'],
    ['by a freeze that moves their partition', 'SIGSTOP'],
  ])('%s finish with the same effects and no repeated turn', async ([, signal], context) => {
    const { expect } = context;
    const rig = await startShop(context, { script: threeTurns(), env: SHORT_LEASE });
    const { target } = rig;
    const inTarget = [];
    target.intercept = ({ input, turn }) =>
      input.order_id === `published-${turn}`
        ? (target.parked.push('target'), new Promise((go) => inTarget.push(go)))
        : undefined;
    const orders = [...STEPS, 'finished'];
    await rig.sendRecords(orders.map((order_id) => ({ key: order_id, value: ticket(order_id, { order_id }) })));
    const [{ child }] = await Promise.all([rig.spawn(['run', WORKER]), rig.execute(rig.handlers)]);
    await Promise.all([rig.parked(STEPS.length), rig.waitFor('decisions')]);

    child.kill(signal);
    for (const go of inTarget) go();
    await rig.run();
    await rig.drained();
    if (signal === 'SIGSTOP') {
      target.release();
      child.kill('SIGCONT');
      child.kill('SIGTERM');
      await until(() => expect(child.exitCode).toBe(0));
    }
    await rig.executed();

    const decisions = new Map((await rig.records('decisions')).map((each) => [each.id, each]));
    expect([...decisions.values()]).toMatchObject(
      orders.map(() => ({ decision: { reply: 'Refunded.' }, attempts: 3 })),
    );
    const bought = rig.asked.map(({ item, turn }) => `${item.order_id} ${turn}`);
    expect(bought.toSorted()).toEqual(
      orders.flatMap((order) => [0, 1, 2].map((turn) => `${order} ${turn}`)).toSorted(),
    );
    expect(target.log.toSorted()).toEqual(orders.map((order) => `run refund_order ${order}`).toSorted());
    expect(await rig.records('deadLetters')).toEqual([]);
  });
});
