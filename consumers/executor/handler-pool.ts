import { Slots } from '../../src/core/slots.ts';
import { Breaker } from '../../src/core/breaker.ts';
import { describeError } from '../../src/core/errors.ts';
import type { Health } from '../../src/core/health.ts';
import { Flag } from '../../src/core/flag.ts';
import { backoffMs, sleep, unlessAborted } from '../../src/core/waiting.ts';
import type { Delivery } from '../consume/index.ts';

const TRICKLE_GAP_MS = 1000;
/** However many calls wait for a tool that is down, about this many are tried in each backoff. */
const TRIES_A_BACKOFF = 20;

/** As much as may be shown of a handler's error. An HTTP status tells a wrong secret from an outage. */
export function describeFailure(error: unknown): ReturnType<typeof describeError> {
  const status: unknown = error instanceof Object && Reflect.get(error, 'status');
  const isHttp = typeof status === 'number' && status >= 100 && status < 600;
  return { ...describeError(error), ...(isHttp && { error: `HTTP ${status}` }) };
}

/** Decides when handlers may run: so many at once, none in a pause, and few while their target is failing. */
export class HandlerPool {
  readonly #slots: Slots;
  readonly #health: Health;
  readonly #breaker: Breaker;
  readonly #down = new Map<string, { waiting: number; latch: Flag }>();
  #paused = false;
  #trickling = false;
  #lastStartAt = 0;

  constructor(concurrency: number, health: Health) {
    this.#health = health;
    this.#slots = new Slots(concurrency, () => {
      if (this.#paused) return Infinity;
      return this.#trickling ? this.#lastStartAt + TRICKLE_GAP_MS - performance.now() : 0;
    });
    this.#breaker = new Breaker((tripped) => {
      this.#trickling = tripped;
      this.#slots.wake();
      if (!tripped) return health.clear('writes');
      health.report('writes', 'Most writes end in doubt, so handlers run at a trickle. See `intentgate dlq list`.');
    });
  }

  /** Shut while enough calls wait for a slot. */
  get backpressure(): Flag {
    return this.#slots.backpressure;
  }

  run<T>({ order, signal }: Delivery, code: () => Promise<T>): Promise<T> {
    return this.#slots.run('item', order, signal, () => {
      this.#lastStartAt = performance.now();
      return code();
    });
  }

  pause(paused: boolean): void {
    this.#paused = paused;
    this.#slots.wake();
  }

  async backOff(tool: string, failures: number, error: unknown, signal: AbortSignal): Promise<void> {
    const down = this.#down.get(tool) ?? { waiting: 0, latch: new Flag() };
    this.#down.set(tool, down);
    down.latch.set(true);
    const ms = backoffMs(failures) * Math.max(1, ++down.waiting / TRIES_A_BACKOFF);
    if (failures > 0)
      this.#health.report(
        `tool ${tool}`,
        `The handler of ${tool} is failing (${describeFailure(error).error}). Its intents wait.`,
      );
    const done = new AbortController();
    try {
      // Another call's success shortens the wait, and does not end it: this call may be the only one that fails.
      const recovered = down.latch.whenClear(done.signal).then(() => sleep(backoffMs(failures) / 4, done.signal));
      await unlessAborted(Promise.race([sleep(ms, done.signal), recovered]), signal);
    } finally {
      done.abort();
      if (--down.waiting === 0 && signal.aborted) this.#health.clear(`tool ${tool}`);
    }
  }

  ended(tool: string, { isWrite, inDoubt }: { isWrite: boolean; inDoubt: boolean }): void {
    if (isWrite) this.#breaker.record(!inDoubt);
    const down = this.#down.get(tool);
    if (!inDoubt) down?.latch.set(false);
    if (down?.waiting === 0) this.#health.clear(`tool ${tool}`);
  }

  close(): void {
    this.#slots.close(new Error('The executor has stopped.'));
  }
}
