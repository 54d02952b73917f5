import { describe, test } from 'vitest';
import { signNotice } from '../../producers/verdicts.ts';
import { call, SHORT_LEASE, startShop } from '../fixtures/executor/rig.ts';
import { until } from '../support/rig.ts';

const CALLS = [
  call('refund_order', 'O1'),
  call('look_up_order', 'O1'),
  call('void_order', 'O2'),
  call('credit_order', 'O3'),
];
const REVERSED = ['compensate credit_order O3', 'compensate void_order O2', 'compensate refund_order O1'];

/** An item whose calls have all succeeded. `undo` names every one of them, last first. */
async function finishedItem(context, deployments = (handlers) => [handlers], env = {}) {
  const rig = await startShop(context, { env });
  await Promise.all(deployments(rig.handlers).map((handlers) => rig.execute(handlers)));
  await rig.publish(rig.intents('T1', CALLS));
  const results = await rig.ended(CALLS.length);
  await until(() => context.expect(rig.outcomes.filter(({ outcome }) => outcome === 'ok')).toHaveLength(CALLS.length));
  const intents = results.map(({ intentId }) => intentId).toReversed();
  const notice = () =>
    signNotice(rig.signer, {
      action: 'undo',
      itemRef: results[0].itemRef,
      intents,
      actor: 'on-call',
      reason: 'a test',
    });
  return {
    rig,
    results,
    notice,
    undo: (message = notice()) => rig.sendRecords([message], rig.topics.verdicts),
    undone: async (count) => (await rig.endings(CALLS.length + count)).T1.slice(CALLS.length),
    compensations: () => rig.target.log.slice(3),
  };
}

describe.concurrent('undo', () => {
  test('reverses the writes last first, once each, on the record', async (context) => {
    const { expect } = context;
    const { rig, results, notice, undo, undone, compensations } = await finishedItem(context);
    const first = notice();
    await undo({ ...notice(), headers: {} });
    await undo(first);
    await undo(first);
    expect(await undone(3)).toEqual(['ok', 'ok', 'ok']);
    const undoes = { intentId: results[0].intentId, idempotencyKey: results[0].idempotencyKey };
    expect(rig.target.effects.at(-1)).toMatchObject({ undoes, result: { refund_id: 'R-O1' } });
    expect(rig.target.effects.at(-1).headers['idempotency-key']).not.toBe(undoes.idempotencyKey);
    expect((await rig.records('results')).slice(-2)).toMatchObject([
      { status: 'started', undoes },
      { status: 'ok', undoes },
    ]);

    // Neither a second undo nor a new request for the refund does anything, even from a rebuilt Redis.
    await rig.wipeRedis();
    await undo();
    await rig.publish(rig.intents('T2', [CALLS[0]]));
    expect((await rig.endings(11)).T2).toEqual(['error key_conflict']);
    expect((await rig.ended(11)).filter(({ duplicateOf }) => duplicateOf)).toHaveLength(3);
    expect(compensations()).toEqual(REVERSED);
  });

  test('stops at a compensation that fails, and goes on when that is replayed', async (context) => {
    const { expect } = context;
    const { rig, undo, undone, compensations } = await finishedItem(context);
    rig.target.intercept = ({ tool }) => (tool === 'void_order' ? { status: 422 } : undefined);
    await undo();
    expect(await undone(3)).toEqual(['ok', 'error tool_failed', 'skipped']);
    expect(compensations()).toEqual(REVERSED.slice(0, 1));

    rig.target.intercept = () => undefined;
    for (const hold of await rig.waitFor('deadLetters', 2)) await rig.verdict(hold, 'replay');
    expect((await undone(5)).slice(3)).toEqual(['ok', 'ok']);
    expect(compensations()).toEqual(REVERSED);
  });

  test('never repeats a compensation in doubt, even of a retrySafe write', async (context) => {
    const { expect } = context;
    const { rig, undo, undone, compensations } = await finishedItem(context);
    rig.target.afterEffect = ({ tool }) => (tool === 'credit_order' ? { status: 500 } : undefined);
    await undo();
    await undo();
    expect(await undone(6)).toEqual(['unknown', 'skipped', 'skipped', 'unknown', 'skipped', 'skipped']);

    const [hold] = await rig.waitFor('deadLetters');
    await rig.verdict(hold, 'replay', { resolution: 'done' });
    await undone(7);
    await undo();
    expect((await undone(10)).slice(6)).toEqual(['ok', 'ok', 'ok', 'ok']);
    expect(compensations()).toEqual(REVERSED);
  });

  test('keeps its order across deployments, and holds a write that has no compensation', async (context) => {
    const split = ({ refund_order, void_order, ...rest }) => [
      { void_order },
      { ...rest, refund_order: { run: refund_order.run } },
    ];
    const { undo, undone, compensations } = await finishedItem(context, split, SHORT_LEASE);
    await undo();
    context.expect(await undone(3)).toEqual(['ok', 'ok', 'error no_compensation']);
    context.expect(compensations()).toEqual(REVERSED.slice(0, 2));
  });
});
