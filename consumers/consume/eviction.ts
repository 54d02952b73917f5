import type { Entry, LaneDelivery, Unfinished } from './unfinished.ts';

/** A lane counts as stuck once its first record has been at the front for this long. */
const STUCK_MS = 2000;
/** The part of a partition's records in memory that may stay, so that a lane which is only slow does not run dry. */
const KEPT_SHARE = 1 / 4;

/**
 * Makes room in a full window, by setting aside records that only wait for their lane. It takes them from lanes that
 * are stuck, and from a lane that fills half of the partition's room with a long queue. Other lanes are left alone,
 * because reading their records twice would slow down an ordinary backlog.
 */
export function evictWaiting({ entries, count, bytes }: Unfinished, now: number): void {
  const candidates: LaneDelivery[][] = [];
  for (const front of entries) {
    if (front.ahead || !front.behind) continue;
    const waiting: LaneDelivery[] = [];
    let waitingBytes = 0;
    for (let next: Entry | undefined = front.behind; next?.delivery; next = next.behind) {
      if (!next.delivery.waiter) continue;
      waiting.push(next.delivery);
      waitingBytes += next.delivery.bytes;
    }
    const isStuck = now - front.movedAt >= STUCK_MS;
    const isLong = now - (waiting[0]?.entry.movedAt ?? now) >= STUCK_MS;
    if (isStuck || (isLong && (waiting.length > count / 2 || waitingBytes > bytes / 2))) candidates.push(waiting);
  }

  let [keptCount, keptBytes] = [0, 0];
  for (const delivery of candidates.flat().sort((a, b) => a.order - b.order)) {
    keptBytes += delivery.bytes;
    if (++keptCount > count * KEPT_SHARE || keptBytes > bytes * KEPT_SHARE) delivery.evict();
  }
}
