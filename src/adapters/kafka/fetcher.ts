import { onAbort, sleep } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import type { Cursor } from './cursor.ts';
import { check, brokerError, Retries, typeOf, type KafkaFault } from './faults.ts';
import { addressText, type Connection } from './connection.ts';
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

/** Refills each cursor's buffer before it runs out. At most one fetch is in flight to each broker. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #onChange: () => void;
  readonly #tracked = new Map<Cursor, Tracked>();
  readonly #polls = new Map<string, { connection: Connection; long: boolean; cancelled?: true }>();
  #scheduled = false;
  #locating = false;

  /** `onChange` is called after each fetch or leader lookup, since either can change the cursors or `fault`. */
  constructor(cluster: Cluster, onChange: () => void) {
    this.#cluster = cluster;
    this.#onChange = onChange;
    onAbort(cluster.closed, () => this.#tracked.clear());
  }

  /** The reason, if any, that a partition has been failing to fetch for a while. The fetcher keeps retrying. */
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

  /** Looks up `end` for cursors with no recent fetch, so that the lag stays correct while their buffers are full. */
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
      // The error can be ignored here, because the next fetch will run into it too and report it.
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
        if (!this.#locating) void this.#findLeaders(led);
        continue;
      }
      const due = led.filter(({ cursor, inFlight }) => !inFlight && cursor.bufferedBytes < maxBytes / 2);
      if (due.length === 0) continue;
      const poll = this.#polls.get(at);
      if (!poll) {
        void this.#fetch(leader, due, maxBytes, maxWaitMs(led, due));
      } else if (poll.long) {
        // Another partition now needs this broker. A long poll cannot be changed or cancelled, so we disconnect.
        poll.cancelled = true;
        poll.connection.end();
      }
    }
  }

  async #findLeaders(leaderless: Tracked[]): Promise<void> {
    this.#locating = true;
    try {
      await sleep(Math.min(...leaderless.map(({ waitMs }) => waitMs)), this.#cluster.closed);
      const layout = await this.#cluster.layout(leaderless.map(({ cursor }) => cursor.topic));
      for (const each of leaderless) {
        try {
          each.leader = layout.leader(each.cursor);
        } catch (error) {
          failed(each, error);
        }
      }
    } catch (error) {
      for (const each of leaderless) failed(each, error);
    }
    this.#locating = false;
    this.#changed();
  }

  async #fetch(leader: Address, due: Tracked[], maxBytes: number, maxWaitTime: number): Promise<void> {
    const poll = {
      connection: this.#cluster.connection(leader, 'fetch'),
      long: maxWaitTime === LONG_POLL_MS,
      cancelled: undefined,
    };
    this.#polls.set(addressText(leader), poll);
    for (const each of due) each.inFlight = true;
    // The broker serves partitions in request order, and only the first may exceed `maxBytes`. Starting at a random
    // partition ensures that none is starved, even one whose next batch is very large.
    due.unshift(...due.splice(Math.floor(Math.random() * due.length)));
    const topics = due.map(({ cursor: { topic, partition, fetchOffset } }) => ({
      topic,
      partitions: [{ partition, fetchOffset, maxBytes }],
    }));
    try {
      const request = { isolationLevel: READ_COMMITTED, maxWaitTime, minBytes: 1, maxBytes: REPLY_BYTES, topics };
      const asked = new Map(due.map((each) => [nameOf(each.cursor), { each, offset: each.cursor.fetchOffset }]));
      const reply = await poll.connection.send('Fetch', request, maxWaitTime);
      check(reply.errorCode, 'serve a fetch');
      for (const fetched of flatten(reply.responses)) {
        const { each, offset } = asked.get(nameOf(fetched)) ?? {};
        // If the cursor has been moved since the request was sent, the reply is for the wrong place.
        if (!each || each.cursor.fetchOffset !== offset) continue;
        if (fetched.errorCode === 0) each.cursor.accept(fetched);
        else if (typeOf(fetched.errorCode) === 'OFFSET_OUT_OF_RANGE') each.cursor.outOfRange();
        else {
          failed(each, brokerError(fetched.errorCode, `read ${nameOf(fetched)}`));
          continue;
        }
        each.fetchedAt = performance.now();
        each.retries.succeeded();
      }
    } catch (error) {
      if (!poll.cancelled) for (const each of due) failed(each, error);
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
 * Chooses how long the broker may wait for new records. A partition left out of this fetch because its buffer is full
 * cannot be refilled until the fetch returns. So in that case we wait only a quarter of the time since its last refill.
 */
function maxWaitMs(led: Tracked[], due: Tracked[]): number {
  const recovering = due.some(({ retries }) => retries.latest);
  if (led.length === due.length) return recovering ? 0 : LONG_POLL_MS;
  const included = new Set(due);
  const lastRefill = Math.max(...led.filter((each) => !included.has(each)).map(({ fetchedAt }) => fetchedAt));
  return Math.round(clamp((performance.now() - lastRefill) / 4, 5, 1000));
}
