import { onAbort, sleep } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import type { Cursor } from './cursor.ts';
import { check, refusal, Retries, typeOf, type KafkaFault } from './faults.ts';
import { addressText, type Link } from './link.ts';
import { flatten, groupBy, nameOf } from './partitions.ts';
import { READ_COMMITTED } from './protocol.ts';
import type { Address } from './settings.ts';

const LONG_POLL_MS = 5000;
const REPLY_BYTES = 8 * 1024 * 1024;

interface Tracked {
  cursor: Cursor;
  leader?: Address;
  inFlight: boolean;
  fetchedAt: number;
  retries: Retries;
  waitMs: number;
}

const clamp = (value: number, low: number, high: number) => Math.min(high, Math.max(low, value));

/** Keeps each cursor one fetch ahead of its reader, with one request in flight to each leader. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #onChange: () => void;
  readonly #tracked = new Map<Cursor, Tracked>();
  readonly #polls = new Map<string, { link: Link; long: boolean; cut?: true }>();
  #scheduled = false;
  #locating = false;

  /** `onChange` is called when a cursor may have more to give, has stopped, or `fault` may have changed. */
  constructor(cluster: Cluster, onChange: () => void) {
    this.#cluster = cluster;
    this.#onChange = onChange;
    onAbort(cluster.closed, () => this.#tracked.clear());
  }

  /** Why some partition has not been fetched for a while. It is still being tried. */
  get fault(): KafkaFault | undefined {
    for (const { retries } of this.#tracked.values()) if (retries.lasting) return retries.lasting;
    return undefined;
  }

  add(cursor: Cursor): void {
    this.#tracked.set(cursor, { cursor, inFlight: false, fetchedAt: 0, retries: new Retries(), waitMs: 0 });
    cursor.onRoom = this.#schedule;
    this.#schedule();
  }

  remove(cursor: Cursor): void {
    this.#tracked.delete(cursor);
    cursor.onStop = () => {};
  }

  /** Updates `end` on cursors that have not been fetched lately, as when they are full. Failure leaves it as it was. */
  async refreshEnds(): Promise<void> {
    const stale = [...this.#tracked.values()]
      .filter(({ fetchedAt }) => fetchedAt === 0 || performance.now() - fetchedAt > 2 * LONG_POLL_MS)
      .map(({ cursor }) => cursor);
    if (stale.length === 0) return;
    try {
      const layout = await this.#cluster.layout(stale.map(({ topic }) => topic));
      const ends = new Map((await this.#cluster.offsets(layout, stale, 'end')).map((end) => [nameOf(end), end.offset]));
      for (const cursor of stale) cursor.end = Math.max(cursor.end, ends.get(nameOf(cursor)) ?? 0);
    } catch {
      // Fetching meets the same fault, and reports it.
    }
  }

  readonly #schedule = (): void => {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#plan();
    });
  };

  #plan(): void {
    const wanted = [...this.#tracked.values()].filter(({ cursor }) => cursor.needsFetching);
    const maxBytes = clamp(Math.floor(REPLY_BYTES / wanted.length), 128 * 1024, 1024 * 1024);
    for (const [at, led] of groupBy(wanted, ({ leader }) => leader && addressText(leader))) {
      const leader = led[0]?.leader;
      if (!at || !leader) {
        if (!this.#locating) void this.#locate(led);
        continue;
      }
      const due = led.filter(({ cursor, inFlight }) => !inFlight && cursor.waitingBytes < maxBytes / 2);
      if (due.length === 0) continue;
      const poll = this.#polls.get(at);
      if (!poll) {
        void this.#fetch(leader, due, maxBytes, holdMs(led, due));
      } else if (poll.long) {
        // A partition has come to this leader, and a poll cannot be added to or called back.
        poll.cut = true;
        poll.link.end();
      }
    }
  }

  async #locate(lost: Tracked[]): Promise<void> {
    this.#locating = true;
    try {
      await sleep(Math.min(...lost.map(({ waitMs }) => waitMs)), this.#cluster.closed);
      const layout = await this.#cluster.layout(lost.map(({ cursor }) => cursor.topic));
      for (const each of lost) {
        try {
          each.leader = layout.leader(each.cursor);
        } catch (error) {
          failed(each, error);
        }
      }
    } catch (error) {
      for (const each of lost) failed(each, error);
    }
    this.#locating = false;
    this.#changed();
  }

  async #fetch(leader: Address, due: Tracked[], maxBytes: number, maxWaitTime: number): Promise<void> {
    const poll = { link: this.#cluster.link(leader, 'fetch'), long: maxWaitTime === LONG_POLL_MS, cut: undefined };
    this.#polls.set(addressText(leader), poll);
    for (const each of due) each.inFlight = true;
    // The broker fills its reply in this order, and lets only the first partition with records exceed `maxBytes`.
    due.unshift(...due.splice(Math.floor(Math.random() * due.length)));
    const topics = due.map(({ cursor: { topic, partition, fetchOffset } }) => ({
      topic,
      partitions: [{ partition, fetchOffset, maxBytes }],
    }));
    try {
      const request = { isolationLevel: READ_COMMITTED, maxWaitTime, minBytes: 1, maxBytes: REPLY_BYTES, topics };
      const reply = await poll.link.send('Fetch', request, maxWaitTime);
      check(reply.errorCode, 'serve a fetch');
      const asked = new Map(due.map((each) => [nameOf(each.cursor), each]));
      for (const fetched of flatten(reply.responses)) {
        const each = asked.get(nameOf(fetched));
        if (!each) continue;
        if (fetched.errorCode === 0) each.cursor.accept(fetched);
        else if (typeOf(fetched.errorCode) === 'OFFSET_OUT_OF_RANGE') each.cursor.outOfRange();
        else {
          failed(each, refusal(fetched.errorCode, `read ${nameOf(fetched)}`));
          continue;
        }
        each.fetchedAt = performance.now();
        each.retries.succeeded();
      }
    } catch (error) {
      if (!poll.cut) for (const each of due) failed(each, error);
    }
    for (const each of due) each.inFlight = false;
    this.#polls.delete(addressText(leader));
    this.#changed();
  }

  #changed(): void {
    if (this.#cluster.closed.aborted) return;
    this.#onChange();
    this.#schedule();
  }
}

function failed(each: Tracked, error: unknown): void {
  each.leader = undefined;
  each.waitMs = each.retries.failed(error);
}

/**
 * How long the broker may hold a fetch that finds nothing. A partition left out for being full must wait for that
 * fetch before it is refilled, so the hold is short next to the time that its last refill has lasted.
 */
function holdMs(led: Tracked[], due: Tracked[]): number {
  const recovering = due.some(({ retries }) => retries.latest);
  if (led.length === due.length) return recovering ? 0 : LONG_POLL_MS;
  const included = new Set(due);
  const lastRefill = Math.max(...led.filter((each) => !included.has(each)).map(({ fetchedAt }) => fetchedAt));
  return Math.round(clamp((performance.now() - lastRefill) / 4, 5, 1000));
}
