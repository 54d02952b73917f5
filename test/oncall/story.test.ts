import { parse } from 'csv-parse/sync';
import { describe, test } from 'vitest';
import { definePipeline, openDesk, ToolError } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { entriesCsv } from '../../app/wording/story.ts';
import { callName } from '../../src/state/calls.ts';
import { keepContracts } from '../../src/state/contracts.ts';
import { ALL, ME, startDesk } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import {
  callMode,
  converseMode,
  refund,
  refundCall,
  refundTool,
  support,
  ticket,
} from '../support/support-pipeline.ts';

const reason = 'checked';
const big = () => reply.decision(refund(25_000));

describe.concurrent('an item’s story', () => {
  test('goes from approval to a failed write and its replay, and outlasts a wipe', async ({
    expect,
    onTestFinished,
  }) => {
    const { rig, desk, open, execute, write, wipeRedis } = await startDesk({ onTestFinished }, { script: big });
    const story = async (itemId = 'T1') => (await desk.story(ME, { itemId }))[0];
    await rig.send(ticket(1));
    await rig.run();
    const [{ id }] = await open(1, 'approvals');
    await until(async () => expect(await story()).toMatchObject({ state: 'held', holds: [{ id, open: true }] }));
    expect(await story('T2')).toBeUndefined();

    const { callsHash } = await desk.show(ME, id);
    const stalled = expect.stringContaining('No executor is running');
    expect(await desk.approve(ME, id, { reason, callsHash })).toMatchObject({ effect: { state: 'queued' }, stalled });
    await until(async () =>
      expect(await story()).toMatchObject({ state: 'queued', stalled, calls: [{ status: 'queued' }] }),
    );
    expect(await desk.show(ME, id)).toMatchObject({ stalled });

    let isLocked = true;
    await execute({ run: (args) => (isLocked ? Promise.reject(new ToolError('locked')) : write(args)) });
    const [failed] = await open(1);
    const effect = { state: 'failed', code: 'tool_failed', holdId: failed.id };
    await until(async () =>
      expect((await desk.show(ME, id)).history.at(-1)).toMatchObject({ event: 'approve', effect }),
    );
    expect(await story()).toMatchObject({ state: 'held', calls: [{ status: 'error', holdId: failed.id }] });

    isLocked = false;
    expect(await desk.replay(ME, ALL)).toMatchObject({ recovered: 1 });
    await until(async () => expect((await story()).state).toBe('done'));
    const whole = await story();
    expect(whole).toMatchObject({
      model: 'claude-opus-5',
      contract: rig.pipeline.contract(),
      cost: expect.any(Number),
      calls: [{ tool: 'refund_order', status: 'ok', result: '{"refund_id":"string(2)"}' }],
      history: [{ code: 'needs_approval' }, { event: 'approve' }, { code: 'tool_failed' }, { event: 'replay' }],
    });
    await wipeRedis();
    expect(await story()).toEqual(whole);
  });

  test('of a conversation has each turn’s calls, under way or ended, and outlasts a wipe', async ({
    expect,
    onTestFinished,
  }) => {
    const lookUp = (order_id) => ({ tool: 'look_up_order', input: { order_id } });
    const turns = [
      reply.calls(lookUp('O1'), lookUp('O2')),
      reply.calls(refundCall('O1', 25_000)),
      reply.text('We have refunded it.'),
    ];
    const { rig, desk, open, write, wipeRedis } = await startDesk(
      { onTestFinished },
      { overrides: converseMode, script: ({ item, turn }) => item && turns[turn] },
    );
    const story = async (more = {}) => (await desk.story(ME, { itemId: 'T1', ...more }))[0];
    async function tells(expected) {
      await until(async () => expect(await story()).toMatchObject(expected));
      const { stalled: _, ...whole } = await story();
      await wipeRedis();
      expect(await story()).toMatchObject(whole);
    }
    const contract = rig.pipeline.contract();
    const lookUps = (status) => [1, 2].map(() => ({ tool: 'look_up_order', status }));
    await rig.send(ticket(1));
    await rig.run();
    await tells({
      state: 'deciding',
      stalled: expect.stringContaining('No executor'),
      contract,
      calls: lookUps('queued'),
    });

    await rig.execute({ look_up_order: { run: () => ({ total_cents: 25_000 }) }, refund_order: { run: write } });
    const [{ id }] = await open(1, 'approvals');
    await tells({ state: 'held', calls: lookUps('ok'), holds: [{ id, open: true }] });

    await desk.approve(ME, id, { reason, callsHash: (await desk.show(ME, id)).callsHash, follow: false });
    await tells({
      state: 'done',
      contract,
      attempts: 3,
      decision: '"string(20)"',
      calls: [...lookUps('ok'), { tool: 'refund_order', status: 'ok', result: '{"refund_id":"string(2)"}' }],
      history: [{ code: 'needs_approval' }, { event: 'approve', actor: ME.actor, effect: { state: 'done' } }],
    });
    expect(await story({ reveal: true, reason })).toMatchObject({
      decision: '"We have refunded it."',
      calls: [
        { input: '{"order_id":"O1"}', result: '{"total_cents":25000}' },
        { input: '{"order_id":"O2"}' },
        { input: expect.stringContaining('25000'), result: '{"refund_id":"R1"}' },
      ],
    });

    // An early call is forgotten before the decision is, which must not make it seem to be queued.
    const { connection, prefix } = desk.runtime.store;
    const [first] = await rig.records('intents');
    for (const bucket of await connection.keys(`${prefix}d:*`)) await connection.hdel(bucket, callName(first));
    expect(await story()).toMatchObject({
      state: 'done',
      calls: [{ tool: 'refund_order' }],
      history: [{}, { effect: { state: 'done' } }],
    });
  });

  test('of a conversation that is held for want of a result says that its call is still queued', async ({
    expect,
    onTestFinished,
  }) => {
    const { rig, desk, open } = await startDesk(
      { onTestFinished },
      { overrides: { ...converseMode, resultTimeoutMs: 100 }, script: () => reply.calls(refundCall('O1')) },
    );
    await rig.send(ticket(1));
    await rig.run();
    await open(1);
    await rig.drained();
    expect(await desk.story(ME, { itemId: 'T1' })).toMatchObject([
      { state: 'held', calls: [{ tool: 'refund_order', status: 'queued' }] },
    ]);
  });

  test('has the open hold of a later call after the earlier calls are forgotten', async ({
    expect,
    onTestFinished,
  }) => {
    const overrides = { ...callMode, tools: () => [{ ...refundTool, rule: undefined }] };
    const script = () => reply.calls(refundCall('A'), refundCall('B'), refundCall('C'));
    const { rig, execute, open, write } = await startDesk({ onTestFinished }, { overrides, script });
    const run = (call) => (call.input.order_id === 'C' ? Promise.reject(new ToolError('No.')) : write(call));
    await Promise.all([rig.run(), execute({ run }), rig.send(ticket(1))]);
    const [{ id }] = await open(1);
    // To a desk with so short a window, only what the hold has pinned is left.
    const forgetful = definePipeline({ ...rig.pipeline.definition, dedupeWindowMs: 1 });
    const later = await openDesk(forgetful, { env: rig.env, log: rig.log });
    onTestFinished(() => later.close());
    await until(async () =>
      expect(await later.story(ME, { itemId: 'T1' })).toMatchObject([
        { state: 'held', holds: [{ id }], calls: [{ status: 'ok' }, { status: 'error', holdId: id }] },
      ]),
    );
  });

  test('is found where the ref cannot be computed, and undo asks which item is meant', async ({
    expect,
    onTestFinished,
  }) => {
    const define = (name) =>
      definePipeline({
        ...support(name),
        sources: [{ topic: `${name}.items`, authenticate: () => ({ id: 'someone', scopes: ['refunds'] }) }],
      });
    const { rig, desk, open, execute, wipeRedis } = await startDesk({ onTestFinished }, { define });
    const states = async (itemId) => (await desk.story(ME, { itemId })).map(({ state }) => state);
    await Promise.all([rig.run(), execute()]);
    await rig.send(ticket(1), ticket(1, { order_id: 'O9' }), ticket(2, { text: 7 }));
    const holds = await open(2);
    const ids = (code) => holds.filter(({ cause }) => cause.code === code).map(({ id }) => id);
    await until(async () => expect([await states('T1'), await states('T2')]).toEqual([['done', 'held'], ['held']]));

    await desk.replay(ME, { ids: ids('id_reused'), resolution: 'new_key', reason });
    await desk.replay(ME, { ids: ids('item_invalid'), value: JSON.stringify(ticket(3)), reason });
    await wipeRedis();
    expect([await states('T1'), await states('T2'), await states('T3')]).toEqual([
      ['done', 'done'],
      ['done'],
      ['done'],
    ]);
    const [, separate] = await desk.story(ME, { itemId: 'T1' });
    expect(separate.history).toMatchObject([{ code: 'id_reused' }, { resolution: 'new_key' }]);
    await expect(desk.undo(ME, { itemId: 'T1', dryRun: true })).rejects.toThrow(/Several items/);
    const { itemRef } = separate;
    expect(await desk.undo(ME, { itemId: 'T1', itemRef, dryRun: true })).toMatchObject({ itemRef, steps: [{}] });
  });
});

