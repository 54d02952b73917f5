import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { startKafka, type LocalKafka } from '../../testing/stack/index.ts';
import { Publisher } from '../../src/adapters/kafka/index.ts';
import { record, rig, stuck, texts, unique, valuesOf } from '../support/kafka-rig.ts';
import { startProxy, type TcpProxy } from '../support/proxy.ts';

const [PRODUCE, OFFSET_COMMIT] = [0, 8];
const isRequest = (apiKey: number) => (bytes: Buffer) => bytes.length > 6 && bytes.readInt16BE(4) === apiKey;

describe('one broker behind a proxy', () => {
  let broker: LocalKafka;
  let proxy: TcpProxy;
  const ownRig = () => rig({ KAFKA_BROKERS: broker.brokers.join() });

  beforeAll(async () => {
    broker = await startKafka({
      advertise: async (address) => (proxy = await startProxy(address)).address,
      properties: { 'log.cleaner.backoff.ms': 100, 'log.message.timestamp.after.max.ms': 2 ** 40 },
    });
  });
  afterEach(() => proxy.heal());
  afterAll(() => Promise.all([broker.stop(), proxy.stop()]));

  test('a lost acknowledgement repeats a record, and neither loses nor reorders any', async () => {
    const { topic, put, readAll } = ownRig();
    const name = await topic();
    const swallowed = proxy.swallowReplies(isRequest(PRODUCE));
    const acknowledged: string[] = [];
    const send = (value: string) => put(name, [value]).then(() => acknowledged.push(value));
    const first = send('A');
    await swallowed;
    const second = send('B');
    expect([valuesOf(await readAll(name)), acknowledged]).toEqual([['A'], []]);
    await proxy.heal();
    await Promise.all([first, second]);
    expect(valuesOf(await readAll(name))).toEqual(['A', 'A', 'B']);
  });

  test('a commit whose reply is lost does not delay later ones, or repeat a delivery', async () => {
    const { topic, put, join } = ownRig();
    const name = await topic();
    const { values, groupLag } = await join(name);
    await Promise.all([proxy.swallowReplies(isRequest(OFFSET_COMMIT)), put(name, ['A'])]);
    await put(name, ['B']);
    await proxy.heal();
    await expect.poll(groupLag).toBe(0);
    expect(values()).toEqual(['A', 'B']);
  });

  test('an outage is reported, and everything goes on after it with work in progress kept', async () => {
    const { topic, put, join, health, troubles } = ownRig();
    const name = await topic();
    await put(name, ['before']);
    const { values, deliveries, group } = await join(name, { handle: stuck });
    await expect.poll(values).toEqual(['before']);

    await proxy.refuse();
    const sent = put(name, ['during']);
    const parts = [`kafka group ${group}: fetching`, `kafka group ${group}: membership`, 'kafka publisher'];
    await expect.poll(() => Object.keys(health.troubles).sort()).toEqual(parts);
    expect(troubles()).toContain('ECONNREFUSED');
    await proxy.heal();
    await sent;
    await expect.poll(() => [values(), troubles()]).toEqual([['before', 'during'], '']);
    expect(deliveries[0]?.signal.aborted).toBe(false);
  });

  test('on a stalled network a member gives up its partitions, calls fail, and stop returns', async () => {
    const { kafka, health, topic, put, join } = ownRig();
    const name = await topic();
    await put(name, ['A']);
    const [fenced, stopping] = [
      await join(name, { sessionTimeoutMs: 3000, handle: stuck }),
      await join(name, { handle: stuck }),
    ];
    await expect.poll(() => fenced.consumer.active + stopping.consumer.active).toBe(2);

    proxy.stall();
    await Promise.all([
      expect(ownRig().kafka.describeTopics([name])).rejects.toThrow('no answer in'),
      expect(new Publisher(kafka, health, { giveUpAfterMs: 500 }).send([record(name, 'B')])).rejects.toThrow(
        'not answered',
      ),
      stopping.consumer.stop(0),
    ]);
    await expect.poll(() => fenced.deliveries[0]?.signal.aborted).toBe(true);
    await proxy.heal();
    await expect.poll(fenced.values).toEqual(['A', 'A']);
  });

  test('reads across compaction gaps, and past a batch that compaction has emptied', async () => {
    const { topic, publisher, join, readAll, otherProducer } = ownRig();
    const name = await topic(1, {
      'cleanup.policy': 'compact',
      'min.cleanable.dirty.ratio': '0',
    });
    await publisher.send(texts(100).map((value, index) => record(name, value, `key-${index % 3}`)));
    const transaction = await (await otherProducer(unique('upstream'))).transaction();
    await transaction.send({ topic: name, messages: [{ key: 'aborted', value: 'aborted' }] });
    // Kafka compacts only closed segments. A record with a timestamp over a week later makes it close the current one.
    const timestamp = String(Date.now() + 8 * 24 * 3600 * 1000);
    await (await otherProducer()).send({ topic: name, messages: [{ key: 'last', value: 'last', timestamp }] });
    await transaction.abort();
    await expect.poll(async () => valuesOf(await readAll(name))).toEqual(['97', '98', '99', 'last']);
    expect(valuesOf(await readAll(name, { from: new Map([[0, '100']]) }))).toEqual(['last']);

    const { values, groupLag, consumer } = await join(name);
    await expect.poll(groupLag).toBe(0);
    expect([values(), consumer.lag()]).toEqual([['97', '98', '99', 'last'], 0]);
  });
});
