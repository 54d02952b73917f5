import { describe, test } from 'vitest';
import { range, startBatchRig } from '../support/batch-rig.ts';
import { until } from '../support/rig.ts';
import { ticket } from '../support/support-pipeline.ts';

const instructions = (tokens) => 'Be kind.'.repeat(tokens / 2);

describe.concurrent('batches', () => {
  test('give way to real time when a trial measures dearer, and say so', async ({ expect, onTestFinished }) => {
    const options = { overrides: { instructions: instructions(5000) }, batches: { latency: 0, cacheHitRate: 0.3 } };
    const rig = await startBatchRig(onTestFinished, options);
    await rig.sendTickets(range(230));
    const first = await rig.run();
    await rig.drained();
    expect([rig.inBatches().length, rig.inRealTime().length]).toEqual([200, 30]);
    const why = /Batches cost \d\.\d\d times as much as real time, with 30% cache hits/;
    expect(rig.logLines.join()).toMatch(why);
    await until(async () => expect((await rig.status()).realTime).toEqual([expect.stringMatching(why)]));

    // The measurement is on the batches topic, so a restart does not pay for another trial.
    await first.stop();
    await rig.sendTickets(range(5, 230));
    await rig.run();
    await rig.drained();
    expect(rig.simulator.batches).toHaveLength(1);
  });

  test('go on without the cache when that is cheapest', async ({ expect, onTestFinished }) => {
    const options = { overrides: { instructions: instructions(600) }, batches: { latency: 0, cacheHitRate: 0.3 } };
    const rig = await startBatchRig(onTestFinished, options);
    await rig.send(...range(210).map((id) => ticket(id, { text: 'Broken. '.repeat(400) })));
    await rig.run();
    await rig.drained();
    const controls = rig.asked.map(({ batched, body }) => batched && (body.system[0].cache_control?.ttl ?? 'none'));
    expect(controls).toEqual([...range(200).fill('1h'), ...range(10).fill('none')]);
  });

  test('count towards the spend cap from the moment they are sent', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { partitions: 2, batch: true, overrides: { dailySpendCap: 0.2 } });
    await rig.sendTickets(range(100));
    const worker = await rig.run();
    await until(() => expect(worker.troubles()['batch spend']).toContain('spend cap of $0.2'));
    const { reserved, requests } = await until(async () => {
      const status = await rig.status();
      expect(status.requests).toBeGreaterThan(5);
      return status;
    });
    expect(reserved).toBeLessThanOrEqual(0.2);
    expect(requests).toBeLessThan(20);

    // Real time counts the reserve too, even after a wipe, although nothing has been billed yet.
    await rig.wipeRedis();
    await rig.running(requests);
    await worker.stop();
    const capped = await rig.run({}, rig.changed({ dailySpendCap: reserved / 2 }));
    await rig.sendRecords([{ value: ticket(100) }], rig.topics.live);
    await until(() => expect(capped.troubles().spend).toContain('is reached'));
    expect(rig.simulator.stats.dollars).toBe(0);
  });

  test('are not sent during a pause, but those that were sent are collected', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished);
    await rig.sendTickets(range(3));
    const worker = await rig.run();
    await rig.running(3);
    await rig.control('pause');
    await until(() => expect(worker.troubles()).toHaveProperty('pause'));
    await rig.sendTickets(range(3, 3));
    rig.batchOptions.latency = 0;
    await rig.endAll();
    await until(async () => expect((await rig.status()).today.answers).toBe(3));
    // Two more reports take longer than the reader would have needed to send a batch.
    const reportedAt = async () => /"time\\":(\d+)/.exec(await rig.redisDump())[1];
    for (const _ of range(2)) {
      const before = await reportedAt();
      await until(async () => expect(await reportedAt()).not.toBe(before));
    }
    expect([rig.simulator.batches.length, await rig.records('decisions')]).toEqual([1, []]);
    await rig.control('resume');
    await rig.waitFor('decisions', 6);
    expect(rig.inRealTime()).toEqual([]);
  });
});