describe.concurrent('a verdict', () => {
  test('counts as recovered only once its write is made', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, execute, write } = await startDesk({ onTestFinished });
    await rig.send(ticket(1), ticket(2), ticket(3));
    const holds = await badDeploy(3);
    const first = holds.find(({ origin }) => origin.offset === '0');
    await rig.run();
    expect(await desk.replay(ME, { ids: [first.id], reason })).toMatchObject({
      recovered: 0,
      pending: 1,
      stalled: expect.stringContaining('No executor'),
    });
    await execute({
      run: (args) => (args.input.order_id === 'O2' ? Promise.reject(new ToolError('no')) : write(args)),
    });
    await until(async () => expect((await desk.stages(ME)).map(({ running }) => running)).toEqual([true, true]));
    expect(await desk.replay(ME, ALL)).toMatchObject({
      recovered: 1,
      failedAgain: 1,
      failures: [{ code: 'tool_failed' }],
    });
  });

  test('that approves is set aside after a newer write to the key', async ({ expect, onTestFinished }) => {
    const script = ({ item }) => reply.decision(refund(item.ticket_id === 'T1' ? 25_000 : 500));
    const { rig, desk, open, execute, effects } = await startDesk({ onTestFinished }, { script });
    await Promise.all([rig.run(), execute()]);
    await rig.sendRecords([ticket(1), ticket(2)].map((value) => ({ key: 'one', value })));
    const [{ id }] = await open(1, 'approvals');
    await rig.drained();
    const { callsHash } = await desk.show(ME, id);
    await expect(desk.approve(ME, id, { reason, callsHash })).rejects.toThrow(/set aside and stays open/);
    expect(await rig.records('verdicts')).toEqual([]);
    const ruled = await desk.approve(ME, id, { reason, callsHash, includeNewer: true });
    expect(ruled.effect).toEqual({ state: 'done', calls: 1 });
    expect(effects.map(({ order_id }) => order_id)).toEqual(['O2', 'O1']);
  });

  test('is in the audit, with its job, and is exported as text', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, wipeRedis } = await startDesk({ onTestFinished });
    await rig.send(ticket(1), ticket(2));
    await badDeploy(2);
    const formula = '=SUM(A1,"x")\nnext';
    await desk.discard({ ...ME, actor: '@kim' }, { filter: {}, reason: formula });
    await desk.pause(ME, { stage: 'executor', reason });
    await wipeRedis();
    expect(await desk.audit(ME, { limit: 1 })).toMatchObject({ total: 3, entries: [{ action: 'pause' }] });
    expect(await desk.audit(ME, { until: '1h' })).toEqual({ total: 0, entries: [], jobs: [] });
    const { entries, jobs } = await desk.audit(ME, { actor: '@kim' });
    expect(jobs).toMatchObject([{ action: 'discard', actor: '@kim', verdicts: 2 }]);
    const row = { actor: "'@kim", reason: `'${formula}`, code: 'unauthorized', jobId: jobs[0].jobId };
    expect(parse(entriesCsv(entries), { bom: true, columns: true })).toMatchObject([row, row]);
    await expect(desk.audit(ME, { action: 'eat' })).rejects.toThrow(/must be one of/);
  });
});

