import { onAbort, sleep } from '../../core/waiting.ts';
import { BufferBudget } from './buffer-budget.ts';
import type { Cluster, Layout } from './cluster.ts';
import type { Cursor } from './cursor.ts';
import { check, brokerError, Retries, typeOf, KafkaFault } from './faults.ts';
import { addressText, type Connection } from './connection.ts';
import { verifiedLeader, type Leader } from './leader.ts';
import { flatten, groupBy, nameOf } from './partitions.ts';
import { READ_COMMITTED, type Fetched } from './protocol.ts';
import type { Address } from './settings.ts';

const LONG_POLL_MS = 5000;
const REPLY_BYTES = 8 * 1024 * 1024;
/** Fetches name a topic, not its id. After a pause this long, it might have been deleted and made again unnoticed. */
const VERIFIED_MS = 1000;
/** While memory is short, a buffer that nobody has read for this long is given up. */
const IDLE_MS = 3000;

interface Tracked {
  cursor: Cursor;
  /** Where to fetch from. It is cleared by a failure, and `known` is not. */
  leader?: Address;
  known?: Leader;
  verifiedAt: number;
  /** The cursor's `reads` when idle buffers were last looked for, if it had a buffer then. */
  reads?: number;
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
  readonly #budget = new BufferBudget();
  #scheduled = false;
  #releasing = false;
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
    this.#tracked.set(cursor, {
      cursor,
      inFlight: false,
      fetchedAt: 0,
      verifiedAt: 0,
      retries: new Retries(),
      waitMs: 0,
    });
    cursor.budget = this.#budget;
    cursor.onRoom = this.#schedule;
    this.#schedule();
  }

  remove(cursor: Cursor): void {
    this.#tracked.delete(cursor);
    cursor.onStop = cursor.onDiverged = () => {};
    cursor.release();
  }

  /** Notices a leader that has moved or a topic that was made again, even if the old broker still serves fetches. */
  async checkLeaders(): Promise<void> {
    const all = [...this.#tracked.values()];
    if (all.length === 0) return;
    const before = all.map(({ known }) => known?.epoch);
    try {
      const layout = await this.#cluster.layout(topicsOf(all), { askNext: true });
      await Promise.allSettled(all.map((each) => this.#verify(each, layout)));
    } catch {
      // Fetches run into the same error, and report it.
    }
    if (all.some(({ known }, index) => known?.epoch !== before[index])) this.#changed();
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
    if (this.#budget.hasRefused && this.#budget.mayUnpack()) {
      this.#budget.hasRefused = false;
      this.#onChange();
    }
    if (this.#budget.isSpent && !this.#releasing) void this.#releaseIdle();
    if (!this.#budget.mayFetch) return;
    const wanted = [...this.#tracked.values()].filter(({ cursor }) => cursor.needsFetching);
    const maxBytes = clamp(Math.floor(REPLY_BYTES / wanted.length), 64 * 1024, 1024 * 1024);
    for (const [at, led] of groupBy(wanted, ({ leader }) => leader && addressText(leader))) {
      const leader = led[0]?.leader;
      if (!at || !leader) {
        if (!this.#locating) void this.#findLeaders(led);
        continue;
      }
      const due = led.filter(
        ({ cursor, inFlight }) => !inFlight && !cursor.isDormant && cursor.bufferedBytes < maxBytes / 2,
      );
      if (due.length === 0) continue;
      const poll = this.#polls.get(at);
      if (!poll) {
        void this.#fetch(leader, due, maxBytes, maxWaitMs(led, due));
      } else if (poll.long && poll.connection.throttledMs === 0) {
        // Another partition now needs this broker. A long poll cannot be changed or cancelled, so we disconnect.
        poll.cancelled = true;
        poll.connection.end();
      }
    }
  }

  /** Keeps partitions that are not being read, as when they are stuck, from taking the memory that others need. */
  async #releaseIdle(): Promise<void> {
    this.#releasing = true;
    for (const each of this.#tracked.values()) each.reads = each.cursor.hasBuffer ? each.cursor.reads : undefined;
    await sleep(IDLE_MS, this.#cluster.closed).catch(() => {});
    for (const { cursor, reads } of this.#tracked.values()) {
      if (this.#budget.isSpent && reads === cursor.reads) cursor.release();
    }
    this.#releasing = false;
    this.#changed();
  }

  async #verify(each: Tracked, layout: Layout): Promise<void> {
    const leader = await verifiedLeader(this.#cluster, layout, each.cursor, each.known);
    each.leader = leader?.address;
    each.known = leader;
    each.verifiedAt = performance.now();
  }

  async #verifyAll(some: Tracked[]): Promise<void> {
    const layout = await this.#cluster.layout(topicsOf(some));
    await Promise.all(some.map((each) => this.#verify(each, layout).catch((error: unknown) => failed(each, error))));
  }

  async #findLeaders(leaderless: Tracked[]): Promise<void> {
    this.#locating = true;
    try {
      await sleep(Math.min(...leaderless.map(({ waitMs }) => waitMs)), this.#cluster.closed);
      await this.#verifyAll(leaderless);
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
    try {
      const unverified = due.filter(({ verifiedAt }) => performance.now() - verifiedAt > VERIFIED_MS);
      if (unverified.length > 0) await this.#verifyAll(unverified);
      const still = due.filter((each) => each.leader && addressText(each.leader) === addressText(leader));
      if (still.length > 0) await this.#request(poll.connection, still, maxBytes, maxWaitTime);
    } catch (error) {
      if (!poll.cancelled) for (const each of due) failed(each, error);
    }
    for (const each of due) each.inFlight = false;
    this.#polls.delete(addressText(leader));
    this.#changed();
  }

  async #request(connection: Connection, due: Tracked[], maxBytes: number, maxWaitTime: number): Promise<void> {
    // With the epoch, a broker that is no longer the leader refuses the fetch, instead of serving it as a follower.
    const topics = due.map(({ cursor: { topic, partition, fetchOffset }, known }) => ({
      topic,
      partitions: [{ partition, fetchOffset, maxBytes, currentLeaderEpoch: known?.epoch }],
    }));
    const asked = new Map(
      due.map((each) => [nameOf(each.cursor), { each, offset: each.cursor.fetchOffset, known: each.known }]),
    );
    const request = { isolationLevel: READ_COMMITTED, maxWaitTime, minBytes: 1, maxBytes: REPLY_BYTES, topics };
    const reply = await connection.send('Fetch', request, maxWaitTime);
    check(reply.errorCode, 'serve a fetch');
    for (const fetched of flatten(reply.responses)) {
      const { each, offset, known } = asked.get(nameOf(fetched)) ?? {};
      // The reply is of no use if the cursor or the leader has moved since the request was sent.
      if (!each || !this.#tracked.has(each.cursor)) continue;
      if (each.cursor.fetchOffset === offset && each.known?.epoch === known?.epoch) receive(each, fetched);
    }
  }

  #changed(): void {
    if (this.#cluster.closed.aborted) return;
    this.#onChange();
    this.#schedule();
  }
}

function topicsOf(some: Tracked[]): string[] {
  return some.map(({ cursor }) => cursor.topic);
}

function receive(each: Tracked, fetched: Fetched): void {
  const { cursor, retries } = each;
  const type = typeOf(fetched.errorCode);
  if (type === 'NONE') cursor.accept(fetched);
  else if (type !== 'OFFSET_OUT_OF_RANGE')
    return failed(each, brokerError(fetched.errorCode, `read ${nameOf(cursor)}`));
  else if (retries.latest?.type === type) cursor.outOfRange();
  // The first time, the leader is looked up again, which shows whether the log was truncated or made again.
  else return failed(each, new KafkaFault(type, `An offset of ${nameOf(cursor)} is out of range.`, true));
  each.fetchedAt = each.verifiedAt = performance.now();
  retries.succeeded();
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
