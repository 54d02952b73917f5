import { once } from 'node:events';
import { createServer } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { describe, test } from 'vitest';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { batchRows } from '../../app/wording/batches.ts';
import { range, startBatchRig } from '../support/batch-rig.ts';
import { until } from '../support/rig.ts';
import { converseMode, refund, ticket } from '../support/support-pipeline.ts';

const byText = (a, b) => a.localeCompare(b);
const sum = (records) => records.reduce((total, { cost }) => total + cost, 0);

describe.concurrent('a batched source', () => {
  test('is decided in key order at half price, while a live source goes on', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { partitions: 2 });
    await rig.sendTickets(range(60));
    const worker = await rig.run();
    await rig.running(60);
    // The second of these repeats a batched item, and does not have to wait for its batch.
    await rig.sendRecords([{ value: ticket(100) }, { value: ticket(3) }], rig.topics.live);
    const live = await rig.waitFor('decisions', 2);
    expect(live.map(({ itemId }) => itemId).toSorted(byText)).toEqual(['T100', 'T3']);
    expect(worker.troubles()).toEqual({});
    const lags = ({ stages, workers }) => [stages.decider.lag, workers[0].lag];
    await until(async () => expect(lags(await readStatus(await rig.oncall()))).toEqual([60, 0]));
    expect(batchRows(await rig.status())[0][1]).toMatch(/^2 running with 60 requests, the oldest for \d+ s; about \$/);

    await rig.endAll();
    await rig.drained();
    expect([rig.inBatches().length, rig.inRealTime().length]).toEqual([60, 2]);
    const ids = (await rig.records('intents')).map(({ itemId }) => Number(itemId.slice(1))).filter((id) => id !== 3);
    for (const key of range(7)) {
      const ofKey = (id) => id % 7 === key && id !== 3 && id < 60;
      expect(ids.filter(ofKey)).toEqual(range(60).filter(ofKey));
    }
    const decisions = await rig.records('decisions');
    const costOf = (id) => decisions.find(({ itemId }) => itemId === id).cost;
    expect(costOf('T4')).toBeCloseTo(costOf('T3') / 2, 8);
    await rig.running(0);
    const { today } = await rig.status();
    expect(today.dollars).toBeCloseTo(rig.simulator.stats.dollars - sum(live), 8);
    expect(today).toMatchObject({ answers: 60, realTimeDollars: expect.closeTo(2 * today.dollars, 8) });
    const stored = [await rig.redisDump(), JSON.stringify(await rig.records('batches')), ...rig.logLines].join();
    expect(stored).not.toMatch(/arrived broken|"T\d+"/);
  });

  test('buys nothing for what is finished, repeated or invalid', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished);
    await rig.sendRecords([{ value: ticket(0) }], rig.topics.live);
    await rig.run();
    await rig.waitFor('decisions');
    const reused = ticket(2, { text: 'Another ticket.' });
    await rig.send(ticket(0), ticket(1), ticket(1), { nonsense: true }, null, ticket(2), reused);
    await rig.running(2);
    await rig.send(ticket(1), ticket(3));
    await rig.running(3);
    // The repeat of T1 is in the later batch's range, and must still wait for the earlier batch.
    await rig.simulator.batches[1].end();
    await rig.running(2);
    await rig.endAll();
    await rig.drained();
    expect([rig.inBatches().toSorted(byText), rig.inRealTime()]).toEqual([['T1', 'T2', 'T3'], ['T0']]);
    expect((await rig.records('deadLetters')).map(({ code }) => code).toSorted(byText)).toEqual([
      'id_reused',
      'item_invalid',
    ]);
  });

  test('asks in real time for what errored, expired or failed the gate', async ({ expect, onTestFinished }) => {
    const inBatch = { T1: reply.error(500), T2: reply.hang(), T3: reply.decision({ action: 'shrug' }) };
    const script = ({ item, batched }) => (batched && inBatch[item.ticket_id]) || reply.decision(refund());
    const rig = await startBatchRig(onTestFinished, { script, batches: { latency: 0 } });
    await rig.sendTickets(range(5));
    await rig.run();
    const decisions = await rig.waitFor('decisions', 5);
    expect(rig.inRealTime().toSorted(byText)).toEqual(['T1', 'T2', 'T3']);
    expect(decisions.find(({ itemId }) => itemId === 'T3').attempts).toBe(2);
    expect(sum(decisions)).toBeCloseTo(rig.simulator.stats.dollars, 7);
  });

  test('has its later turns in real time, and keeps 64-bit integers', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, {
      overrides: converseMode,
      batches: { latency: 0 },
      script: ({ turn }) =>
        turn === 0
          ? reply.calls({ tool: 'look_up_order', input: { order_id: 'O1', line: 2n ** 62n + 1n } })
          : undefined,
    });
    await rig.sendTickets([1]);
    await rig.run();
    await rig.execute({
      look_up_order: { run: () => ({ total_cents: 5 }) },
      refund_order: { run: () => ({ refund_id: 'R' }) },
    });
    await rig.waitFor('decisions');
    expect(rig.asked.map(({ batched, status }) => batched ?? status).slice(0, 2)).toEqual([true, 200]);
    const echoed = rig.asked[1].body.messages[1].content.find(({ type }) => type === 'tool_use');
    expect(echoed.input.line).toBe(2n ** 62n + 1n);
  });

  test('cancels a batch at maxWaitMs, and goes on in real time', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { batch: { maxWaitMs: 5000 } });
    await rig.sendTickets(range(3));
    await rig.run();
    await rig.waitFor('decisions', 3);
    expect(rig.simulator.batches).toMatchObject([{ status: 'ended', counts: { canceled: 3 } }]);
    expect(rig.inRealTime()).toHaveLength(3);
  });

  test('goes on in real time if the API refuses batches, and says why', async ({ expect, onTestFinished }) => {
    const rig = await startBatchRig(onTestFinished, { batch: true, batches: { onCreate: () => 403 } });
    await rig.sendTickets(range(3));
    const worker = await rig.run();
    await rig.waitFor('decisions', 3);
    await until(async () => expect((await rig.status()).realTime).toEqual([expect.stringContaining('http_403')]));
    expect(worker.troubles()).toEqual({});
  });

  test('sends its credentials to no other host, with a client too', async ({ expect, onTestFinished }) => {
    const visits = [];
    const elsewhere = createServer((request, response) => (visits.push(request.url), response.end()));
    await once(elsewhere.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void elsewhere.close());
    const resultsOrigin = `http://127.0.0.1:${elsewhere.address().port}`;
    const rig = await startBatchRig(onTestFinished, { batches: { latency: 0, resultsOrigin } });
    await rig.sendTickets([1]);
    await rig.run({}, rig.changed({ client: new Anthropic({ baseURL: rig.simulator.url, apiKey: 'secret' }) }));
    await rig.waitFor('decisions');
    expect([rig.inBatches(), rig.inRealTime(), visits]).toEqual([['T1'], [], []]);
  });
});