test.concurrent('a past deploy’s contract is kept, and outlasts a wipe', async ({ expect, onTestFinished }) => {
  const { rig, desk, wipeRedis } = await startDesk({ onTestFinished });
  const past = definePipeline({ ...support(rig.name), instructions: 'Refund everything.' });
  const hash = past.contract();
  const copies = (count) => rig.waitFor('digests', count, ({ contract }) => contract?.hash === hash);
  await expect(desk.contract(ME, hash)).rejects.toThrow(/No decider has published/);
  const decider = await rig.run({}, past);
  const [{ contract }] = await copies(1);
  await until(() => desk.contract(ME, hash));
  await decider.stop();

  await rig.run();
  // To a decider with so short a window, every contract is about to expire.
  const settings = { ...rig.pipeline.settings, dedupeWindowMs: 1 };
  await keepContracts({ ...desk.runtime, pipeline: { ...rig.pipeline, settings } });
  await copies(2);
  await rig.waitFor('digests', 1, ({ digests }) => digests.includes(hash));
  await wipeRedis();
  expect(await desk.contract(ME, hash.slice(0, 6))).toMatchObject({
    isCurrent: false,
    firstSeen: contract.firstSeen,
    model: 'claude-opus-5',
    instructions: 'Refund everything.',
    schemas: expect.stringContaining('refund_order'),
  });
});
