import { estimatedBytes, type RecordSource } from '../../src/adapters/kafka/index.ts';
import type { Flag } from '../../src/core/flag.ts';
import type { Handle, LaneOf } from './delivery.ts';
import { Unfinished, type Entry } from './unfinished.ts';

/** After delivering this many records we yield to the event loop, so that timers and sockets are not delayed. */
const RECORDS_PER_TICK = 128;

/** One partition's part of the window: its unfinished records, and the source of its next ones. */
export class PartitionWindow {
  readonly unfinished = new Unfinished();
  readonly source: RecordSource;

  constructor(source: RecordSource) {
    this.source = source;
  }

  /** Committing any higher offset would lose an unfinished record if the process crashed. */
  get committableOffset(): number {
    return this.unfinished.lowestOffset ?? this.source.position;
  }
}

export interface WindowOptions {
  maxRecords: number;
  maxBytes: number;
  laneOf: LaneOf;
  /** If this rejects, the record stays unfinished and is not retried here. */
  handle: Handle;
  /** No records are delivered while this flag is set. */
  backpressure?: Flag;
}

/**
 * Delivers records to the handler while the unfinished ones are within `maxRecords` and `maxBytes`. Half of that room
 * is reserved, in equal parts per partition, so that a stuck partition cannot crowd out the others. The other half is
 * shared round-robin, except that when it is nearly used up, partitions with the fewest unfinished records go first.
 */
export class Window {
  /** The number of running handlers, including those whose partitions have been removed. */
  active = 0;
  /** The number of partitions assigned to this consumer. Room is reserved even for those not yet added. */
  assigned = 0;
  readonly #options: WindowOptions;
  readonly #partitions = new Set<PartitionWindow>();
  #order = 0;
  #scheduled = false;
  #onIdle: (() => void) | undefined;

  constructor(options: WindowOptions) {
    this.#options = options;
    options.backpressure?.onClear(() => this.wake());
  }

  add(partition: PartitionWindow): PartitionWindow {
    this.#partitions.add(partition);
    this.wake();
    return partition;
  }

  /** Stops delivering the partition's records, and aborts the signal of those already delivered. */
  remove(partition: PartitionWindow, reason: Error): void {
    this.#partitions.delete(partition);
    partition.unfinished.abort(reason);
    this.wake();
  }

  idle(): Promise<void> {
    return this.active === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onIdle = resolve));
  }

  /** Schedules more deliveries. Call it whenever a source may have new records or the window may have room. */
  wake(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#fill();
    });
  }

  #fill(): void {
    const { maxRecords, maxBytes, backpressure } = this.#options;
    if (backpressure?.isSet) return;
    const partitions = [...this.#partitions];
    const parts = Math.max(partitions.length, this.assigned);
    const reservedRecords = Math.floor(maxRecords / 2 / parts);
    const reservedBytes = Math.floor(maxBytes / 2 / parts);
    let freeRecords = maxRecords - reservedRecords * parts;
    let freeBytes = maxBytes - reservedBytes * parts;
    // A partition uses the shared room only for what exceeds its reserved part.
    const charge = ({ count, bytes }: Unfinished, sign: 1 | -1) => {
      freeRecords -= sign * Math.max(0, count - reservedRecords);
      freeBytes -= sign * Math.max(0, bytes - reservedBytes);
    };
    const canDeliver = ({ source, unfinished: { count, bytes } }: PartitionWindow) =>
      source.ready && (count < reservedRecords || freeRecords > 0) && (bytes < reservedBytes || freeBytes > 0);
    for (const { unfinished } of partitions) charge(unfinished, 1);

    // Partitions with fewer unfinished records go first only when room is scarce. Otherwise one stuck key would slow
    // every other key on its partition.
    const isScarce = freeRecords <= RECORDS_PER_TICK;
    const loadOf = (partition?: PartitionWindow) => (isScarce && partition ? partition.unfinished.count : 0);

    // Each pass delivers one record from every partition in `leastLoaded`. A busier partition joins that list once the
    // others have caught up with its load.
    const candidates = partitions
      .filter(canDeliver)
      .sort((a, b) => loadOf(a) - loadOf(b))
      .reverse();
    let leastLoaded: PartitionWindow[] = [];
    for (let budget = RECORDS_PER_TICK; leastLoaded.length > 0 || candidates.length > 0;) {
      const load = loadOf(leastLoaded[0] ?? candidates.at(-1));
      for (let next; (next = candidates.at(-1)) && loadOf(next) <= load; candidates.pop()) leastLoaded.push(next);
      leastLoaded = leastLoaded.filter((partition) => {
        if (!canDeliver(partition) || !this.#partitions.delete(partition)) return false;
        // Deleting and adding the partition moves it to the back, so that equally loaded partitions alternate.
        this.#partitions.add(partition);
        charge(partition.unfinished, -1);
        const delivered = this.#deliver(partition);
        charge(partition.unfinished, 1);
        budget--;
        return delivered;
      });
      if (budget <= 0) return this.wake();
    }
  }

  #deliver({ source, unfinished }: PartitionWindow): boolean {
    const message = source.next();
    if (!message) return false;
    const entry = unfinished.add(message, this.#order++, this.#options.laneOf(message), estimatedBytes(message));
    void this.#run(entry, unfinished);
    return true;
  }

  async #run(entry: Entry, unfinished: Unfinished): Promise<void> {
    this.active++;
    try {
      await this.#options.handle(entry);
      unfinished.finish(entry);
      this.wake();
    } catch {
      // The record stays unfinished, so its offset is not committed and later records in its lane do not proceed.
    }
    if (--this.active === 0) this.#onIdle?.();
  }
}
