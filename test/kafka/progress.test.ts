import { expect, test } from 'vitest';
import { rig, stuck, texts } from '../support/kafka-rig.ts';

const valueOf = ({ message }) => String(message.value);

test('records that finished behind a stuck one are not delivered again, to a restart or the one after it', async () => {
  const { topic, put, join } = rig();
  const name = await topic();
  await put(name, texts(302));
  const stuckAt = (...values) => ({
    handle: async (each) => (values.includes(valueOf(each)) ? stuck(each) : undefined),
  });
  const first = await join(name, stuckAt('0', '150'));
  await expect.poll(() => [first.deliveries.length, first.consumer.active]).toEqual([302, 2]);
  await first.consumer.stop(1000);

  await put(name, ['later']);
  const second = await join(name, { group: first.group, ...stuckAt('150') });
  await expect.poll(second.values).toEqual(['0', '150', 'later']);
  await second.consumer.stop(1000);
  const third = await join(name, { group: first.group });
  await expect.poll(third.groupLag).toBe(0);
  expect(third.values()).toEqual(['150']);
});

test('when the finished offsets do not fit in a commit, the lowest are kept and nothing is lost', async () => {
  const { topic, put, join } = rig();
  const name = await topic();
  await put(name, texts(40_000));
  let seed = 1;
  const unfinished = new Set(texts(40_000).filter(() => (seed = (seed * 48_271) % 2_147_483_647) % 5 === 0));
  const handle = async (each) => (unfinished.has(valueOf(each)) ? stuck(each) : undefined);
  const first = await join(name, { handle, maxRecords: 20_000 });
  await expect.poll(() => first.consumer.lag()).toBe(unfinished.size);
  await first.consumer.stop(1000);

  const second = await join(name, { group: first.group });
  await expect.poll(second.groupLag).toBe(0);
  expect(second.values().filter((value) => unfinished.has(value))).toEqual([...unfinished]);
  const firstRepeat = Number(second.values().find((value) => !unfinished.has(value)));
  expect(firstRepeat).toBeGreaterThan(5000);
});

test('a record that finishes as its partition moves is not delivered to the new owner', async () => {
  const { topic, put, join } = rig();
  const name = await topic(2);
  await put(name, texts(4));
  const progressStore = { load: async () => new Map(), save: async () => {} };
  const first = await join(name, { progressStore, handle: (each) => stuck(each).catch(() => {}) });
  await expect.poll(() => first.consumer.active).toBe(4);
  const second = await join(name, { progressStore, group: first.group });
  await expect.poll(first.groupLag).toBe(2);
  await put(name, ['new', 'new']);
  await expect.poll(second.values).toEqual(['new']);
});

test('a topic that is made again under a running consumer is read from its start, on fewer partitions', async () => {
  const { kafka, topic, put, join, troubles } = rig();
  const name = await topic(2);
  await put(name, texts(100, 'old-'));
  const { deliveries, values, groupLag } = await join(name);
  await expect.poll(groupLag).toBe(0);
  await kafka.deleteTopics([name]);
  await kafka.createTopics([{ name, partitions: 1 }]);
  await rig().put(name, texts(150, 'new-'));
  await expect.poll(() => values().slice(100)).toEqual(texts(150, 'new-'));
  expect(deliveries.map(({ message }) => message.generation)).toEqual([...Array(100), ...Array(150).fill(1)]);
  await expect.poll(async () => [await groupLag(), troubles()]).toEqual([0, '']);
});
