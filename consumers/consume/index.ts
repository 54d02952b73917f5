import {
  Cursor,
  Fetcher,
  Membership,
  nameOf,
  type Cluster,
  type Kafka,
  type Partition,
  type Position,
} from '../../src/adapters/kafka/index.ts';
import type { Health, Log } from '../../src/core/health.ts';
import type { Flag } from '../../src/core/flag.ts';
import { onAbort, unlessAborted } from '../../src/core/waiting.ts';
import { laneOfKey, type Handle, type LaneOf } from './delivery.ts';
import { persistent, total } from './guards.ts';
import { Share, Window } from './window.ts';

export type { Delivery } from './delivery.ts';

export interface ConsumeOptions {
  kafka: Kafka;
  group: string;
  /** `from` is where a group that is new to the topic starts: `earliest` by default. */
  topics: readonly { topic: string; from?: 'earliest' | 'latest' }[];
  /** Called at once for every record in the window, concurrently, in offset order on each partition. */
  handle: Handle;
  /** By default, the record's key. */
  laneOf?: LaneOf;
  /** The most unfinished records: 10,000 by default. */
  maxRecords?: number;
  /** Their most bytes, give or take a record for each partition: 64 MB by default. */
  maxBytes?: number;
  /** No more records are handed out while it is shut, though there is room for them. */
  backpressure?: Flag;
  /** How long the group waits for a silent member before it moves its partitions: 30 s by default. */
  sessionTimeoutMs?: number;
  log: Log;
  health: Health;
}

export interface Consumer {
  /**
   * Starts no more records, aborts the signals, waits up to the deadline for running handlers, commits and leaves.
   * If Kafka does not answer, it returns at most four seconds after that wait.
   */
  stop(deadlineMs: number): Promise<void>;
  /** Handlers that are running. */
  readonly active: number;
  /** Records of this member's partitions that are unfinished or still to come. Gaps count until they are reached. */
  lag(): number;
}

/** Resolves once the group is joined. Faults, before that and after, are reported and retried until `kafka` closes. */
export async function consume(options: ConsumeOptions): Promise<Consumer> {
  const consumer = new GroupConsumer(options);
  await consumer.join();
  return consumer;
}

const REFRESH_LAG_MS = 5000;

class GroupConsumer implements Consumer {
  readonly #options: ConsumeOptions;
  readonly #cluster: Cluster;
  readonly #fetcher: Fetcher;
  readonly #window: Window;
  readonly #membership: Membership;
  readonly #shares = new Map<string, Share<Cursor>>();
  #stopped: Promise<void> | undefined;

  constructor(options: ConsumeOptions) {
    const { kafka, group, topics, log, health } = options;
    this.#options = options;
    this.#cluster = kafka.connect();
    this.#window = new Window({
      maxRecords: options.maxRecords ?? 10_000,
      maxBytes: options.maxBytes ?? 64 * 1024 * 1024,
      backpressure: options.backpressure,
      laneOf: options.laneOf ? total(options.laneOf, log) : laneOfKey,
      handle: persistent(options.handle, this.#part('handler'), log, health),
    });
    this.#fetcher = new Fetcher(this.#cluster, () => {
      this.#window.wake();
      this.#report('fetching', this.#fetcher.fault?.message);
    });
    this.#membership = new Membership(this.#cluster, {
      group,
      topics,
      sessionTimeoutMs: options.sessionTimeoutMs ?? 30_000,
      positions: () =>
        Array.from(this.#shares.values(), ({ source: { topic, partition }, floor }) => ({
          topic,
          partition,
          offset: floor,
        })),
      retain: (partitions) => this.#retain(partitions),
      own: (position) => this.#own(position),
      onTrouble: (why) => this.#report('membership', why),
    });
    const lagTimer = setInterval(() => void this.#fetcher.refreshEnds(), REFRESH_LAG_MS).unref();
    onAbort(this.#cluster.closed, () => clearInterval(lagTimer));
  }

  get active(): number {
    return this.#window.active;
  }

  lag(): number {
    let lag = 0;
    for (const { source, unfinished } of this.#shares.values()) {
      lag += unfinished.count + Math.max(0, source.end - source.position);
    }
    return lag;
  }

  async join(): Promise<void> {
    try {
      await unlessAborted(this.#membership.joined, this.#cluster.closed);
      await this.#fetcher.refreshEnds();
    } catch (error) {
      await this.stop(0);
      throw error;
    }
  }

  stop(deadlineMs: number): Promise<void> {
    return (this.#stopped ??= this.#stop(deadlineMs));
  }

  async #stop(deadlineMs: number): Promise<void> {
    const { group, log } = this.#options;
    const reason = new DOMException('The consumer is stopping.', 'AbortError');
    for (const share of this.#shares.values()) this.#halt(share, reason);
    // Heartbeats and commits go on meanwhile.
    await waitAtMost(this.#window.idle(), deadlineMs);
    if (!(await this.#membership.leave())) {
      log.warn({ group }, 'the last commit failed, so some finished records will be delivered again');
    }
    this.#cluster.close();
    this.#report('fetching', undefined);
    this.#report('membership', undefined);
  }

  #own(position: Position): void {
    const name = nameOf(position);
    const held = this.#shares.get(name);
    // An offset beyond ours means that another member had the partition in between.
    if (held && position.offset <= held.floor) return;
    if (held) this.#lose(name, held);
    if (this.#stopped) return;

    const cursor = new Cursor(position);
    const mend = `Stop group ${this.#options.group}, set its offset with kafka-consumer-groups --reset-offsets, and start it again.`;
    cursor.onStop = ({ message }) => this.#report(name, `${message} ${mend}`);
    const share = new Share(cursor);
    this.#shares.set(name, share);
    this.#fetcher.add(cursor);
    this.#window.add(share);
    this.#options.log.debug({ group: this.#options.group, ...position }, 'partition assigned');
  }

  #retain(partitions: Partition[]): void {
    this.#window.assigned = partitions.length;
    const kept = new Set(partitions.map(nameOf));
    for (const [name, share] of this.#shares) if (!kept.has(name)) this.#lose(name, share);
    this.#report('fetching', this.#fetcher.fault?.message);
  }

  #lose(name: string, share: Share<Cursor>): void {
    this.#shares.delete(name);
    this.#halt(share, new DOMException(`Partition ${name} is no longer this consumer's.`, 'AbortError'));
    this.#report(name, undefined);
  }

  #halt(share: Share<Cursor>, reason: Error): void {
    this.#fetcher.remove(share.source);
    this.#window.remove(share, reason);
  }

  #part(name: string): string {
    return `kafka group ${this.#options.group}: ${name}`;
  }

  #report(name: string, why: string | undefined): void {
    if (why) this.#options.health.report(this.#part(name), why);
    else this.#options.health.clear(this.#part(name));
  }
}

async function waitAtMost(promise: Promise<void>, ms: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(resolve, Math.min(ms, 2 ** 31 - 1))))]);
  clearTimeout(timer);
}
