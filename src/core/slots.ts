import { Flag } from './flag.ts';
import { onAbort } from './waiting.ts';
import { Heap } from './heap.ts';

/** Probes go first. Suspects are items that keep failing: they get a small share, so that they cannot slow the rest. */
export type Priority = 'probe' | 'item' | 'suspect';

interface Waiter {
  order: number;
  /** Undefined once the waiter has given up. */
  start: (() => void) | undefined;
  reject(reason: unknown): void;
}

/** While other items wait, suspects get one start and one slot in this many. */
const SUSPECT_SHARE = 8;
/** Enough waiting items to fill the slots that come free while more are fetched and opened. */
const LEAST_RESERVE = 256;

/** Runs at most `concurrency` requests at once, the lowest `order` first, whenever `waitMs` allows. */
export class Slots {
  /** Shut while enough items wait for a slot. More would only take up memory, and the collector's time. */
  readonly backpressure = new Flag();
  readonly #concurrency: number;
  readonly #waitMs: (priority: Priority, inFlight: number) => number;
  readonly #queues: Record<Priority, Heap<Waiter>> = { probe: new Heap(), item: new Heap(), suspect: new Heap() };
  #inFlight = 0;
  #suspectsInFlight = 0;
  #startsSinceSuspect = 0;
  #abandoned = 0;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;

  /** `waitMs` gives the time until a request may start: 0 for now, Infinity for "until `wake` is called". */
  constructor(concurrency: number, waitMs: (priority: Priority, inFlight: number) => number) {
    this.#concurrency = concurrency;
    this.#waitMs = waitMs;
  }

  /** The signal ends the wait for a slot, and has no effect once the request has started. */
  run<T>(priority: Priority, order: number, signal: AbortSignal, request: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const release = () => {
        this.#inFlight--;
        if (priority === 'suspect') this.#suspectsInFlight--;
        this.wake();
      };
      const waiter: Waiter = {
        order,
        start: () => {
          forget();
          request().then(resolve, reject).then(release, release);
        },
        reject: (reason) => {
          forget();
          waiter.start = undefined;
          reject(reason);
        },
      };
      const forget = onAbort(signal, () => {
        waiter.reject(signal.reason);
        this.#sweep();
      });
      this.#queues[priority].push(waiter);
      this.wake();
    });
  }

  /** Starts what may start. Call it when something that `waitMs` reads has changed. */
  wake(): void {
    this.#startWhatMay();
    this.backpressure.set(
      this.#hasWaiter('item') && this.#queues.item.size >= Math.max(LEAST_RESERVE, this.#concurrency / 2),
    );
  }

  #startWhatMay(): void {
    while (this.#inFlight < this.#concurrency) {
      const priority = this.#nextPriority();
      if (!priority) return;
      const ms = this.#waitMs(priority, this.#inFlight);
      if (ms > 0) return this.#wakeIn(ms);
      this.#inFlight++;
      this.#startsSinceSuspect++;
      if (priority === 'suspect') {
        this.#suspectsInFlight++;
        this.#startsSinceSuspect = 0;
      }
      this.#queues[priority].pop()?.start?.();
    }
  }

  close(reason: unknown): void {
    clearTimeout(this.#timer);
    for (const heap of Object.values(this.#queues)) while (heap.size > 0) heap.pop()?.reject(reason);
  }

  #nextPriority(): Priority | undefined {
    if (this.#hasWaiter('probe')) return 'probe';
    const items = this.#hasWaiter('item');
    if (this.#hasWaiter('suspect')) {
      // Even on a quiet pipeline, items that hang leave half the slots for what may arrive.
      const room = this.#suspectsInFlight < this.#concurrency / (items ? SUSPECT_SHARE : 2);
      if (room && (!items || this.#startsSinceSuspect >= SUSPECT_SHARE - 1)) return 'suspect';
    }
    return items ? 'item' : undefined;
  }

  #hasWaiter(priority: Priority): boolean {
    const heap = this.#queues[priority];
    while (heap.size > 0 && !heap.peek()?.start) heap.pop();
    return heap.size > 0;
  }

  /** Drops waiters that gave up, which would otherwise pile up during a long pause. */
  #sweep(): void {
    const { item, suspect } = this.#queues;
    if (++this.#abandoned < (item.size + suspect.size) / 2) return;
    this.#abandoned = 0;
    for (const heap of [item, suspect]) heap.keep((waiter) => waiter.start !== undefined);
    this.backpressure.set(false);
  }

  #wakeIn(ms: number): void {
    const at = performance.now() + ms;
    if (at >= this.#timerAt - 1) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(() => {
      this.#timerAt = Infinity;
      this.wake();
    }, Math.ceil(ms));
  }
}
