import { Flag } from './flag.ts';
import { onAbort } from './waiting.ts';
import { Heap } from './heap.ts';

/** Probes go first. Items that keep failing get only a small share of the slots, so they cannot slow the rest. */
export type Priority = 'probe' | 'item' | 'failing';

interface Waiter {
  order: number;
  share: Share;
  /** Undefined once the waiter has given up. */
  start: (() => void) | undefined;
  reject(reason: unknown): void;
}

/** One of the parties that divide the slots equally, such as a source. */
class Share {
  readonly items = new Heap<Waiter>();
  readonly backpressure = new Flag();
  inFlight = 0;
  /** The number of the last start that went to this share. */
  lastStart = 0;
}

/** While other items wait, failing items get one in this many of the starts and of the slots. */
const FAILING_SHARE = 8;
/** This many waiters can fill the slots that come free while more records are being fetched. */
const ENOUGH_WAITERS = 256;
const TRICKLE_GAP_MS = 1000;

/**
 * Runs at most `concurrency` tasks at once. Waiting tasks start by priority. Among items, the share with the fewest
 * running goes first, and within a share the lowest `order`.
 */
export class Slots {
  readonly #concurrency: number;
  readonly #waitMs: (priority: Priority, inFlight: number) => number;
  readonly #probes = new Heap<Waiter>();
  readonly #failing = new Heap<Waiter>();
  readonly #shares = new Map<string, Share>();
  #starts = 0;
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

  /** Is set while so many of the share's items wait for a slot that fetching more would only waste memory. */
  backpressure(shareName = ''): Flag {
    return this.#share(shareName).backpressure;
  }

  /** The signal ends the wait for a slot, and has no effect once the task has started. */
  run<T>(priority: Priority, order: number, signal: AbortSignal, task: () => Promise<T>, shareName = ''): Promise<T> {
    const share = this.#share(shareName);
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const release = () => {
        this.#inFlight--;
        share.inFlight--;
        if (priority === 'failing') this.#failingInFlight--;
        this.wake();
      };
      const waiter: Waiter = {
        order,
        share,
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
      (priority === 'item' ? share.items : priority === 'probe' ? this.#probes : this.#failing).push(waiter);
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
    const enough = Math.max(ENOUGH_WAITERS, this.#concurrency / 2);
    for (const { items, backpressure } of this.#shares.values())
      backpressure.set(hasWaiter(items) && items.size >= enough);
  }

  #startWaiters(): void {
    while (!this.#paused && this.#inFlight < (this.#trickleConcurrency ?? this.#concurrency)) {
      const [priority, queue] = this.#next() ?? [];
      if (!priority || !queue) return;
      const now = performance.now();
      const gapMs = this.#trickleConcurrency ? this.#lastStartAt + TRICKLE_GAP_MS - now : 0;
      const ms = gapMs > 0 ? gapMs : this.#waitMs(priority, this.#inFlight);
      if (ms > 0) return this.#wakeIn(ms);
      this.#lastStartAt = now;
      this.#inFlight++;
      if (priority === 'failing') this.#failingInFlight++;
      this.#startsSinceFailing = priority === 'failing' ? 0 : this.#startsSinceFailing + 1;
      const { share, start } = queue.pop() as Waiter;
      share.inFlight++;
      share.lastStart = ++this.#starts;
      start?.();
    }
  }

  close(reason: unknown): void {
    clearTimeout(this.#timer);
    for (const heap of this.#queues()) while (heap.size > 0) heap.pop()?.reject(reason);
  }

  #share(name: string): Share {
    let share = this.#shares.get(name);
    if (!share) this.#shares.set(name, (share = new Share()));
    return share;
  }

  #queues(): Heap<Waiter>[] {
    return [this.#probes, this.#failing, ...[...this.#shares.values()].map(({ items }) => items)];
  }

  #next(): [Priority, Heap<Waiter>] | undefined {
    if (hasWaiter(this.#probes)) return ['probe', this.#probes];
    const items = this.#neediestShare()?.items;
    if (hasWaiter(this.#failing)) {
      // Even when nothing else waits, failing items get only half the slots, so that new items can start at once.
      const room = this.#failingInFlight < this.#concurrency / (items ? FAILING_SHARE : 2);
      if (room && (!items || this.#startsSinceFailing >= FAILING_SHARE - 1)) return ['failing', this.#failing];
    }
    return items && ['item', items];
  }

  /** Counting the running tasks, rather than the starts, keeps a share with slow tasks from filling every slot. */
  #neediestShare(): Share | undefined {
    let best: Share | undefined;
    for (const share of this.#shares.values()) {
      if (!hasWaiter(share.items)) continue;
      if (!best || (share.inFlight - best.inFlight || share.lastStart - best.lastStart) < 0) best = share;
    }
    return best;
  }

  /** Drops waiters that gave up, which would otherwise pile up during a long pause. */
  #sweep(): void {
    const queues = this.#queues();
    if (++this.#abandoned < queues.reduce((sum, { size }) => sum + size, 0) / 2) return;
    this.#abandoned = 0;
    for (const heap of queues) heap.keep((waiter) => waiter.start !== undefined);
    for (const { backpressure } of this.#shares.values()) backpressure.set(false);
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

function hasWaiter(heap: Heap<Waiter>): boolean {
  while (heap.size > 0 && !heap.peek()?.start) heap.pop();
  return heap.size > 0;
}
