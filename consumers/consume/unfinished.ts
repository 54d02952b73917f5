import type { Message } from '../../src/core/message.ts';
import type { Delivery } from './delivery.ts';

const AT_ONCE = Promise.resolve();

/** A delivery that is not finished. `ahead` and `behind` are its nearest unfinished neighbours in the same lane. */
export class Entry implements Delivery {
  readonly message: Message;
  readonly order: number;
  readonly signal: AbortSignal;
  readonly lane: string | undefined;
  readonly bytes: number;
  ahead: Entry | undefined;
  behind: Entry | undefined;
  waiter: { resolve(): void; reject(reason: unknown): void } | undefined;
  #atFront: Promise<void> | undefined;

  constructor(message: Message, order: number, signal: AbortSignal, lane: string | undefined, bytes: number) {
    this.message = message;
    this.order = order;
    this.signal = signal;
    this.lane = lane;
    this.bytes = bytes;
  }

  readonly waitForLane = (): Promise<void> => {
    if (this.#atFront) return this.#atFront;
    if (this.signal.aborted) return Promise.reject(this.signal.reason);
    this.#atFront = this.ahead ? new Promise((resolve, reject) => (this.waiter = { resolve, reject })) : AT_ONCE;
    return this.#atFront;
  };
}

/**
 * One partition's unfinished records, in offset order. Finished records are forgotten, so memory does not grow while an
 * earlier record is stuck, and gaps between offsets do not matter.
 */
export class Unfinished {
  bytes = 0;
  readonly #aborter = new AbortController();
  readonly #lastOfLane = new Map<string, Entry>();
  readonly #entries = new Set<Entry>();

  get count(): number {
    return this.#entries.size;
  }

  get lowestOffset(): number | undefined {
    const [first] = this.#entries;
    return first && Number(first.message.offset);
  }

  add(message: Message, order: number, lane: string | undefined, bytes: number): Entry {
    const entry = new Entry(message, order, this.#aborter.signal, lane, bytes);
    this.#entries.add(entry);
    if (lane !== undefined) {
      entry.ahead = this.#lastOfLane.get(lane);
      if (entry.ahead) entry.ahead.behind = entry;
      this.#lastOfLane.set(lane, entry);
    }
    this.bytes += bytes;
    return entry;
  }

  finish(entry: Entry): void {
    const { ahead, behind, lane } = entry;
    this.#entries.delete(entry);
    if (ahead) ahead.behind = behind;
    if (behind) {
      behind.ahead = ahead;
      if (!ahead) behind.waiter?.resolve();
    } else if (lane !== undefined) {
      if (ahead) this.#lastOfLane.set(lane, ahead);
      else this.#lastOfLane.delete(lane);
    }
    // A handler may keep its delivery, so we clear the links to let the neighbours be garbage collected.
    entry.ahead = entry.behind = undefined;
    this.bytes -= entry.bytes;
  }

  /** Aborts every delivery's signal, and rejects the `waitForLane` calls that are still waiting. */
  abort(reason: Error): void {
    this.#aborter.abort(reason);
    for (const entry of this.#entries) entry.waiter?.reject(reason);
  }
}
