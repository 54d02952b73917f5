import { verdictKey } from '../../producers/verdicts.ts';
import type { Hold, Stage } from '../../schemas/index.ts';
import type { IndexedHold } from '../state/holds.ts';
import type { Place } from '../state/hold-lists.ts';
import { causeOf, type Cause } from '../core/holds.ts';
import type { Filter } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { matching } from './listing.ts';

/** A hold may be megabytes, so only so many are in memory at once. */
export const HOLDS_AT_ONCE = 250;

/** What a job keeps of a hold until it sends the verdict. */
export interface Picked {
  id: string;
  stage: Stage;
  cause: Cause;
  time: number;
  key: string;
  /** For sorting: the item's offset, and then the held record's, which orders the intents of one item. */
  offsets: [item: bigint, own: bigint];
}

export function pick(hold: Hold): Picked {
  const { id, stage, time, lane, origin } = hold;
  const offsets: Picked['offsets'] = [BigInt(lane?.offset ?? 0), BigInt(origin.offset)];
  return { id, stage, cause: causeOf(hold), time: Date.parse(time), key: verdictKey(hold), offsets };
}

/** The dead letters that a filter matches. Those that arrive meanwhile are left out, so that the scan ends. */
export async function* scan(reader: HoldReader, filter: Filter): AsyncIterable<IndexedHold[]> {
  const { groups } = await matching(reader, 'deadLetters', filter);
  for (const { cause, first, last } of groups) {
    let after: Place | undefined;
    do {
      const places = await reader.lists.places([cause], { from: first, to: last }, HOLDS_AT_ONCE, after);
      const found = await Promise.all(places.map(({ id }) => reader.runtime.holds.get(id)));
      yield found.filter((indexed) => indexed !== undefined);
      after = places[HOLDS_AT_ONCE - 1];
    } while (after);
  }
}

/**
 * Oldest first, except that one key's holds keep the order of their records. Time alone would not give that: holds
 * share milliseconds, and one that has failed twice is younger than those that came after it.
 */
export function inOrder(picked: readonly Picked[]): Picked[] {
  const byTime = picked.toSorted((a, b) => a.time - b.time);
  const byKey = new Map<string, Picked[]>();
  for (const each of byTime) if (!byKey.get(each.key)?.push(each)) byKey.set(each.key, [each]);
  for (const holds of byKey.values()) {
    holds.sort(({ offsets: a }, { offsets: b }) => Number(a[0] - b[0] || a[1] - b[1])).reverse();
  }
  return byTime.map(({ key }) => byKey.get(key)?.pop() as Picked);
}
