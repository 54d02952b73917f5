import { createHook } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import type { Delivery } from '../../consumers/consume/index.ts';
import { record, rig, stuck, texts, unique } from '../support/kafka-rig.ts';

const valueOf = ({ message }: Delivery) => message.value?.toString();

function gate() {
  let open = () => {};
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

describe('delivery', () => {
  test('an idle consumer sets a few timers a second, not one a millisecond', async () => {
    const { topic, join } = rig();
    await join(await topic(6));
    let timers = 0;
    const hook = createHook({ init: (_, type) => (timers += Number(type === 'Timeout')) }).enable();
    await new Promise((resolve) => setTimeout(resolve, 1000));
    hook.disable();
    expect(timers).toBeLessThan(50);
  });

  test('hands out a backlog once, keeps each key in order, and brings the lag to 0', async () => {
    const { topic, publisher, join } = rig();
    const name = await topic(6);
    await publisher.send(texts(20_000).map((value, index) => record(name, value, `key-${index % 50}`)));
    const acted = new Map<string, number[]>();
    const { consumer, deliveries, groupLag } = await join(name, {
      maxRecords: 1000,
      handle: async ({ message, order, waitForLane }) => {
        for (let wait = order % 3; wait > 0; wait--) await new Promise(setImmediate);
        await waitForLane();
        const key = String(message.key);
        if (!acted.has(key)) acted.set(key, []);
        acted.get(key)?.push(Number(message.value));
      },
    });
    await expect.poll(groupLag).toBe(0);
    expect(deliveries.map(({ order }) => order)).toEqual(texts(20_000).map(Number));
    expect(acted.size).toBe(50);
    for (const values of acted.values()) expect(values).toEqual(values.toSorted((a, b) => a - b));
    expect([consumer.lag(), consumer.active]).toEqual([0, 0]);
  });

  test('commits up to a stuck record while the rest flow past it', async () => {
    const { topic, put, join } = rig();
    const name = await topic();
    await put(name, texts(5000));
    const { opened, open } = gate();
    const { consumer, groupLag } = await join(name, {
      maxRecords: 10,
      handle: async (delivery) => (valueOf(delivery) === '7' ? opened : undefined),
    });
    await expect.poll(() => consumer.lag()).toBe(1);
    await expect.poll(groupLag).toBe(4993);
    open();
    await expect.poll(groupLag).toBe(0);
  });

  test('knows its lag on joining, and keeps a full partition from crowding out another', async () => {
    const { topic, put, join } = rig();
    const [blocked, flowing] = [await topic(), await topic()];
    await put(blocked, texts(500));
    const { consumer, values } = await join(blocked, {
      topics: [{ topic: blocked }, { topic: flowing }],
      maxRecords: 100,
      handle: async (delivery) => (delivery.message.topic === blocked ? stuck(delivery) : undefined),
    });
    expect(consumer.lag()).toBe(500);
    await expect.poll(() => consumer.active).toBe(75);
    await put(flowing, texts(500, 'flowing-'));
    await expect.poll(values).toContain('flowing-499');
    expect(consumer.active).toBe(75);
  });

  test('calls a handler that throws again, in its place, without logging what it said', async () => {
    const { topic, publisher, join, troubles, logged } = rig();
    const name = await topic();
    await publisher.send([record(name, 'first', 'key'), record(name, 'second', 'key')]);
    let broken = true;
    const acted: unknown[] = [];
    const { groupLag } = await join(name, {
      handle: async (delivery) => {
        await delivery.waitForLane();
        if (broken && valueOf(delivery) === 'first') throw new TypeError('private words');
        acted.push(valueOf(delivery));
      },
    });
    await expect.poll(troubles).toContain('handler keeps failing');
    expect(await groupLag()).toBe(2);
    broken = false;
    await expect.poll(groupLag).toBe(0);
    expect([acted, troubles()]).toEqual([['first', 'second'], '']);
    expect(logged.join()).toContain('TypeError');
    expect(logged.join()).not.toContain('private words');
  });

  test('takes lanes from laneOf', async () => {
    const { topic, publisher, join } = rig();
    const name = await topic();
    await publisher.send([record(name, 'a1', 'x'), record(name, 'a2', 'y'), record(name, 'b1', 'x')]);
    const turns: unknown[] = [];
    await join(name, {
      laneOf: ({ value }) => value?.toString()[0],
      handle: async (delivery) => {
        await delivery.waitForLane();
        turns.push(valueOf(delivery));
        await stuck(delivery);
      },
    });
    await expect.poll(() => turns).toEqual(['a1', 'b1']);
  });
});

describe('stopping', () => {
  test('waits for running handlers, commits them, and leaves the abandoned to the next member', async () => {
    const { topic, put, join } = rig();
    const name = await topic();
    await put(name, texts(6));
    const { opened, open } = gate();
    const first = await join(name, { handle: (delivery) => (valueOf(delivery) === '4' ? stuck(delivery) : opened) });
    await expect.poll(() => first.consumer.active).toBe(6);
    const stopped = first.consumer.stop(60_000);
    expect(first.deliveries[0]?.signal.aborted).toBe(true);
    await put(name, ['late']);
    open();
    await stopped;
    expect([await first.groupLag(), first.values()]).toEqual([3, texts(6)]);

    const second = await join(name, { group: first.group });
    await expect.poll(second.values).toEqual(['4', 'late']);
  });

  test('leaves the group at the deadline when a handler ignores the signal', async () => {
    const { topic, put, join, otherAdmin } = rig();
    const name = await topic();
    await put(name, ['one']);
    const { consumer, group, groupLag } = await join(name, { handle: () => new Promise(() => {}) });
    await expect.poll(() => consumer.active).toBe(1);
    await consumer.stop(50);
    expect(await groupLag()).toBe(1);
    expect((await (await otherAdmin()).describeGroups([group])).groups[0]?.state).toBe('Empty');
  });
});

describe('groups', () => {
  test('a rebalance leaves kept partitions alone, and does not commit a lost one', async () => {
    const { topic, put, join } = rig();
    const name = await topic(4);
    await put(name, texts(8));
    const { opened, open } = gate();
    const first = await join(name, { handle: () => opened });
    await expect.poll(() => first.consumer.active).toBe(8);

    const second = await join(name, { group: first.group, handle: stuck });
    await expect.poll(() => second.consumer.active).toBe(4);
    const lost = () => first.deliveries.filter(({ signal }) => signal.aborted).map(valueOf);
    await expect.poll(() => new Set(lost())).toEqual(new Set(second.values()));

    open();
    await first.consumer.stop(60_000);
    expect([first.deliveries.length, await first.groupLag()]).toEqual([8, 4]);
    await put(name, texts(4, 'new-'));
    await expect.poll(() => second.consumer.active).toBe(8);
    expect(second.deliveries.some(({ signal }) => signal.aborted)).toBe(false);
  });

  test('a handler that outlasts the session does not cost the member its place', async () => {
    const { topic, put, join } = rig();
    const name = await topic();
    await put(name, ['slow']);
    const slow = () => new Promise<void>((resolve) => setTimeout(resolve, 5000));
    const { deliveries, groupLag } = await join(name, { sessionTimeoutMs: 3000, handle: slow });
    await expect.poll(groupLag).toBe(0);
    expect(deliveries.map(({ signal }) => signal.aborted)).toEqual([false]);
  });

  test('members that come and go together settle, and lose nothing', async () => {
    const { topic, put, join } = rig();
    const name = await topic(6);
    const group = unique('group');
    const members = await Promise.all(texts(4).map(() => join(name, { group })));
    await Promise.all([put(name, texts(600)), ...members.slice(2).map(({ consumer }) => consumer.stop(1000))]);
    await expect.poll(members[0]!.groupLag).toBe(0);
    expect(new Set(members.flatMap(({ values }) => values()))).toEqual(new Set(texts(600)));
  });

  test('a topic that only one member reads is still read', async () => {
    const { topic, put, join } = rig();
    const [old, added] = [await topic(2), await topic(2)];
    const { group } = await join(old);
    const { values } = await join(old, { group, topics: [{ topic: old }, { topic: added }] });
    await put(added, ['a', 'b']);
    await expect.poll(() => new Set(values())).toEqual(new Set(['a', 'b']));
  });

  test('"latest" is fixed at the first join, and does not apply to partitions added later', async () => {
    const { topic, put, join, otherAdmin, otherProducer } = rig();
    const name = await topic(2);
    await put(name, texts(4, 'old-'));
    const topics = [{ topic: name, from: 'latest' as const }];
    const first = await join(name, { topics });
    expect(await first.groupLag()).toBe(0);
    await first.consumer.stop(0);

    await put(name, ['while stopped']);
    const second = await join(name, { topics, group: first.group });
    await (await otherAdmin()).createPartitions({ topicPartitions: [{ topic: name, count: 3 }] });
    await expect.poll(async () => (await rig().kafka.endOffsets(name)).size).toBe(3);
    await (await otherProducer()).send({ topic: name, messages: [{ partition: 2, value: 'on a new partition' }] });
    await expect.poll(second.values).toEqual(['while stopped', 'on a new partition']);
  });

  test('an offset that is out of range stops its partition, and no other', async () => {
    const { kafka, topic, put, join, otherAdmin, troubles } = rig();
    const [trimmed, whole] = [await topic(), await topic()];
    const topics = [{ topic: trimmed }, { topic: whole }];
    const { consumer, group } = await join(trimmed, { topics });
    await consumer.stop(0);
    await put(trimmed, texts(10));
    await put(whole, ['fine']);
    const admin = await otherAdmin();
    await admin.fetchTopicOffsets(trimmed);
    await admin.deleteTopicRecords({ topic: trimmed, partitions: [{ partition: 0, offset: '5' }] });

    const second = await join(trimmed, { topics, group });
    await expect.poll(troubles).toMatch(/Offset 0 of .* is out of range: .* --reset-offsets/);
    await expect.poll(() => kafka.lag(group, [whole])).toBe(0);
    await second.consumer.stop(0);
    expect(second.values()).toEqual(['fine']);
    expect((await admin.fetchOffsets({ groupId: group, topics: [trimmed] }))[0]?.partitions[0]?.offset).toBe('0');
  });

  test('reports a missing topic, and reads it once it exists', async () => {
    const { kafka, put, join, troubles } = rig();
    const name = unique('topic');
    const { values } = await join(name);
    await expect.poll(troubles).toContain('The topic does not exist');
    await kafka.createTopics([{ name, partitions: 1 }]);
    await put(name, ['here']);
    await expect.poll(() => [values(), troubles()]).toEqual([['here'], '']);
  });

  test('reports another kind of client in the group, and joins when it has gone', async () => {
    const { topic, put, join, otherConsumer, troubles } = rig();
    const [name, group] = [await topic(), unique('group')];
    const other = await otherConsumer(group);
    await other.subscribe({ topics: [name] });
    await other.run({ eachMessage: async () => {} });
    const joining = join(name, { group });
    await expect.poll(troubles).toContain('Another kind of client is using the group');
    await other.disconnect();
    const { values } = await joining;
    await put(name, ['ours']);
    await expect.poll(() => [values(), troubles()]).toEqual([['ours'], '']);
  });
});
