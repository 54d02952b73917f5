import { describe, test, vi } from 'vitest';
import { openDesk } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { readRecalls } from '../../src/state/recalls.ts';
import { call, SHORT_LEASE, startShop, WORKER } from '../fixtures/executor/rig.ts';
import { ME } from '../support/desk-rig.ts';
import { command, until } from '../support/rig.ts';
import { ticket } from '../support/support-pipeline.ts';

/** How many intents are queued when an executor is killed. */
const COUNT = Number(process.env.RECALL_INTENTS ?? 300);
const reason = 'wrong refunds';

async function startRecallDesk(context, options = {}) {
  const rig = await startShop(context, options);
  const desk = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
  context.onTestFinished(() => desk.close());
  const refund = (id, more = {}) => rig.intents(id, [call('refund_order', id)], more);
  const written = () => rig.target.effects.map(({ itemId }) => String(itemId)).toSorted();
  const running = () => until(async () => context.expect((await desk.stages(ME))[1].running).toBe(true));
  return { rig, desk, refund, written, running };
}

describe.concurrent('recall', () => {
  test('empties a pause of one contract’s intents, and a replay runs', async (context) => {
    const { expect } = context;
    const { rig, desk, refund, written, running } = await startRecallDesk(context);
    const cli = (name, ...args) => command([name, WORKER, ...args], { env: rig.env });
    await desk.pause(ME, { stage: 'executor', reason });
    await rig.execute(rig.handlers);
    const twoCalls = rig.intents('B2', [call('refund_order', 'B2'), call('void_order', 'B2')], { contract: 'bad' });
    await rig.publish(refund('G1', { key: 'K', contract: 'good' }), refund('B1', { key: 'K', contract: 'bad' }));
    await rig.publish(twoCalls, twoCalls);
    await running();

    await expect(desk.recall(ME, { reason })).rejects.toThrow('Say what to recall');
    await expect(desk.recall(ME, { reason, tool: '' })).rejects.toThrow('The tool is empty');
    await expect(desk.recall({ ...ME, roles: ['view'] }, { reason, all: true })).rejects.toThrow('replay role');
    expect(await desk.recall(ME, { dryRun: true })).toMatchObject({ total: 4, pending: 4 });
    expect((await desk.queued(ME, { tool: 'refund_order' })).groups).toMatchObject([
      { contract: 'bad', count: 2 },
      { contract: 'good', count: 1 },
    ]);
    expect(await desk.queued(ME, { until: '1h' })).toMatchObject({ total: 0 });
    expect(await rig.records('verdicts')).toHaveLength(1);

    const recalled = await cli('recall', '--contract', 'bad', '--reason', reason);
    expect(recalled).toMatchObject({ code: 0, stdout: expect.stringContaining('Of 3 queued intents: 3 recalled.') });
    expect(written()).toEqual([]);
    await rig.publish(refund('later', { contract: 'bad' }));
    const resumed = await cli('resume', '--reason', 'mended');
    expect(resumed.stdout).toMatch(/^2 intents are queued\.\n[^]*good +refund_order +1 [^]*executor: not paused/);
    await rig.executed();
    expect(written()).toEqual(['G1', 'later']);

    const filter = { code: 'recalled', contract: 'bad' };
    expect(await desk.replay(ME, { filter, reason, includeNewer: true })).toMatchObject({ total: 3, recovered: 3 });
    expect(written()).toEqual(['B1', 'B2', 'B2', 'G1', 'later']);
  });

  test('stands with no executor running, and outlasts a wipe of Redis', async (context) => {
    const { expect } = context;
    const { rig, desk, refund, written } = await startRecallDesk(context);
    await rig.publish(refund('A'), rig.intents('B', [call('void_order', 'B')]));
    const report = await desk.recall(ME, { tool: 'refund_order', reason });
    expect(report).toMatchObject({
      total: 1,
      recalled: 0,
      pending: 1,
      stalled: expect.stringContaining('No executor'),
    });
    await rig.wipeRedis();
    await rig.execute(rig.handlers);
    expect(await rig.endings(2)).toEqual({ A: ['error recalled'], B: ['ok'] });
    expect(written()).toEqual(['B']);
  });

  test('is kept until its intents have expired, and not after, even through a wipe', async (context) => {
    const { expect } = context;
    const intentTtlMs = 60_000;
    const clockSkewMs = 600_000;
    const { rig, desk, refund, written } = await startRecallDesk(context, { overrides: { intentTtlMs } });
    const { connection, prefix } = desk.runtime.store;
    const kept = async () => (await readRecalls(desk.runtime)).map(({ tool }) => tool);

    // The recall is of a time so long ago that it has three seconds left.
    const at = Date.now() + 3000 - intentTtlMs - clockSkewMs;
    await desk.recall(ME, { tool: 'refund_order', until: new Date(at).toISOString(), reason });
    await until(async () => expect(await connection.exists(`${prefix}recalls`)).toBe(0));
    expect(Date.now()).toBeGreaterThanOrEqual(at + intentTtlMs + clockSkewMs);

    // An earlier deploy gave this intent longer to live than the pipeline does now.
    await rig.publish(rig.intents('long', [call('void_order', 'long')], { at, ttlMs: 3_600_000 }));
    await desk.recall(ME, { tool: 'void_order', reason });
    await rig.wipeRedis();
    await desk.runtime.store.rebuild();
    expect(await kept()).toEqual(['void_order']);
    expect(await connection.zrange(`${prefix}recalls`, 0, -1, 'WITHSCORES')).toEqual([
      expect.stringContaining('void_order'),
      String(at + 3_600_000 + clockSkewMs),
    ]);

    await rig.publish(refund('late', { at, ttlMs: intentTtlMs }));
    await rig.execute(rig.handlers);
    expect(await rig.endings(2)).toEqual({ long: ['error recalled'], late: [expect.stringContaining('expired')] });
    expect(written()).toEqual([]);
  });

  test('is on the record, and does nothing unless it is signed as it stands', async (context) => {
    const { expect } = context;
    const { rig, desk, refund, written } = await startRecallDesk(context);
    await rig.publish(refund('A'));
    await desk.recall(ME, { tool: 'void_order', reason });
    const [{ key, value, headers }] = await rig.messages('verdicts');
    const altered = value.toString().replace('void_order', 'refund_order');
    await rig.sendRecords([{ key, value: altered, headers: Object.fromEntries(headers) }], rig.topics.verdicts);
    await rig.wipeRedis();
    await rig.execute(rig.handlers);
    expect([await rig.endings(1), written()]).toEqual([{ A: ['ok'] }, ['A']]);
    expect((await desk.audit(ME, { action: 'recall' })).entries).toMatchObject([
      { actor: ME.actor, reason, subject: expect.stringContaining('void_order') },
    ]);
  });

  test('reaches intents behind a tool that is down, but not a write that may have happened', async (context) => {
    const { expect } = context;
    const { rig, desk, refund, written, running } = await startRecallDesk(context);
    rig.target.intercept = () => ({ status: 503 });
    // A `retrySafe` write is tried again after its connection breaks, and is in doubt meanwhile.
    const breaks = vi
      .fn<() => Promise<never>>()
      .mockRejectedValue(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));
    await rig.execute({ ...rig.handlers, credit_order: { retrySafe: true, run: breaks } });
    const behind = Array.from({ length: 40 }, (_, number) => refund(`T${number}`, { key: `K${number % 30}` }));
    await rig.publish(behind, rig.intents('doubt', [call('credit_order', 'C')]));
    await until(() => expect(breaks).toHaveBeenCalled());
    await running();
    const report = await desk.recall(ME, { all: true, reason });
    expect(report).toMatchObject({ total: 41, recalled: 40, inDoubt: 1 });
    expect(report.intents.find(({ itemId }) => itemId === 'doubt')).toMatchObject({ code: 'unknown' });
    await rig.executed();
    expect(written()).toEqual([]);
  });

  test('holds a conversation without telling the model, and lets it go on after a replay', async (context) => {
    const { expect } = context;
    const turns = [reply.calls(call('refund_order', 'O1')), reply.decision({ reply: 'Refunded.' })];
    const { rig, desk, running } = await startRecallDesk(context, { script: ({ turn, item }) => item && turns[turn] });
    await desk.pause(ME, { stage: 'executor', reason });
    await rig.send(ticket(1));
    await Promise.all([rig.run(), rig.execute(rig.handlers)]);
    const [{ contract }] = await rig.waitFor('intents');
    await running();
    expect(await desk.recall(ME, { contract, reason })).toMatchObject({ recalled: 1 });
    const holds = await rig.waitFor('deadLetters', 2);
    expect([holds.map(({ code }) => String(code)).toSorted(), rig.asked.length]).toEqual([
      ['call_recalled', 'recalled'],
      1,
    ]);

    await desk.resume(ME, { reason });
    for (const code of ['recalled', 'call_recalled']) {
      await until(async () => expect((await desk.list(ME, 'deadLetters', { code })).total).toBe(1));
      const request = { filter: { code }, reason, includeNewer: true };
      expect(await desk.replay(ME, request)).toMatchObject({ recovered: 1 });
    }
    expect(await rig.records('decisions')).toMatchObject([{ contract }]);
    expect(rig.target.log).toEqual(['run refund_order O1']);
  });

  test('ends a conversation whose dead letters are discarded, and lets its key go on', async (context) => {
    const { expect } = context;
    const script = ({ item }) =>
      item?.ticket_id === 'T1' ? reply.calls(call('refund_order', 'O1')) : reply.decision({ reply: 'Hello.' });
    const { rig, desk, written, running } = await startRecallDesk(context, { script });
    await desk.pause(ME, { stage: 'executor', reason });
    await rig.sendRecords([ticket(1), ticket(2)].map((value) => ({ key: 'K', value })));
    await Promise.all([rig.run(), rig.execute(rig.handlers)]);
    await rig.waitFor('intents');
    await running();
    await desk.recall(ME, { all: true, reason });
    await rig.drained();
    expect(await desk.discard(ME, { filter: {}, reason })).toMatchObject({ discarded: 2 });
    await desk.resume(ME, { reason });
    await rig.executed();
    expect([await rig.records('decisions'), written()]).toMatchObject([[{ itemId: 'T2' }], []]);
    expect(await desk.story(ME, { itemId: 'T1' })).toMatchObject([{ state: 'closed', calls: [{ code: 'recalled' }] }]);
  });

  test(
    'leaves each intent run once or held when one of two executors is killed',
    { timeout: 120_000 + 50 * COUNT },
    async (context) => {
      const { expect } = context;
      const { rig, desk, refund, written } = await startRecallDesk(context, {
        partitions: 4,
        env: COUNT > 1000 ? {} : SHORT_LEASE,
      });
      const workers = await Promise.all([rig.spawn(['execute', WORKER]), rig.spawn(['execute', WORKER])]);
      // Writes take long enough that some are under way at the recall, and most are still queued.
      rig.target.afterEffect = () => new Promise((resolve) => setTimeout(resolve, 1000));
      const ids = Array.from({ length: COUNT }, (_, number) => `T${number}`);
      await rig.publish(ids.map((id, number) => refund(id, { key: `K${number % 12}` })));
      await until(async () => {
        const starters = (await rig.records('results')).flatMap(({ start }) => start?.split('.')[1] ?? []);
        expect(new Set(starters).size, 'executors that have written').toBe(2);
      });
      const began = performance.now();
      const onProgress = () => void workers[0].child.kill('SIGKILL');
      const report = await desk.recall(ME, { all: true, reason }, { onProgress });
      const seconds = Math.round((performance.now() - began) / 1000);
      await rig.executed();

      const holds = await rig.records('deadLetters');
      const itemOf = new Map((await rig.records('intents')).map(({ id, itemId }) => [id, itemId]));
      const heldAs = (code) =>
        new Set(holds.filter((hold) => hold.code === code).map(({ intent }) => itemOf.get(intent.id)));
      const [recalled, inDoubt, ran] = [heldAs('recalled'), heldAs('unknown'), new Set(written())];
      expect(written()).toHaveLength(ran.size);
      expect(ids.filter((id) => recalled.has(id) === (ran.has(id) || inDoubt.has(id)))).toEqual([]);
      expect(recalled.size).toBeGreaterThan(0);

      const reported = (state) =>
        new Set(report.intents.filter((each) => each.state === state).map(({ itemId }) => itemId));
      expect(report).toMatchObject({ pending: 0, noEffect: 0 });
      expect(reported('recalled')).toEqual(recalled);
      expect(reported('inDoubt')).toEqual(inDoubt);
      expect([...reported('ran')].filter((id) => !ran.has(id))).toEqual([]);
      if (process.env.RECALL_INTENTS) console.log({ ...report, intents: undefined, written: ran.size, seconds });
    },
  );
});
