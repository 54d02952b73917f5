import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { deferred } from '../support/deferred.ts';
import { range, startBatchRig } from '../support/batch-rig.ts';
import { until } from '../support/rig.ts';
import { refundTool, ticket } from '../support/support-pipeline.ts';

const PIPELINE = fileURLToPath(new URL('../fixtures/batched.ts', import.meta.url));
const SHORT_LEASE = { INTENTGATE_LEASE_MS: '3000' };

describe.concurrent('no batch is lost or bought again', () => {
  test('after kill -9, except the one that was being created', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { env: SHORT_LEASE });
    await rig.sendTickets(range(10));
    const worker = await rig.spawn(['run', PIPELINE]);
    await rig.running(10);
    rig.batchOptions.onCreate = () => void worker.child.kill('SIGKILL');
    await rig.sendTickets(range(4, 10));
    await worker.finished;
    rig.batchOptions.onCreate = undefined;
    await rig.run();
    await until(async () => expect(await rig.status()).toMatchObject({ requests: 14, today: { inDoubt: 1 } }));
    await rig.endAll();
    await rig.drained();
    expect(rig.simulator.batches.map(({ size }) => size)).toEqual([10, 4, 4]);
    expect([(await rig.records('decisions')).length, rig.inRealTime()]).toEqual([14, []]);
  });

  test('when partitions move, even during a create', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { partitions: 2 });
    await rig.sendTickets(range(20));
    const first = await rig.run();
    await rig.running(20);
    await rig.run();
    const third = await rig.run();
    const stopping = [];
    rig.batchOptions.onCreate = () => void stopping.push(first.stop(), third.stop());
    await rig.sendTickets(range(20, 20));
    await rig.running(40);
    await Promise.all(stopping);
    await rig.endAll();
    await rig.drained();
    expect([rig.inBatches().length, rig.inRealTime()]).toEqual([40, []]);
  });

  test('when Redis is wiped, before or after its answers were journaled', async ({ expect, onTestFinished }) => {
    const [reached, gate] = [deferred(), deferred()];
    const allow = async () => (reached.resolve(), await gate.promise, true);
    const overrides = { tools: () => [{ ...refundTool, allow }], hookTimeoutMs: 60_000 };
    const rig = await startBatchRig(onTestFinished, { overrides });
    await rig.sendTickets(range(10), 1);
    const first = await rig.run({ INTENTGATE_DRAIN_MS: '0' });
    await rig.running(10);
    await rig.wipeRedis();
    await rig.endAll();
    await reached.promise;
    // The first worker has the answers in memory, so only a restart makes their loss matter.
    await first.stop();
    await rig.wipeRedis();
    await rig.run({}, rig.changed({}));
    await rig.drained();
    expect([rig.inBatches().length, rig.inRealTime()]).toEqual([10, []]);
    expect(rig.simulator.batches).toMatchObject([{ downloads: 2 }]);
    await until(async () => expect((await rig.status()).today.dollars).toBeCloseTo(rig.simulator.stats.dollars, 8));
  });

  test('when Redis is wiped while the decider is still short of its items', async ({ expect, onTestFinished }) => {
    const gate = deferred();
    let prompts = 0;
    // During a pause only the decider writes prompts, so this stops it just before it asks, and lets the reader pass.
    const prompt = async ({ ticket_id }) => {
      if (ticket_id === 'T1' && ++prompts === 1) await gate.promise;
      return `<item>\n${JSON.stringify({ ticket_id })}\n</item>`;
    };
    const rig = await startBatchRig(onTestFinished, { overrides: { prompt, hookTimeoutMs: 60_000 } });
    const worker = await rig.run();
    await rig.control('pause');
    await until(() => expect(worker.troubles()).toHaveProperty('pause'));
    await rig.sendTickets(range(2));
    await until(() => expect(prompts).toBe(1));
    await rig.control('resume');
    await rig.running(2);
    await rig.endAll();
    await rig.waitFor('decisions');
    await rig.wipeRedis();
    gate.resolve();
    await rig.drained();
    expect([rig.simulator.batches[0].downloads, rig.inRealTime()]).toEqual([2, []]);
  });

  test('when a source whose ids are offsets is made again', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { overrides: { id: undefined }, batches: { latency: 0 } });
    const worker = await rig.run();
    await rig.sendTickets(range(2));
    await rig.drained();
    await worker.stop();
    await rig.kafka.deleteTopics([rig.topics.items]);
    await rig.kafka.createTopics([{ name: rig.topics.items, partitions: 1, config: { 'retention.ms': '3600000' } }]);
    await rig.sendTickets(range(5, 2));
    await rig.run();
    await rig.waitFor('decisions', 7);
    expect([rig.inBatches().length, rig.inRealTime()]).toEqual([7, []]);
  });

  test('when the reply to a create is lost, except that one', async ({ expect, onTestFinished }) => {
    const fates = [429, 'loseReply', 529];
    const rig = await startBatchRig(onTestFinished, { batches: { latency: 0, onCreate: () => fates.shift() } });
    await rig.sendTickets(range(5));
    await rig.run();
    await rig.drained();
    expect([rig.simulator.batches.length, rig.inRealTime()]).toEqual([2, []]);
    expect((await rig.status()).today).toMatchObject({ inDoubt: 1, answers: 5 });
  });

  test('while the API is down', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished);
    await rig.sendTickets(range(3));
    const worker = await rig.run();
    await rig.running(3);
    await rig.simulator.refuseConnections();
    await rig.sendTickets(range(3, 3));
    await until(() => expect(worker.troubles().batches).toContain('connection_failed'));
    await until(() => expect(rig.logLines.join()).toContain('A batch could not be created'));
    rig.batchOptions.latency = 0;
    await rig.endAll();
    await rig.simulator.acceptConnections();
    await rig.drained();
    expect([rig.inBatches().length, rig.inRealTime(), worker.troubles()]).toEqual([6, [], {}]);
  });
});

