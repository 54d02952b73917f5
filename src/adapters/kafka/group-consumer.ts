import type { Log } from '../../core/health.ts';
import { onAbort, unlessAborted } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import { Cursor, type RecordSource, type SecondSource } from './cursor.ts';
import { Fetcher } from './fetcher.ts';
import type { Kafka } from './kafka.ts';
import { Membership, type GroupOptions } from './membership.ts';
import { nameOf, type Partition, type Position } from './partitions.ts';

const REFRESH_LAG_MS = 5000;

interface GroupConsumerOptions<Work> extends Required<GroupOptions> {
  log: Log;
  /** Says how many partitions this member now has, before `onAssigned` is called for the new ones. */
  onRebalance(partitionCount: number): void;
  /** Starts work on a partition. The `committableOffset` of the result is committed about once a second. */
  onAssigned(source: RecordSource): Work;
  /** Ends work on a partition, because it was lost or the consumer is stopping. */
  onRevoked(work: Work, reason: Error): void;
  /** Called when a source may have become ready. */
  onRecords(): void;
  /** Reports why a part of the consumer is failing. `why` is undefined when that part works. */
  onTrouble(part: string, why: string | undefined): void;
}

/** Joins a consumer group, fetches the assigned partitions, and commits the offsets that its user says are safe. */
export class GroupConsumer<Work extends { readonly committableOffset: number }> {
  readonly #options: GroupConsumerOptions<Work>;
  readonly #cluster: Cluster;
  readonly #fetcher: Fetcher;
  /** A fetch can name a partition only once, so records that are read again have a fetcher of their own. */
  readonly #refetcher: Fetcher;
  readonly #membership: Membership;
  readonly #assigned = new Map<string, { cursor: Cursor; work: Work }>();
  #stopped: Promise<void> | undefined;

  constructor(kafka: Kafka, options: GroupConsumerOptions<Work>) {
    this.#options = options;
    this.#cluster = kafka.connect();
    const onFetched = () => {
      options.onRecords();
      this.#reportFetching();
    };
    this.#fetcher = new Fetcher(this.#cluster, onFetched);
    this.#refetcher = new Fetcher(this.#cluster.child(), onFetched);
    this.#membership = new Membership(this.#cluster, {
      ...options,
      offsetsToCommit: () =>
        Array.from(this.#assigned.values(), ({ cursor: { topic, partition }, work }) => {
          return { topic, partition, offset: work.committableOffset };
        }),
      onAssignment: (partitions) => this.#revokeAllExcept(partitions),
      onStartOffset: (position) => this.#assign(position),
      onTrouble: (why) => options.onTrouble('membership', why),
    });
    const lagTimer = setInterval(() => void this.#fetcher.refreshEnds(), REFRESH_LAG_MS).unref();
    onAbort(this.#cluster.closed, () => clearInterval(lagTimer));
  }

  get assigned(): Work[] {
    return Array.from(this.#assigned.values(), ({ work }) => work);
  }

  async join(): Promise<void> {
    try {
      await unlessAborted(this.#membership.joined, this.#cluster.closed);
      await this.#fetcher.refreshEnds();
    } catch (error) {
      await this.stop(async () => {});
      throw error;
    }
  }

  /** Revokes every partition, awaits `drain` while heartbeats and commits continue, then commits and leaves. */
  stop(drain: () => Promise<void>): Promise<void> {
    return (this.#stopped ??= this.#stop(drain));
  }

  async #stop(drain: () => Promise<void>): Promise<void> {
    const { group, log, onTrouble } = this.#options;
    for (const each of this.#assigned.values()) this.#halt(each, 'The consumer is stopping.');
    await drain();
    if (!(await this.#membership.leave())) {
      log.warn({ group }, 'the last commit failed, so some finished records will be delivered again');
    }
    this.#cluster.close();
    onTrouble('fetching', undefined);
    onTrouble('membership', undefined);
  }

  #assign(position: Position): void {
    const { group, log, onAssigned, onTrouble } = this.#options;
    const name = nameOf(position);
    const current = this.#assigned.get(name);
    // Work continues across a rebalance, unless the group's offset shows that another member got further meanwhile.
    if (current && position.offset <= current.work.committableOffset) return;
    if (current) this.#revoke(name, current);
    if (this.#stopped) return;

    const cursor = new Cursor(position);
    const remedy = `Stop group ${group}, set its offset with kafka-consumer-groups --reset-offsets, and start it again.`;
    cursor.onStop = ({ message }) => onTrouble(name, `${message} ${remedy}`);
    this.#fetcher.add(cursor);
    const source = Object.assign(cursor, { readAgain: (offset: number) => this.#readAgain(cursor, offset) });
    this.#assigned.set(name, { cursor, work: onAssigned(source) });
    log.debug({ group, ...position }, 'partition assigned');
  }

  #revokeAllExcept(partitions: Partition[]): void {
    this.#options.onRebalance(partitions.length);
    const kept = new Set(partitions.map(nameOf));
    for (const [name, each] of this.#assigned) if (!kept.has(name)) this.#revoke(name, each);
    this.#reportFetching();
  }

  #reportFetching(): void {
    this.#options.onTrouble('fetching', (this.#fetcher.fault ?? this.#refetcher.fault)?.message);
  }

  #readAgain(first: Cursor, offset: number): SecondSource {
    const cursor = new Cursor({ topic: first.topic, partition: first.partition, offset }, first.position);
    cursor.onStop = first.onStop;
    this.#refetcher.add(cursor);
    return Object.assign(cursor, { close: () => this.#refetcher.remove(cursor) });
  }

  #revoke(name: string, assigned: { cursor: Cursor; work: Work }): void {
    this.#assigned.delete(name);
    this.#halt(assigned, `Partition ${name} is no longer this consumer's.`);
    this.#options.onTrouble(name, undefined);
  }

  #halt({ cursor, work }: { cursor: Cursor; work: Work }, why: string): void {
    this.#fetcher.remove(cursor);
    this.#options.onRevoked(work, new DOMException(why, 'AbortError'));
  }
}
