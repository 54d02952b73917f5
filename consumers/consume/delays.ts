import type { Delay } from '../../src/core/health.ts';
import type { PartitionWindow } from './partition-window.ts';
import type { Entry } from './unfinished.ts';

/** A record that has been unfinished for this long is reported. */
const DELAYED_MS = 60_000;

/** Counts the records that were read over a minute ago and are not finished, by what they are waiting for. */
export function delaysOf(partitions: PartitionWindow[], now: number): Delay[] {
  const delays = new Map<string, Delay>();
  for (const { source, unfinished } of partitions) {
    const { topic, partition } = source;
    for (const entry of unfinished.entries) {
      const ms = Math.round(now - entry.readAt);
      if (ms < DELAYED_MS) break;
      const waitsFor = causeOf(entry);
      const delay = delays.get(waitsFor) ?? { waitsFor, records: 0, oldest: { ms: 0, topic, partition, offset: 0 } };
      delays.set(waitsFor, delay);
      delay.records++;
      if (ms > delay.oldest.ms) delay.oldest = { ms, topic, partition, offset: entry.offset };
    }
  }
  return [...delays.values()];
}

function causeOf({ ahead, delivery, aside }: Entry): string {
  if (ahead && (!delivery || delivery.waiter)) return 'an earlier record of their key';
  if (delivery) return delivery.waitsFor ?? 'a hook, Redis or Kafka';
  return aside?.whileSet?.isSet ? aside.message : 'room in the window';
}
