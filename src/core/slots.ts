import { Flag } from './flag.ts';
import { onAbort } from './waiting.ts';
import { Heap } from './heap.ts';

/** Probes go first. Items that keep failing get only a small share of the slots, so they cannot slow the rest. */
export type Priority = 'probe' | 'item' | 'failing';

interface Waiter {
  order: number;
  /** Undefined once the waiter has given up. */
  start: (() => void) | undefined;
  reject(reason: unknown): void;
}

/** While other items wait, failing items get one in this many of the starts and of the slots. */
const FAILING_SHARE = 8;
/** This many waiters can fill the slots that come free while more records are being fetched. */
const ENOUGH_WAITERS = 256;
const TRICKLE_GAP_MS = 1000;

/** Runs at most `concurrency` tasks at once. Waiting tasks start by priority, and then lowest `order` first. */
export class Slots {
  /** Is set while so many items wait for a slot that fetching more would only waste memory. */
  readonly backpressure = new Flag();
  readonly #concurrency: number;
  readonly #waitMs: (priority: Priority, inFlight: number) => number;
  readonly #queues: Record<Priority, Heap<Waiter>> = { probe: new Heap(), item: new Heap(), failing: new Heap() };
  #inFlight = 0;
  #failingInFlight = 0;
  #startsSinceFailing = 0;
  #abandoned = 0;
  #paused = false;
  /** Undefined unless trickling. */
  #trickleConcurrency: number | undefined;
  #lastStartAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;

  /** `waitMs` gives the time until a task may start: 0 for now, or Infinity to wait until `wake` is called. */
  constructor(concurrency: number, waitMs: (priority: Priority, inFlight: number) => number = () => 0) {
    this.#concurrency = concurrency;
    this.#waitMs = waitMs;
  }

  /** The signal ends the wait for a slot, and has no effect once the task has started. */
  run<T>(priority: Priority, order: number, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const release = () => {
        this.#inFlight--;
        if (priority === 'failing') this.#failingInFlight--;
        this.wake();
      };
      const waiter: Waiter = {
        order,
        start: () => {
          forget();
          task().then(resolve, reject).then(release, release);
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

  /** While paused, no task starts. Those already running go on. */
  pause(on: boolean): void {
    this.#paused = on;
    this.wake();
  }

  /** While trickling, one task starts a second at most, and only if fewer than `concurrency` are running. */
  trickle(on: boolean, concurrency = this.#concurrency): void {
    this.#trickleConcurrency = on ? concurrency : undefined;
    this.wake();
  }

  /** Starts every waiting task that may start. Call it whenever the result of `waitMs` may have changed. */
  wake(): void {
    this.#startWaiters();
    const waiting = this.#hasWaiter('item') ? this.#queues.item.size : 0;
    this.backpressure.set(waiting >= Math.max(ENOUGH_WAITERS, this.#concurrency / 2));
  }

  #startWaiters(): void {
    while (!this.#paused && this.#inFlight < (this.#trickleConcurrency ?? this.#concurrency)) {
      const priority = this.#nextPriority();
      if (!priority) return;
      const now = performance.now();
      const gapMs = this.#trickleConcurrency ? this.#lastStartAt + TRICKLE_GAP_MS - now : 0;
      const ms = gapMs > 0 ? gapMs : this.#waitMs(priority, this.#inFlight);
      if (ms > 0) return this.#wakeIn(ms);
      this.#lastStartAt = now;
      this.#inFlight++;
      if (priority === 'failing') this.#failingInFlight++;
      this.#startsSinceFailing = priority === 'failing' ? 0 : this.#startsSinceFailing + 1;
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
    if (this.#hasWaiter('failing')) {
      // Even when nothing else waits, failing items get only half the slots, so that new items can start at once.
      const room = this.#failingInFlight < this.#concurrency / (items ? FAILING_SHARE : 2);
      if (room && (!items || this.#startsSinceFailing >= FAILING_SHARE - 1)) return 'failing';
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
    const { item, failing } = this.#queues;
    if (++this.#abandoned < (item.size + failing.size) / 2) return;
    this.#abandoned = 0;
    for (const heap of [item, failing]) heap.keep((waiter) => waiter.start !== undefined);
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
