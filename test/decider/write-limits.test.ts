import { describe, expect, test } from 'vitest';
import { definePipeline, ToolError } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply, tryPipeline } from '../../app/testing.ts';
import { callName } from '../../src/state/calls.ts';
import { update } from '../../src/state/facts.ts';
import { project } from '../../src/state/project.ts';
import {
  isChecked,
  renewalDueAt,
  reservationOf,
  reservedUpdate,
  resultCharges,
  runWithinLimits,
} from '../../src/state/limits.ts';
import { ALL, ME, range, startDesk } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { callMode, refund, refundCall, refundTool, support, ticket } from '../support/support-pipeline.ts';

const HOUR = 3_600_000;
const cents = ({ input }) => input.cents;
const perCustomer = { name: 'customer', per: ({ item }) => item.text, amount: cents, max: 2000, windowMs: HOUR };
const hourly = { name: 'hourly', amount: cents, max: 2000, windowMs: HOUR };
const limited = (...limits) => ({ tools: () => [{ ...refundTool, limits }] });

async function start(context, limits, { overrides, ...options } = {}) {
  const script = () => reply.decision(refund(1500));
  const set = await startDesk(context, { script, ...options, overrides: { ...limited(...limits), ...overrides } });
  const { rig, desk } = set;
  return {
    ...set,
    used: async () => (await readStatus(desk.runtime)).limits[0].used,
    /** Sends a ticket, and says whether it was decided or held. */
    async send(id, rest) {
      const before = (await rig.records('approvals')).length;
      await rig.send(ticket(id, rest));
      await rig.drained();
      return (await rig.records('approvals')).length > before ? 'held' : 'decided';
    },
  };
}

