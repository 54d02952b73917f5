import { GroupConsumer, type GroupOptions, type Kafka, type ProgressStore } from '../../src/adapters/kafka/index.ts';
import type { Health, Log } from '../../src/core/health.ts';
import type { Flag } from '../../src/core/flag.ts';
import { delaysOf } from './delays.ts';
import { laneOfKey, type Handle, type LaneOf } from './delivery.ts';
import { persistent, withKeyFallback } from './guards.ts';
import type { PartitionWindow } from './partition-window.ts';
import { Window } from './window.ts';

export { SetAside, type Delivery } from './delivery.ts';

const REPORT_EVERY_MS = 5000;
const TOO_MANY_ASIDE =
  'So many records are set aside that their partitions are not read further. Mend what they wait for.';

export interface ConsumeOptions extends GroupOptions {
  kafka: Kafka;
  /** Tells this consumer's reports from those of another member of the group in the same process. */
  label?: string;
  /** Called for each record in offset order, without waiting for earlier calls to finish. */
  handle: Handle;
  /** By default, a record's lane is its key. */
  laneOf?: LaneOf;
  /** The limit on how many records may be in memory at once. The default is 10,000. */
  maxRecords?: number;
  /** The limit on their size, 64 MB by default. Large records may exceed it by a quarter, and one record more. */
  maxBytes?: number;
  /** No records of a topic are delivered while its flag is set, even if the limits leave room for them. */
  backpressure?: (topic: string) => Flag;
  /** With this, a finished record is not delivered again even if the group's offsets are reset or lost. */
  progressStore?: ProgressStore;
  log: Log;
  health: Health;
}

export interface Consumer {
  /**
   * Stops delivering records, aborts the handlers' signals and waits up to the deadline for them to end. It then
   * commits and leaves the group, which takes at most four more seconds if Kafka does not answer.
   */
  stop(deadlineMs: number): Promise<void>;
  /** The number of handlers that are running. */
  readonly active: number;
  /** Counts this member's unfinished and undelivered records. Offset gaps not yet reached are counted too. */
  lag(): number;
}

/** Resolves once the group is joined. Kafka faults are reported to `health` and retried until `kafka` is closed. */
export async function consume(options: ConsumeOptions): Promise<Consumer> {
  const { kafka, group, topics, sessionTimeoutMs = 30_000, log, health } = options;
  const member = options.label ? `${group} (${options.label})` : group;
  const part = (name: string) => `kafka group ${member}: ${name}`;
  const window = new Window({
    maxRecords: options.maxRecords ?? 10_000,
    maxBytes: options.maxBytes ?? 64 * 1024 * 1024,
    laneOf: options.laneOf ? withKeyFallback(options.laneOf, log) : laneOfKey,
    handle: persistent(options.handle, part('handler'), log, health),
  });
  const consumer = new GroupConsumer<PartitionWindow>(kafka, {
    group,
    topics,
    sessionTimeoutMs,
    log,
    progressStore: options.progressStore,
    onRebalance: (partitionCount) => (window.assigned = partitionCount),
    onAssigned: (source) => window.add(source, options.backpressure?.(source.topic)),
    onRevoked: (partition, reason) => window.remove(partition, reason),
    onRecords: () => window.wake(),
    onTrouble: (name, why) => (why ? health.report(part(name), why) : health.clear(part(name))),
  });
  await consumer.join();
  function report(partitions: PartitionWindow[]): void {
    health.noteDelays(member, delaysOf(partitions, performance.now()));
    if (partitions.every(({ mayReadOn }) => mayReadOn)) health.clear(part('window'));
    else health.report(part('window'), TOO_MANY_ASIDE);
  }
  const reportTimer = setInterval(() => report(consumer.assigned), REPORT_EVERY_MS).unref();
  const lagOf = ({ source, unfinished }: PartitionWindow) =>
    unfinished.entries.size + Math.max(0, source.end - source.position);
  return {
    stop(deadlineMs) {
      clearInterval(reportTimer);
      report([]);
      return consumer.stop(() => waitAtMost(window.idle(), deadlineMs));
    },
    lag: () => consumer.assigned.reduce((sum, partition) => sum + lagOf(partition), 0),
    get active() {
      return window.active;
    },
  };
}

async function waitAtMost(promise: Promise<void>, ms: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(resolve, Math.min(ms, 2 ** 31 - 1))))]);
  clearTimeout(timer);
}
