import { Slots } from '../../src/core/slots.ts';
import { Breaker } from '../../src/core/breaker.ts';
import { describeError } from '../../src/adapters/describe-error.ts';
import type { Health } from '../../src/core/health.ts';
import { Flag } from '../../src/core/flag.ts';
import { backoffMs, sleep, unlessAborted } from '../../src/core/waiting.ts';
import type { Delivery } from '../consume/index.ts';

/** When more calls than this wait for a tool that is down, each waits longer, so the total retry rate stays level. */
const TRIES_A_BACKOFF = 20;

/** Describes a handler's error without its message, which may quote an item. An HTTP status is safe to show. */
export function describeFailure(error: unknown): ReturnType<typeof describeError> {
  const status: unknown = error instanceof Object && Reflect.get(error, 'status');
  const isHttp = typeof status === 'number' && status >= 100 && status < 600;
  return { ...describeError(error), ...(isHttp && { error: `HTTP ${status}` }) };
}

/** Limits how many handlers run at once, stops them during a pause, and slows them while their service is failing. */
export class HandlerPool {
  /** Is set while so many calls wait for a slot that the consumer should stop handing out records. */
  readonly backpressure: Flag;
  readonly #slots: Slots;
  readonly #health: Health;
  readonly #breaker: Breaker;
  readonly #down = new Map<string, { waiting: number; failing: Flag }>();

  constructor(concurrency: number, health: Health) {
    this.#health = health;
    this.#slots = new Slots(concurrency);
    this.backpressure = this.#slots.backpressure();
    this.#breaker = new Breaker((tripped) => {
      this.#slots.trickle(tripped);
      if (!tripped) return health.clear('writes');
      health.report('writes', 'Most writes end in doubt, so handlers run at a trickle. See `intentgate dlq list`.');
    });
  }

  run<T>({ order, signal }: Delivery, code: () => Promise<T>): Promise<T> {
    return this.#slots.run('item', order, signal, code);
  }

  pause(paused: boolean): void {
    this.#slots.pause(paused);
  }

  async backOff(tool: string, failures: number, error: unknown, signal: AbortSignal): Promise<void> {
    const down = this.#down.get(tool) ?? { waiting: 0, failing: new Flag() };
    this.#down.set(tool, down);
    down.failing.set(true);
    const ms = backoffMs(failures) * Math.max(1, ++down.waiting / TRIES_A_BACKOFF);
    if (failures > 0)
      this.#health.report(
        `tool ${tool}`,
        `The handler of ${tool} is failing (${describeFailure(error).error}). Its intents wait.`,
      );
    const done = new AbortController();
    try {
      // Another call's success shortens this wait but does not end it, as this call may fail for its own reasons.
      const recovered = down.failing.whenClear(done.signal).then(() => sleep(backoffMs(failures) / 4, done.signal));
      await unlessAborted(Promise.race([sleep(ms, done.signal), recovered]), signal);
    } finally {
      done.abort();
      if (--down.waiting === 0 && signal.aborted) this.#health.clear(`tool ${tool}`);
    }
  }

  ended(tool: string, { isWrite, inDoubt }: { isWrite: boolean; inDoubt: boolean }): void {
    if (isWrite) this.#breaker.record(!inDoubt);
    const down = this.#down.get(tool);
    if (!inDoubt) down?.failing.set(false);
    if (down?.waiting === 0) this.#health.clear(`tool ${tool}`);
  }

  close(): void {
    this.#slots.close(new Error('The executor has stopped.'));
  }
}
