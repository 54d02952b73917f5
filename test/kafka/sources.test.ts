import { Redis } from 'ioredis';
import { expect, onTestFinished, test, vi } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { rig as kafkaRig, texts } from '../support/kafka-rig.ts';
import { startRig, until } from '../support/rig.ts';
import { converseMode, refund, refundCall, support, ticket } from '../support/support-pipeline.ts';

const script = () => reply.decision(refund());
const tickets = (count, prefix = '') => texts(count, prefix).map((id) => ticket(id));
const ordersOf = async (rig) => (await rig.records('intents')).map(({ input }) => input.order_id).sort();
const orders = (items) => items.map(({ order_id }) => order_id).sort();

async function wipeRedis({ env, name }) {
  const redis = new Redis(env.REDIS_URL);
  await redis.del(await redis.keys(`intentgate:{${name}}:*`)).finally(() => redis.disconnect());
}

const from = (name, where) => ({ ...support(name), sources: [{ ...support(name).sources[0], from: where }] });

/** Under another id an item looks new, just as it does once the dedupe window has passed. */
const withOtherIds = (definition) => definePipeline({ ...definition, id: (item) => `other-${item.ticket_id}` });

test('a deploy that changes `id` repeats none of 300 items that finished behind a slow one', async () => {
  const rig = await startRig({ script });
  const items = [ticket('slow'), ...tickets(300)];
  const context = ({ item }) => (item.ticket_id === 'Tslow' ? new Promise(() => {}) : {});
  const worker = await rig.run({ INTENTGATE_DRAIN_MS: '1000' }, definePipeline({ ...support(rig.name), context }));
  await rig.send(...items);
  await until(() => expect(rig.outcomes.length).toBe(300));
  await worker.stop();

  await rig.run({}, withOtherIds(support(rig.name)));
  await rig.drained();
  expect(await ordersOf(rig)).toEqual(orders(items));
});

test('a conversation keeps its identity through a deploy that changes `id`', async () => {
  const script = ({ turn }) => (turn === 0 ? reply.calls(refundCall('O1')) : reply.text('Refunded.'));
  const rig = await startRig({ script, overrides: converseMode });
  const worker = await rig.run();
  await rig.send(ticket(1));
  const [intent] = await rig.waitFor('intents');
  await worker.stop();

  await rig.run({}, withOtherIds({ ...support(rig.name), ...converseMode }));
  await rig.execute({ refund_order: { run: () => ({ refund_id: 'R1' }) } });
  const [decision] = await rig.waitFor('decisions');
  expect(new Set((await rig.records('intents')).map(({ id }) => id))).toEqual(new Set([intent.id]));
  expect(decision.itemRef).toBe(intent.itemRef);
});

test('a record that is unfinished for over a minute shows in status and a metric, with its cause', async () => {
  const rig = await startRig({ script: () => new Promise(() => {}) });
  const { url } = await rig.run({ INTENTGATE_METRICS_PORT: '0', INTENTGATE_DRAIN_MS: '0' });
  // The record is read while the clock is a minute behind.
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() - 61_000);
  onTestFinished(() => clock.mockRestore());
  await rig.send(ticket(1));
  await until(() => expect(rig.simulator.stats.inFlight).toBe(1));
  clock.mockRestore();

  const metrics = async () => (await fetch(`${url}/metrics`)).text();
  await until(async () => expect(await metrics()).toMatch(/intentgate_delayed_records{.*waits_for="the model".*} 1/));
  const oldest = { topic: rig.topics.items, partition: 0, offset: 0 };
  await until(async () => {
    const { workers } = await readStatus(await rig.oncall());
    expect(workers[0].delays).toMatchObject([{ waitsFor: 'the model', records: 1, oldest }]);
  });
});

test('a source that is made again is read whole, and its items are told from the old ones', async () => {
  const rig = await startRig({
    overrides: { id: undefined },
    script: ({ item }) => reply.decision(refund(item.ticket_id === 'Told-99' ? 20_000 : 500)),
  });
  const keyed = (items) => items.map((value) => ({ key: 'customer', value }));
  const worker = await rig.run();
  await rig.sendRecords(keyed(tickets(100, 'old-')));
  const [hold] = await rig.waitFor('approvals');
  await rig.drained();
  await worker.stop();

  // Kafka deletes the group's offsets with the topic, so after the wipe only the digests topic knows of the old one.
  await rig.kafka.deleteTopics([rig.topics.items]);
  await rig.kafka.createTopics([{ name: rig.topics.items, partitions: 1, config: { 'retention.ms': '3600000' } }]);
  await wipeRedis(rig);
  await rig.sendRecords(keyed(tickets(150, 'new-')));
  await rig.run();
  const ids = (await rig.waitFor('decisions', 249)).map(({ itemId }) => itemId.replace(`${rig.topics.items}/0/`, ''));
  expect(ids).toEqual([...texts(99), ...texts(150).map((offset) => `${offset}#1`)]);
  expect(await rig.records('deadLetters')).toEqual([]);

  const firstNew = (await rig.records('intents'))[99];
  expect(firstNew.lane.ref).toBe(hold.lane.ref);
  expect(Number(firstNew.lane.offset)).toBeGreaterThan(Number(hold.lane.offset));
});

test('a reset to earliest reads what was never read and nothing else, and lost offsets skip no backlog', async () => {
  const rig = await startRig({ script, define: (name) => definePipeline(from(name, 'latest')) });
  const groupId = rig.pipeline.groups.decider;
  const admin = await kafkaRig().otherAdmin();
  const [unread, live, backlog] = ['unread-', 'live-', 'backlog-'].map((prefix) => tickets(5, prefix));
  async function runUntilDrained(pipeline, items = []) {
    const worker = await rig.run({}, pipeline);
    await rig.send(...items);
    await rig.drained();
    await worker.stop();
  }
  await rig.send(...unread);
  await runUntilDrained(rig.pipeline, live);

  // This leaves the group as offsets.retention.minutes does.
  await admin.deleteGroups([groupId]);
  await rig.send(...backlog);
  await runUntilDrained(rig.pipeline, [ticket('last')]);
  expect(await ordersOf(rig)).toEqual(orders([...live, ...backlog, ticket('last')]));

  await admin.setOffsets({ groupId, topic: rig.topics.items, partitions: [{ partition: 0, offset: '0' }] });
  await wipeRedis(rig);
  await runUntilDrained(withOtherIds(from(rig.name, 'latest')));
  expect(await ordersOf(rig)).toEqual(orders([...unread, ...live, ...backlog, ticket('last')]));
});