describe.concurrent('a limit', () => {
  test('counts queued writes, tells the approver, and lets an approved one through', async (context) => {
    const { expect } = context;
    const { rig, desk, send, open, execute, effects } = await start(context, [perCustomer]);
    await rig.run();
    expect([
      await send(1, { text: 'hush' }),
      await send(2, { text: 'other' }),
      await send(3, { text: 'hush' }),
    ]).toEqual(['decided', 'decided', 'held']);
    const [{ id, cause }] = await open(1, 'approvals');
    expect(cause).toMatchObject({ code: 'limit_exceeded', tool: 'refund_order', issue: 'customer' });
    const { reasons, callsHash } = await desk.proposal(ME, id);
    expect(reasons[0].reason).toBe(
      'The limit “customer” is 2,000, and 1,500 is in use. This call adds 1,500, which is 1,000 too much.',
    );
    await desk.approve(ME, id, { reason: 'checked', callsHash, follow: false });
    await execute();
    await until(() => expect(effects).toHaveLength(3));
    expect(JSON.stringify([await rig.everything(), await rig.redisDump()])).not.toContain('hush');
    expect(rig.asked).toHaveLength(3);
  });

  test('is kept by several deciders at once, and is used to the full', async (context) => {
    const limits = [
      { ...perCustomer, max: 500 },
      { name: 'count', max: 47, windowMs: HOUR },
    ];
    const { rig, open, execute, effects, executed } = await start(context, limits, {
      partitions: 4,
      script: () => reply.decision(refund(100)),
    });
    await Promise.all([rig.run(), rig.run(), execute()]);
    await rig.sendRecords(range(200).map((id) => ({ key: `K${id}`, value: ticket(id, { text: `C${id % 10}` }) })));
    await open(200 - 47, 'approvals');
    await rig.drained();
    await executed();
    const ofCustomer = (customer) => effects.filter(({ order_id }) => order_id.endsWith(String(customer))).length;
    context.expect(effects).toHaveLength(47);
    context.expect(Math.max(...range(10).map(ofCustomer))).toBeLessThanOrEqual(5);
  });

  test('reserves a turn’s calls together or not at all', async (context) => {
    const tools = () => [{ ...refundTool, rule: undefined, limits: [hourly] }];
    const script = () => reply.calls(refundCall('A', 1500), refundCall('B', 1500));
    const { rig, send, used } = await start(context, [], { script, overrides: { ...callMode, tools } });
    await rig.run();
    context.expect([await send(1), await used(), await rig.records('intents')]).toEqual(['held', 0, []]);
  });

  test('is the same after a wipe, whether its writes are queued or made', async (context) => {
    const { rig, send, used, execute, executed, wipeRedis } = await start(context, [hourly]);
    await rig.run();
    await send(1);
    await wipeRedis();
    context.expect([await send(2), await used()]).toEqual(['held', 1500]);
    await execute();
    await executed();
    await rig.waitFor('digests');
    await wipeRedis();
    context.expect([await send(3), await used()]).toEqual(['held', 1500]);
  });

  test('gets back the share of a write that had no effect, and not of one in doubt', async (context) => {
    const { expect } = context;
    const { rig, desk, send, used, execute, open, effects, write } = await start(context, [hourly]);
    let isBroken = true;
    const run = (call) => {
      if (call.input.order_id === 'O1' && isBroken) throw new ToolError('No.');
      return JSON.parse(write(call).refund_id);
    };
    await Promise.all([rig.run(), execute({ run })]);
    await send(1);
    await open(1);
    await until(async () => expect(await used()).toBe(0));
    expect(await send(2)).toBe('decided');
    await open(2);
    expect([await send(3), await used()]).toEqual(['held', 1500]);

    // The failed write has lost its share, so its replay may not pass the limit either.
    isBroken = false;
    const replayed = await desk.replay(ME, { ...ALL, filter: { code: 'tool_failed' } });
    expect(replayed.failures).toMatchObject([{ code: 'over_limit', issue: 'hourly' }]);
    expect(effects).toHaveLength(1);
  });

  test('gets back the share of a recalled write, whose replay must fit again', async (context) => {
    const { expect } = context;
    const { rig, desk, send, used, execute, executed, open, effects, wipeRedis } = await start(context, [hourly]);
    await desk.pause(ME, { stage: 'executor', reason: 'wrong refunds' });
    await Promise.all([rig.run(), execute()]);
    expect([await send(1), await used()]).toEqual(['decided', 1500]);
    await desk.recall(ME, { all: true, reason: 'wrong refunds' });
    await open(1);
    await until(async () => expect(await used()).toBe(0));
    await wipeRedis();
    expect([await send(2), await used()]).toEqual(['decided', 1500]);

    await desk.resume(ME, { reason: 'mended' });
    await executed();
    await until(async () => expect((await desk.stages(ME))[1].running).toBe(true));
    expect((await desk.replay(ME, ALL)).failures).toMatchObject([{ code: 'over_limit', issue: 'hourly' }]);
    expect([effects, await used()]).toEqual([[{ order_id: 'O2', cents: 1500 }], 1500]);
  });

  test('shows its use in status and in the metrics, unless it has a per', async (context) => {
    const { expect } = context;
    const { rig, desk, send } = await start(context, [hourly, perCustomer]);
    const { url } = await rig.run({ INTENTGATE_METRICS_PORT: '0' });
    await send(1);
    expect((await readStatus(desk.runtime)).limits).toEqual([
      { name: 'hourly', used: 1500, max: 2000, windowMs: HOUR },
    ]);
    await until(async () =>
      expect((await (await fetch(`${url}/metrics`)).text()).match(/^intentgate_limit_.*/gm)).toEqual([
        expect.stringMatching(/limit_used\{.*limit="hourly".*\} 1500$/),
        expect.stringMatching(/limit_max\{.*limit="hourly".*\} 2000$/),
      ]),
    );
  });

  test('gets back the share of a write that its idempotency key had already made', async (context) => {
    const { rig, send, used, execute, executed } = await start(context, [{ ...hourly, max: 3000 }]);
    await Promise.all([rig.run(), execute()]);
    await send(1);
    await send(2, { order_id: 'O1' });
    await executed();
    context.expect(await used()).toBe(1500);
  });

  test('counts a write until a window after it is made, and then keeps nothing', async (context) => {
    const { expect } = context;
    const { rig, send, used, execute, executed } = await start(context, [{ ...hourly, windowMs: 1000 }]);
    await rig.run();
    await send(1);
    const decidedAt = Date.now();
    await until(() => expect(Date.now() - decidedAt).toBeGreaterThan(1100));
    expect(await send(2)).toBe('held');
    await execute();
    await executed();
    await until(async () => expect(await used()).toBe(0));
    expect(await rig.redisDump()).not.toContain(':limit:');
    expect(await send(3)).toBe('decided');
  });

  test('gets back the share of a write that fails again in one step, whatever is projected twice', async (context) => {
    const { expect } = context;
    const { rig, desk, send, used } = await start(context, [hourly]);
    const { runtime } = desk;
    await rig.run();
    await send(1);
    const [intent] = await rig.records('intents');
    async function usedAfter(status, seconds) {
      const result = { ...intent, status, step: 0, time: new Date(Date.parse(intent.time) + seconds * 1000).toJSON() };
      const charges = resultCharges(result, Date.now(), runtime.pipeline);
      await runtime.digests.merge(update(callName(intent), Date.now(), {}, charges));
      return used();
    }

    for (const failure of [1, 2]) {
      expect(await usedAfter('error', failure)).toBe(0);
      await runWithinLimits(runtime, intent, 0);
      expect([await usedAfter('started', failure), await usedAfter('error', failure)]).toEqual([1500, 1500]);
    }
    expect([await usedAfter('error', 1), await usedAfter('error', 3)]).toEqual([1500, 0]);
    expect([await usedAfter('unknown', 4), await usedAfter('error', 5)]).toEqual([1500, 1500]);
  });

  test('is checked whatever a rebuild has made of a charge', async (context) => {
    const { expect } = context;
    const { rig, desk, send, used } = await start(context, [hourly]);
    const { runtime } = desk;
    await rig.run();
    await send(1);
    const [first] = await rig.records('intents');
    const second = { ...first, index: 1 };
    const merge = (intent, status, time = Date.now()) =>
      runtime.digests.merge(
        update(callName(intent), time, {}, resultCharges({ ...intent, status, step: 0 }, time, runtime.pipeline)),
      );

    // The write failed, and starts again in the same step.
    await merge(first, 'failed');
    expect([await runWithinLimits(runtime, first, 0), await used()]).toEqual([undefined, 1500]);

    // Another's start is projected, though it does not fit.
    await merge(second, 'started');
    expect(await runWithinLimits(runtime, second, 0)).toBe('hourly');

    // A start whose charge has lapsed counts anew.
    const third = { ...first, index: 2 };
    await merge(third, 'started', Date.now() - 2 * (runtime.pipeline.settings.intentTtlMs + HOUR));
    expect(await used()).toBe(3000);
    await merge(third, 'started');
    expect(await used()).toBe(4500);
  });

  test('spares the executor its check only for a share that was found to fit since Redis last lost data', async (context) => {
    const { expect } = context;
    const { rig, desk, send, wipeRedis } = await start(context, [hourly]);
    const { digests, store, items } = desk.runtime;
    await rig.run();
    await send(1);
    const [intent] = await rig.records('intents');
    async function isSpared(each) {
      const facts = Object.entries((await digests.read(callName(each))) ?? {});
      return isChecked(each, facts.map(([name, value]) => ` ${name}=${value}`).join(''), store.epoch);
    }
    const later = (each) => ({ ...each, expiresAt: new Date(Date.parse(each.expiresAt) + 24 * HOUR).toJSON() });
    expect(await isSpared(intent)).toBe(true);
    expect(await isSpared({ ...intent, charges: [{ ...intent.charges[0], amount: 1900 }] })).toBe(false);

    // A second answer's intent neither takes the mark nor ends it.
    await digests.merge(reservedUpdate(later(intent), Date.now()));
    expect([await isSpared(intent), await isSpared(later(intent))]).toEqual([true, false]);

    // A reservation that was made without a check is not checked when it is made again.
    const unchecked = { ...intent, index: 1 };
    for (const [step, mustFit] of [false, true].entries()) {
      const reservation = reservationOf([unchecked], mustFit, store.epoch);
      await items.journal(`${step}`.repeat(32), 'decider').commit(0, {}, context.signal, undefined, reservation);
    }
    expect(await isSpared(unchecked)).toBe(false);

    await wipeRedis();
    expect(await send(2)).toBe('held');
    expect(await isSpared(intent)).toBe(false);
  });

  test('renews a charge well before its digest or its intent expires', (context) => {
    const intent = { time: new Date(0).toJSON(), expiresAt: new Date(24 * HOUR).toJSON() };
    const dueAt = (dedupeWindowMs) => renewalDueAt(intent, { settings: { dedupeWindowMs } });
    context.expect([dueAt(HOUR), dueAt(100 * HOUR)]).toEqual([HOUR / 2, 12 * HOUR]);
  });

  test('counts an intent that is projected after Redis has lost its reservation', async (context) => {
    const { rig, desk, send, used } = await start(context, [hourly]);
    await rig.run();
    await send(1);
    const [intent] = await rig.records('intents');
    const position = { topic: rig.topics.intents, partition: 0, offset: 0 };
    const published = { signed: { kind: 'intent', record: { ...intent, index: 1 } }, position, time: Date.now() };
    await project(desk.runtime, [{ ...published, chargedIn: 'an earlier epoch' }]);
    context.expect(await used()).toBe(3000);
  });

  test('stops an intent whose reservation was lost with Redis, once its room has gone to another', async (context) => {
    const { rig, send, execute, open, effects, wipeRedis } = await start(context, [hourly]);
    const first = await rig.run();
    await send(1);
    await first.stop();
    // The first intent is taken off its topic, as if it were still on its way.
    const [{ key, value, headers }] = await rig.messages('intents');
    const topics = [rig.topics.intents, rig.topics.digests];
    await rig.kafka.deleteTopics(topics);
    await rig.kafka.createTopics(
      topics.map((name) => ({ name, partitions: 1, config: { 'retention.ms': '-1', 'max.message.bytes': '9000000' } })),
    );
    await wipeRedis();
    await rig.run();
    context.expect(await send(2)).toBe('decided');
    await rig.sendRecords([{ key, value, headers: Object.fromEntries(headers) }], rig.topics.intents);
    await execute();
    context.expect(await open(1)).toMatchObject([{ cause: { code: 'over_limit' } }]);
    await until(() => context.expect(effects).toHaveLength(1));
  });
});

