import { weightOf } from '../../src/adapters/kafka/index.ts';
import type { Flag } from '../../src/core/flag.ts';
import type { Message } from '../../src/core/message.ts';
import type { Handle, LaneOf } from './delivery.ts';
import { Unfinished, type Entry } from './unfinished.ts';

/** Handing out more at once would hold up timers and sockets. */
const RECORDS_A_TURN = 128;

/** Where a partition's records come from. */
export interface Source {
  /** Everything below this has been returned by `next`, or is not a record. */
  readonly position: number;
  readonly ready: boolean;
  next(): Message | undefined;
}

/** A partition's part of the window. */
export class Share<S extends Source = Source> {
  readonly unfinished = new Unfinished();
  readonly source: S;

  constructor(source: S) {
    this.source = source;
  }

  /** The offset that may be committed. */
  get floor(): number {
    return this.unfinished.lowestOffset ?? this.source.position;
  }
}

export interface WindowOptions {
  maxRecords: number;
  maxBytes: number;
  laneOf: LaneOf;
  /** A rejection abandons the record. */
  handle: Handle;
  /** Nothing is handed out while it is shut. */
  backpressure?: Flag;
}

/**
 * Hands out records while the unfinished ones are within bounds. Half of the room is reserved, in equal parts, so that
 * a stuck partition cannot crowd out the others. Partitions take the rest in turn, and the last of it goes to whichever
 * holds the fewest.
 */
export class Window {
  /** Handlers that are running, including those of partitions that have been removed. */
  active = 0;
  /** How many partitions to reserve room for, when some have yet to be added. */
  assigned = 0;
  readonly #options: WindowOptions;
  readonly #shares = new Set<Share>();
  #order = 0;
  #scheduled = false;
  #onIdle: (() => void) | undefined;

  constructor(options: WindowOptions) {
    this.#options = options;
    options.backpressure?.onClear(() => this.wake());
  }

  add(share: Share): void {
    this.#shares.add(share);
    this.wake();
  }

  /** Hands out no more of the partition, and aborts its deliveries' signal. */
  remove(share: Share, reason: Error): void {
    this.#shares.delete(share);
    share.unfinished.abort(reason);
    this.wake();
  }

  /** Resolves when no handler is running. */
  idle(): Promise<void> {
    return this.active === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onIdle = resolve));
  }

  /** To be called when a source may have become ready. */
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
    const shares = [...this.#shares];
    const parts = Math.max(shares.length, this.assigned);
    const ownRecords = Math.floor(maxRecords / 2 / parts);
    const ownBytes = Math.floor(maxBytes / 2 / parts);
    let freeRecords = maxRecords - ownRecords * parts;
    let freeBytes = maxBytes - ownBytes * parts;
    const charge = ({ count, bytes }: Unfinished, sign: 1 | -1) => {
      freeRecords -= sign * Math.max(0, count - ownRecords);
      freeBytes -= sign * Math.max(0, bytes - ownBytes);
    };
    const mayTake = ({ source, unfinished: { count, bytes } }: Share) =>
      source.ready && (count < ownRecords || freeRecords > 0) && (bytes < ownBytes || freeBytes > 0);
    for (const { unfinished } of shares) charge(unfinished, 1);

    // While there is room, favouring the emptiest would starve every key that shares a partition with a stuck one.
    const isScarce = freeRecords <= RECORDS_A_TURN;
    const heightOf = (share?: Share) => (isScarce && share ? share.unfinished.count : 0);

    // Each pass gives one record to each of the emptiest, and takes in the next emptiest when they are level with it.
    const takers = shares
      .filter(mayTake)
      .sort((a, b) => heightOf(a) - heightOf(b))
      .reverse();
    let level: Share[] = [];
    for (let budget = RECORDS_A_TURN; level.length > 0 || takers.length > 0;) {
      const height = heightOf(level[0] ?? takers.at(-1));
      for (let next; (next = takers.at(-1)) && heightOf(next) <= height; takers.pop()) level.push(next);
      level = level.filter((share) => {
        if (!mayTake(share) || !this.#shares.delete(share)) return false;
        // Of equally empty partitions, the one that was served last goes last.
        this.#shares.add(share);
        charge(share.unfinished, -1);
        const handed = this.#handOut(share);
        charge(share.unfinished, 1);
        budget--;
        return handed;
      });
      if (budget <= 0) return this.wake();
    }
  }

  #handOut({ source, unfinished }: Share): boolean {
    const message = source.next();
    if (!message) return false;
    const entry = unfinished.add(message, this.#order++, this.#options.laneOf(message), weightOf(message));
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
      // It stays unfinished, which holds back both the commit and its lane.
    }
    if (--this.active === 0) this.#onIdle?.();
  }
}
