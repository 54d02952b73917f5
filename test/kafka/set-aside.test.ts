import { expect, test } from 'vitest';
import { SetAside } from '../../consumers/consume/index.ts';
import { Flag } from '../../src/core/flag.ts';
import { record, rig, texts } from '../support/kafka-rig.ts';

const numberOf = ({ value }) => Number.parseInt(value.toString('latin1', 0, 10));

test.for([
  ['6,000 records', 6000, 0],
  ['40 MB', 80, 500_000],
])('other keys go on past %s behind a record that hangs, which then finish in order', async ([, count, bytes]) => {
  const { topic, publisher, join } = rig();
  const name = await topic(6);
  const busy = texts(count).map((value) => record(name, value.padEnd(bytes), 'busy'));
  const [{ partition }] = await publisher.send(busy);
  // Some of these keys share the busy key's partition.
  const others = await publisher.send(texts(60).map((value) => record(name, value, `other-${value}`)));
  expect(others.some((each) => each.partition === partition)).toBe(true);

  const hanging = new Flag();
  hanging.set(true);
  const done = { busy: [], other: [] };
  const { consumer, groupLag } = await join(name, {
    handle: async ({ message, waitForLane, signal }) => {
      await waitForLane();
      if (String(message.key) === 'busy') await hanging.whenClear(signal);
      done[String(message.key).split('-')[0]].push(numberOf(message));
    },
  });
  await expect.poll(() => done.other.length).toBe(60);
  expect(consumer.active).toBeLessThan(count / 2);
  expect([consumer.lag(), done.busy]).toEqual([count, []]);
  hanging.set(false);
  await expect.poll(groupLag).toBe(0);
  expect([done.busy, done.other.length]).toEqual([texts(count).map(Number), 60]);
});

test('records that a handler sets aside take no room, with any keys or none, and come back in order', async () => {
  const { topic, publisher, join } = rig();
  const name = await topic();
  const keyOf = (index) => [undefined, `own-${index}`, 'shared'][index % 3];
  // Even numbers are for a tool that is down.
  await publisher.send(texts(6000).map((value, index) => record(name, value, keyOf(index))));
  const down = new Flag();
  down.set(true);
  const done = [];
  const { consumer, groupLag } = await join(name, {
    maxRecords: 50,
    handle: async ({ message, waitForLane }) => {
      await waitForLane();
      if (numberOf(message) % 2 === 0 && down.isSet) throw new SetAside(down, 'tool even');
      done.push(numberOf(message));
    },
  });
  await expect.poll(() => [done.length, consumer.active, consumer.lag()]).toEqual([2000, 0, 4000]);
  expect(await groupLag()).toBe(6000);
  down.set(false);
  await expect.poll(groupLag).toBe(0);
  const all = texts(6000).map(Number);
  expect(done.toSorted((a, b) => a - b)).toEqual(all);
  expect(done.filter((index) => index % 3 === 2)).toEqual(all.filter((index) => index % 3 === 2));
});
