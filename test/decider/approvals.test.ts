import { describe, test, vi } from 'vitest';
import { definePipeline, openDesk } from '../../app/index.ts';
import { reply, testKeys } from '../../app/testing.ts';
import { signVerdict } from '../../producers/verdicts.ts';
import { parseKeys } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { ALL, ME, range, REFUSING, startDesk } from '../support/desk-rig.ts';
import { refund, refundCall, support, ticket } from '../support/support-pipeline.ts';

const reason = 'checked the order';

/** Items whose refunds are too large to go out unapproved. */
async function held(onTestFinished, count = 1, options = {}) {
  const kit = await startDesk({ onTestFinished }, { script: () => reply.decision(refund(25_000)), ...options });
  await kit.rig.send(...range(count).map((id) => ticket(id)));
  const decider = await kit.rig.run();
  const holds = await kit.rig.waitFor('approvals', count);
  await kit.rig.drained();
  const approve = ({ id, callsHash }, rest = {}) => kit.desk.approve(ME, id, { reason, callsHash, ...rest });
  return { ...kit, decider, holds, hold: holds[0], approve };
}

describe.concurrent('an approval', () => {
  test('given twice makes one intent, with the approved input and no model call', async ({
    expect,
    onTestFinished,
  }) => {
    const { rig, desk, hold, approve, judged } = await held(onTestFinished);
    const proposal = await desk.proposal({ actor: 'approver', roles: ['approve'] }, hold.id);
    expect(proposal.calls).toEqual([{ tool: 'refund_order', input: '{"order_id":"O0","cents":25000}' }]);
    expect(JSON.stringify(proposal)).not.toContain(ticket(0).text);
    expect(await rig.records('verdicts')).toMatchObject([{ action: 'reveal', actor: 'approver', holdId: hold.id }]);

    rig.simulator.script(() => reply.decision(refund(99_000)));
    await expect(approve(hold, { callsHash: 'f'.repeat(32) })).rejects.toThrow(/for other calls/);
    const both = await Promise.all(range(2).map(() => approve(hold, { callsHash: proposal.callsHash })));
    expect(both.filter(({ won }) => won)).toMatchObject([{ outcome: 'recovered' }]);
    await rig.verdict(hold, 'approve');
    await judged();

    const approval = { holdId: hold.id, actor: 'on-call' };
    expect(await rig.records('intents')).toMatchObject([{ ...refundCall('O0', 25_000), approval }]);
    expect(await rig.records('decisions')).toHaveLength(1);
    expect(rig.asked).toHaveLength(1);
    await expect(desk.proposal(ME, hold.id)).rejects.toMatchObject({ kind: 'conflict' });
  });

  test('does nothing if it is forged, altered or for other calls', async ({ expect, onTestFinished }) => {
    const { rig, desk, hold, approve, judged, open } = await held(onTestFinished);
    const ruling = { action: 'approve', actor: 'nobody', reason, callsHash: hold.callsHash };
    const signedWith = (keys, changes = {}) =>
      signVerdict({ pipeline: rig.pipeline, keys }, hold, { ...ruling, ...changes }).message;
    const genuine = signedWith(desk.runtime.keys);
    const rejection = signedWith(desk.runtime.keys, { action: 'reject' });
    const byDecider = { ...genuine.headers, 'intentgate-signature': desk.runtime.keys.sign('decider', genuine) };
    const forgeries = [
      { ...genuine, headers: {} },
      { ...genuine, headers: byDecider },
      { ...rejection, value: rejection.value.toString().replace('reject', 'approve') },
      signedWith(new Keyring(parseKeys(testKeys()))),
      signedWith(desk.runtime.keys, { callsHash: 'f'.repeat(32) }),
      signedWith(desk.runtime.keys, { action: 'replay' }),
    ];
    await rig.sendRecords(forgeries, rig.topics.verdicts);
    await judged();
    await open(1, 'approvals');
    expect(await rig.records('intents')).toEqual([]);
    expect(await approve(hold)).toMatchObject({ won: true, outcome: 'recovered' });
  });

  test('races rejection and expiry, and the first on the topic wins', async ({ expect, onTestFinished }) => {
    const { rig, desk, holds, judged, open, wipeRedis } = await held(onTestFinished, 18);
    const second = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
    onTestFinished(() => second.close());
    const racers = {
      approve: ({ id, callsHash }) => desk.approve(ME, id, { reason, callsHash }),
      reject: ({ id }) => second.reject(ME, id, reason),
      expire: (hold) => rig.verdict(hold, 'expire'),
    };
    // Half are a free race. In the rest, all three verdicts arrive together, and each has its turns in front.
    const ruled = await Promise.all(holds.slice(9).flatMap((hold) => Object.values(racers).map((race) => race(hold))));
    const together = holds.slice(0, 9).flatMap((hold, index) =>
      range(3).map((place) => {
        const action = Object.keys(racers)[(index + place) % 3];
        return signVerdict(desk.runtime, hold, { action, actor: 'on-call', reason, callsHash: hold.callsHash }).message;
      }),
    );
    await rig.sendRecords(together, rig.topics.verdicts);
    await judged();

    const { verdicts, intents, deadLetters } = await rig.everything();
    const first = new Map(verdicts.toReversed().map(({ holdId, action }) => [holdId, action]));
    const wonBy = (action) => holds.flatMap(({ id }) => (first.get(id) === action ? [id] : [])).sort();
    expect(intents.map(({ approval }) => approval.holdId).sort()).toEqual(wonBy('approve'));
    expect(deadLetters.map(({ resolves }) => resolves).sort()).toEqual(wonBy('expire'));
    for (const { holdId, verdict } of ruled.filter(Boolean)) expect(verdict.action).toBe(first.get(holdId));
    await wipeRedis();
    await open(0, 'approvals');
    for (const { id } of holds) expect((await desk.show(ME, id)).history[1].event).toBe(first.get(id));
  });

  test('expires into a dead letter, whose replay asks a person again', async ({ expect, onTestFinished }) => {
    const { rig, desk, hold, decider, approve, open } = await held(onTestFinished, 1, {
      overrides: { approvalTtlMs: 300 },
    });
    expect(await open(1)).toMatchObject([{ cause: { code: 'approval_expired' } }]);
    expect(await approve(hold)).toMatchObject({ won: false, verdict: { action: 'expire' } });
    await decider.stop();

    await rig.run({}, definePipeline(support(rig.name)));
    expect(await desk.replay(ME, ALL)).toMatchObject({ awaitingApproval: 1, failedAgain: 0 });
    const [{ id }] = await open(1, 'approvals');
    expect(await approve(await desk.show(ME, id))).toMatchObject({ outcome: 'recovered' });
    expect(rig.asked).toHaveLength(1);
  });

  test('does not stand in for the policy', async ({ expect, onTestFinished }) => {
    const { rig, hold, decider, approve } = await held(onTestFinished);
    await decider.stop();
    await rig.run({}, definePipeline({ ...support(rig.name), ...REFUSING }));
    expect(await approve(hold)).toMatchObject({
      won: true,
      outcome: 'held',
      next: { cause: { code: 'unauthorized' } },
    });
    expect(await rig.records('intents')).toEqual([]);
  });
});