describe.concurrent('a deploy', () => {
  test('that switches batch on or off keeps the offsets', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { batches: { latency: 0 } });
    for (const [id, batch] of [false, true, false].entries()) {
      await rig.sendTickets([id]);
      const worker = await rig.run({}, rig.changed({}, batch));
      await rig.drained();
      await worker.stop();
    }
    expect([rig.inBatches(), rig.inRealTime()]).toEqual([['T1'], ['T0', 'T2']]);
    expect(rig.outcomes.map(({ outcome }) => outcome)).toEqual(['accepted', 'accepted', 'accepted']);
  });

  test('that changes the question cancels its batches, and sends new ones', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished);
    await rig.sendTickets(range(3));
    const first = await rig.run();
    await rig.running(3);
    await first.stop();
    rig.batchOptions.latency = 0;
    const changed = rig.changed({ instructions: 'Refund nothing.' });
    await rig.run({}, changed);
    const decisions = await rig.waitFor('decisions', 3);
    expect(decisions.map(({ contract }) => contract)).toEqual(range(3).fill(changed.contract()));
    await until(() => expect(rig.simulator.batches.map(({ counts }) => counts.canceled)).toEqual([3, 0]));
    expect(rig.inRealTime()).toEqual([]);
  });

  test('believes no record on the batches topic that a decider did not sign', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished);
    await rig.send(ticket(1));
    const first = await rig.run();
    await rig.running(1);
    await first.stop();
    const { key, value, headers } = (await rig.messages('batches')).at(-1);
    const altered = { key, value: { ...JSON.parse(value), dropped: true }, headers: Object.fromEntries(headers) };
    await rig.sendRecords([altered], rig.topics.batches);
    await rig.endAll();
    await rig.run();
    await rig.drained();
    await until(async () => expect((await rig.records('batches')).at(-1).ending).toBeDefined());
    expect((await rig.records('batches')).at(-1).dropped).toBeUndefined();
    expect([rig.simulator.batches.length, rig.inRealTime()]).toEqual([1, []]);
  });
});