describe('without Kafka', () => {
  const tried = (limit, count = 1) =>
    tryPipeline(
      definePipeline({ ...support('tried'), ...limited(limit) }),
      range(count).map((id) => ticket(id)),
      { script: () => reply.decision(refund(900)) },
    );

  test('try applies limits in memory', async () => {
    const { outcomes } = await tried(hourly, 3);
    expect(outcomes).toMatchObject([
      { outcome: 'accepted', count: 2 },
      { code: 'limit_exceeded', count: 1 },
    ]);
  });

  test.for([-1, NaN, Infinity, '5', undefined])('an amount of %s is the hook’s failure', async (amount) => {
    expect((await tried({ ...hourly, amount: () => amount })).outcomes).toMatchObject([{ code: 'hook_failed' }]);
  });

  test.for([
    ['only a write', [{ ...refundTool, effect: 'read', limits: [hourly] }]],
    ['two limits', [{ ...refundTool, limits: [hourly, hourly] }]],
    ['Raise dedupeWindowMs', [{ ...refundTool, limits: [{ ...hourly, windowMs: 30 * 24 * HOUR }] }]],
    [
      'must agree',
      [
        { ...refundTool, limits: [hourly] },
        { ...refundTool, name: 'other', limits: [{ ...hourly, max: 1 }] },
      ],
    ],
    ['max', [{ ...refundTool, limits: [{ ...hourly, max: -1 }] }]],
  ])('a definition is refused: %s', ([why, tools]) => {
    expect(() => definePipeline({ ...support('refused'), tools: () => tools })).toThrow(why);
  });
});
