import { randomBytes } from 'node:crypto';
import { describe, test } from 'vitest';
import { sleep } from '../../src/core/waiting.ts';
import { callName } from '../../src/state/calls.ts';
import { update } from '../../src/state/facts.ts';
import { resultCharges, runWithinLimits } from '../../src/state/limits.ts';
import { range, startDesk } from '../support/desk-rig.ts';
import { partsOfSums } from '../support/limit-sums.ts';
import { until } from '../support/rig.ts';
import { refundTool, ticket } from '../support/support-pipeline.ts';

/** How many writes are weighed. If it is set, the figures are printed. */
const COUNT = Number(process.env.LIMIT_WRITES ?? 100);

const limit = (windowMs, rest = {}) => ({
  name: 'cap',
  amount: ({ input }) => input.cents,
  max: 1e9,
  windowMs,
  ...rest,
});
const perCustomer = (windowMs) => limit(windowMs, { per: ({ item }) => item.text });

async function start(context, limits) {
  const set = await startDesk(context, { overrides: { tools: () => [{ ...refundTool, limits }] } });
  const { connection, prefix } = set.desk.runtime.store;
  const keys = (kind) => connection.keys(`${prefix}${kind}:*`);
  return {
    ...set,
    connection,
    keys,
    async bytes(kind) {
      const sizes = await Promise.all((await keys(kind)).map((key) => connection.memory('USAGE', key, 'SAMPLES', 0)));
      return sizes.reduce((sum, size) => sum + size, 0);
    },
    /** Queues a write for each ticket, and only then makes them. */
    async pay(tickets) {
      await set.rig.send(...tickets);
      await set.rig.run();
      await set.rig.drained();
      await set.execute();
      await set.executed();
      context.expect(set.effects).toHaveLength(tickets.length);
    },
  };
}

describe.concurrent('what limits keep in Redis', () => {
  test('is a few bytes for each write, and one small key for each per value', async (context) => {
    const tickets = range(COUNT).map((id) => ticket(id, { text: `customer ${id}` }));
    const [plain, limited] = await Promise.all([start(context, []), start(context, [perCustomer(3_600_000)])]);
    await Promise.all([plain.pay(tickets), limited.pay(tickets)]);
    const perWrite = ((await limited.bytes('d')) - (await plain.bytes('d'))) / COUNT;
    const perValue = (await limited.bytes('limit')) / COUNT;
    if (process.env.LIMIT_WRITES) console.log({ perWrite, perValue });
    context.expect(await limited.keys('limit')).toHaveLength(COUNT);
    context.expect(perWrite).toBeLessThan(150);
    context.expect(perValue).toBeLessThan(250);
  });

  test('for a per value is gone a window after its last write, however many were queued', async (context) => {
    const { pay, keys } = await start(context, [perCustomer(1000)]);
    await pay(range(12).map((id) => ticket(id, { text: `customer ${id % 3}` })));
    await until(async () => context.expect(await keys('limit')).toEqual([]), 20_000);
  });

  test('for a sum that is always in use stops growing after one window', async (context) => {
    // Only a longer window has a write in every step, and so gives the largest size.
    const windowMs = process.env.LIMIT_WRITES ? 5000 : 200;
    const { rig, desk, connection, keys } = await start(context, [limit(windowMs)]);
    const { runtime } = desk;
    await rig.send(ticket(1));
    await rig.run();
    await rig.drained();
    // This write stays queued, so the sum's key cannot simply expire.
    const [intent] = await rig.records('intents');
    const [key] = await keys('limit');
    const fields = new Set();
    let [most, mostBytes] = [0, 0];
    while (fields.size < 600) {
      const write = { ...intent, turnHash: randomBytes(16).toString('hex') };
      await runWithinLimits(runtime, write, 0);
      const made = resultCharges({ ...write, status: 'ok' }, Date.now(), runtime.pipeline);
      await runtime.digests.merge(update(callName(write), Date.now(), {}, made));
      const present = (await partsOfSums(connection, key)).flatMap((parts, sum) =>
        Object.keys(parts).map((time) => `${sum} ${time}`),
      );
      for (const field of present) fields.add(field);
      most = Math.max(most, present.length);
      if (process.env.LIMIT_WRITES)
        mostBytes = Math.max(mostBytes, await connection.memory('USAGE', key, 'SAMPLES', 0));
      await sleep(windowMs / 400);
    }
    if (process.env.LIMIT_WRITES) console.log({ most, mostBytes });
    // A window has 100 steps in each of two sums. A few more are for its edges and for the queued write.
    context.expect(most).toBeLessThanOrEqual(210);
    context.expect(await connection.pttl(key)).toBeGreaterThan(runtime.pipeline.settings.intentTtlMs / 2);
  });
});