test.concurrent('a review is closed with a person’s decision, through the gate', async ({ expect, onTestFinished }) => {
  const script = () => reply.decision(refund(0, { action: 'review' }));
  const { rig, desk, holds, approve } = await held(onTestFinished, 2, { script });
  const [small, large] = holds;
  expect((await desk.show(ME, small.id)).remedies).toEqual(['decide', 'reject']);
  expect(JSON.parse((await desk.proposal(ME, small.id)).decisionSchema).required).toContain('cents');
  await expect(approve(small)).rejects.toThrow(/closed with a decision/);
  await expect(approve(small, { decision: '{"action":"refund"}' })).rejects.toThrow(/cents/);

  const decide = (hold, cents) => approve(hold, { decision: JSON.stringify(refund(cents)) });
  expect(await decide(small, 700)).toMatchObject({ outcome: 'recovered' });
  await expect(decide(large, 5_000_000)).rejects.toThrow(/policy does not allow/);
  expect((await desk.show(ME, large.id)).open).toBe(true);
  expect(await rig.records('intents')).toMatchObject([{ input: { cents: 700 } }]);
  expect(await rig.records('decisions')).toMatchObject([{ decision: refund(700), approval: { actor: 'on-call' } }]);
  expect(rig.asked).toHaveLength(2);
});

test('a late approval releases nothing, even if no worker has expired it', async ({ expect, onTestFinished }) => {
  const { rig, desk, hold, decider, approve, open } = await held(onTestFinished);
  await decider.stop();
  vi.setSystemTime(Date.parse(hold.expiresAt) + 1);
  const late = signVerdict(desk.runtime, hold, {
    action: 'approve',
    actor: 'on-call',
    reason,
    callsHash: hold.callsHash,
  });
  await expect(approve(hold).finally(() => vi.useRealTimers())).rejects.toThrow(/expired at/);

  await rig.sendRecords([late.message], rig.topics.verdicts);
  await rig.run();
  expect(await open(1)).toMatchObject([{ cause: { code: 'approval_expired' } }]);
  expect(await rig.records('intents')).toEqual([]);
});
