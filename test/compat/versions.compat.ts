import { expect, onTestFinished, test } from 'vitest';
import { openDesk } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { DESK_ROLES } from '../../src/oncall/api.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, refundTool, ticket } from '../support/support-pipeline.ts';
import { startCondaRedis, startOlderKafka } from './servers.ts';

const ITEMS = 200;

/** Redis before 7.2.5 refuses a Lua number with eight zeros at its end, and these settings make such expiry times. */
const ROUND_MS = 1e10;
const limits = [{ name: 'all', max: 1000, windowMs: ROUND_MS }];
const overrides = { dedupeWindowMs: ROUND_MS, tools: () => [{ ...refundTool, limits }] };

// Kafka and Redis know nothing of each other, so each version needs only one run.
test.each([
  ['3.9.1', 'redis-server', '7.2.1'],
  ['2.8.2', 'valkey-server', '9.1'],
])(
  'Kafka %s with %s %s: each write once, through an approval, a replay and a wipe',
  async (kafka, program, version) => {
    const [KAFKA_BROKERS, redis] = await Promise.all([startOlderKafka(kafka), startCondaRedis(program, version)]);
    let isMended = false;
    const script = ({ item }) => {
      if (item?.ticket_id === 'T1') return reply.decision(refund(20_000));
      return item?.ticket_id === 'T2' && !isMended ? reply.text('not a decision') : reply.decision(refund());
    };
    const rig = await startRig({ script, overrides, partitions: 3, env: { KAFKA_BROKERS, REDIS_URL: redis.url } });
    const effects = [];
    const handlers = { refund_order: { run: ({ input }) => (effects.push(input.order_id), { refund_id: 'R' }) } };
    const workers = await Promise.all([rig.run(), rig.run(), rig.execute(handlers)]);
    const tickets = Array.from({ length: ITEMS }, (_, index) => ticket(index));
    const sendAll = () => rig.sendRecords(tickets.map((value) => ({ key: value.order_id, value })));
    const finished = (count) => rig.waitFor('results', count, ({ status }) => status === 'ok');

    await sendAll();
    await finished(ITEMS - 2);
    const [[approval], [deadLetter]] = [await rig.waitFor('approvals'), await rig.waitFor('deadLetters')];
    await rig.drained();

    await redis.restart();
    const asked = rig.asked.length;
    await sendAll();
    await rig.drained();
    expect(rig.asked).toHaveLength(asked);

    const desk = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
    onTestFinished(() => desk.close());
    isMended = true;
    const operator = { actor: 'on-call', roles: DESK_ROLES };
    await until(() => desk.approve(operator, approval.id, { reason: 'a test', callsHash: approval.callsHash }));
    await rig.verdict(deadLetter, 'replay');
    await finished(ITEMS);
    // Another ticket for an order that has been refunded has the same idempotency key.
    await rig.send(ticket('again', { order_id: 'O0' }));
    await rig.waitFor('results', 1, ({ duplicateOf }) => duplicateOf);

    expect(effects.map(String).sort()).toEqual(tickets.map(({ order_id }) => order_id).sort());
    expect(new Set((await rig.records('deadLetters')).map(({ id }) => id)).size).toBe(1);
    await until(() => expect(workers.map((worker) => worker.troubles())).toEqual([{}, {}, {}]));
    await until(async () => expect((await readStatus(desk.runtime)).limits).toMatchObject([{ used: ITEMS }]));
    await until(async () => expect((await readStatus(desk.runtime)).workers).toHaveLength(3));
  },
);
