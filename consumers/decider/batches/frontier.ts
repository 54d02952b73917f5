import { unlessAborted } from '../../../src/core/waiting.ts';

interface Waiter {
  since: number;
  passed: Promise<void>;
  resolve(): void;
}

/** How far a partition has been read ahead, and the items beyond that which wait to be put in a batch. */
export class Frontier {
  /** Each record below this offset is in a batch, or does without one. */
  offset: number;
  /** By offset, in the order in which they began to wait. */
  readonly #waiters = new Map<number, Waiter>();

  constructor(offset: number) {
    this.offset = offset;
  }

  /** When the item that has waited longest began to. */
  get waitingSince(): number | undefined {
    const [first] = this.#waiters.values();
    return first?.since;
  }

  async untilPast(offset: number, signal: AbortSignal): Promise<void> {
    if (offset < this.offset) return;
    let waiter = this.#waiters.get(offset);
    if (!waiter) {
      let resolve = () => {};
      const passed = new Promise<void>((each) => (resolve = each));
      this.#waiters.set(offset, (waiter = { since: Date.now(), passed, resolve }));
    }
    await unlessAborted(waiter.passed, signal);
  }

  moveTo(offset: number): void {
    if (offset <= this.offset) return;
    this.offset = offset;
    for (const [each, { resolve }] of this.#waiters) {
      if (each < offset && this.#waiters.delete(each)) resolve();
    }
  }

  /** Lets the items that began to wait by this time go on without a batch, and says whether there were any. */
  giveUpOn(time: number): boolean {
    let last = -1;
    for (const [offset, { since }] of this.#waiters) if (since <= time) last = Math.max(last, offset);
    this.moveTo(last + 1);
    return last >= 0;
  }
}
