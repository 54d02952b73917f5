import type { Message } from '../../src/core/message.ts';
import type { Delivery } from './delivery.ts';

const AT_ONCE = Promise.resolve();

/** A delivery, linked to its unfinished neighbours in the partition and in the lane. */
export class Entry implements Delivery {
  readonly message: Message;
  readonly order: number;
  readonly signal: AbortSignal;
  readonly lane: string | undefined;
  readonly bytes: number;
  previous: Entry | undefined;
  next: Entry | undefined;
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
    return (this.#atFront = this.ahead
      ? new Promise((resolve, reject) => (this.waiter = { resolve, reject }))
      : AT_ONCE);
  };
}

/**
 * One partition's unfinished records, in offset order and by lane. A finished record leaves no trace, so memory does
 * not grow above a stuck one, and nothing depends on offsets being consecutive. An abandoned record simply stays.
 */
export class Unfinished {
  count = 0;
  bytes = 0;
  readonly #aborter = new AbortController();
  readonly #lastOfLane = new Map<string, Entry>();
  #first: Entry | undefined;
  #last: Entry | undefined;

  get lowestOffset(): number | undefined {
    return this.#first && Number(this.#first.message.offset);
  }

  add(message: Message, order: number, lane: string | undefined, bytes: number): Entry {
    const entry = new Entry(message, order, this.#aborter.signal, lane, bytes);
    entry.previous = this.#last;
    if (this.#last) this.#last.next = entry;
    else this.#first = entry;
    this.#last = entry;

    if (lane !== undefined) {
      entry.ahead = this.#lastOfLane.get(lane);
      if (entry.ahead) entry.ahead.behind = entry;
      this.#lastOfLane.set(lane, entry);
    }
    this.count++;
    this.bytes += bytes;
    return entry;
  }

  finish(entry: Entry): void {
    const { previous, next, ahead, behind, lane } = entry;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;

    if (ahead) ahead.behind = behind;
    if (behind) {
      behind.ahead = ahead;
      if (!ahead) behind.waiter?.resolve();
    } else if (lane !== undefined) {
      if (ahead) this.#lastOfLane.set(lane, ahead);
      else this.#lastOfLane.delete(lane);
    }
    // A delivery that a handler keeps must not keep its neighbours alive.
    entry.previous = entry.next = entry.ahead = entry.behind = undefined;
    this.count--;
    this.bytes -= entry.bytes;
  }

  /** Aborts the deliveries' signal. No turn is given after this. */
  abort(reason: Error): void {
    this.#aborter.abort(reason);
    for (let entry = this.#first; entry; entry = entry.next) entry.waiter?.reject(reason);
  }
}
