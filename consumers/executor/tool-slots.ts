import { Breaker } from '../../src/core/breaker.ts';
import { retryAfterMs, ToolError } from '../../src/core/errors.ts';
import { DEFAULT_TIMEOUT_MS, type Handler } from '../../src/core/execute/definition.ts';
import type { Ran } from '../../src/core/execute/task.ts';
import { LONG_WAIT_MS, type Health } from '../../src/core/health.ts';
import { Probing } from '../../src/core/probing.ts';
import { Slots } from '../../src/core/slots.ts';
import { Pace, type ProcessSlots, type SlotUser } from './tool-limits.ts';

/** A tool is down once the first tries of this many calls in a row have failed. Fewer may be the calls' own fault. */
const FAILURES_TO_BE_DOWN = 5;

/** One try of a task's handler. */
export interface Try {
  order: number;
  share: string;
  signal: AbortSignal;
  /** How many earlier tries of the task have failed. */
  failures: number;
  /** It is only asked whether a write happened. That shows nothing of whether writes work, so it is never a probe. */
  isLookUp: boolean;
  /** Runs in the slot, before `call`. If it gives false, there is no call. */
  prepare(): Promise<boolean>;
  call(): Promise<Ran>;
}

export interface ToolSettings extends Pick<Handler, 'perSecond' | 'timeoutMs'> {
  name: string;
  concurrency: number;
  leavesSpare: boolean;
}

/** A `ToolError` is an answer, so it shows that the service works. */
const hasWorked = (ran: Ran | undefined) => ran && ('returned' in ran || ran.threw instanceof ToolError);

/** Decides when each call of one tool may start. While the tool is down, one call at a time probes it. */
export class ToolSlots implements SlotUser {
  running = 0;
  readonly leavesSpare: boolean;
  /** The error of the latest call that failed. */
  lastError: unknown;
  readonly #name: string;
  readonly #health: Health;
  readonly #process: ProcessSlots;
  readonly #pace: Pace;
  readonly #breaker: Breaker;
  readonly #slots: Slots;
  readonly #probing: Probing;
  /** Retries pass through these first, so that calls which fail for their own reasons are not sent often either. */
  readonly #retrySlots: Slots;
  readonly #retryProbing: Probing;
  /** Until when a tool that is down has asked, with `Retry-After`, for no calls. */
  #askedUntil = 0;
  #isPaused = false;

  constructor(settings: ToolSettings, process: ProcessSlots, health: Health) {
    const { name, timeoutMs = DEFAULT_TIMEOUT_MS } = settings;
    this.leavesSpare = settings.leavesSpare;
    this.#name = name;
    this.#health = health;
    this.#process = process;
    this.#pace = new Pace(settings.perSecond);
    const patienceMs = Math.min(LONG_WAIT_MS, 2 * timeoutMs + 1000);
    this.#probing = new Probing(FAILURES_TO_BE_DOWN, patienceMs);
    this.#retryProbing = new Probing(1, patienceMs);
    this.#slots = new Slots(settings.concurrency, (priority) => this.#waitMs(priority === 'probe'));
    this.#retrySlots = new Slots(Infinity, () => this.#retryProbing.waitMs(performance.now()));
    this.#breaker = new Breaker((tripped) => {
      this.#slots.trickle(tripped);
      if (!tripped) return health.clear(`writes ${name}`);
      const why = `Most writes of ${name} end in doubt, so they run at a trickle. See \`intentgate dlq list\`.`;
      health.report(`writes ${name}`, why);
    });
  }

  get isDown(): boolean {
    return this.#probing.isDown;
  }

  run(attempt: Try): Promise<Ran | undefined> {
    if (attempt.failures === 0) return this.#runInSlot(attempt);
    // Calls that have failed least go first, as they are the likeliest to work.
    return this.#retrySlots.run('item', attempt.failures, attempt.signal, async () => {
      const ended = this.#retryProbing.start();
      let ran: Ran | undefined;
      try {
        return (ran = await this.#runInSlot(attempt));
      } finally {
        ended(hasWorked(ran));
      }
    });
  }

  writeEnded(inDoubt: boolean): void {
    this.#breaker.record(!inDoubt);
  }

  pause(on: boolean): void {
    this.#isPaused = on;
    this.#slots.pause(on);
  }

  wake(): void {
    this.#slots.wake();
  }

  close(reason: Error): void {
    this.#slots.close(reason);
    this.#retrySlots.close(reason);
  }

  #waitMs(isLookUp: boolean): number {
    const now = performance.now();
    const ms = Math.max(this.#askedUntil - now, isLookUp ? 0 : this.#probing.waitMs(now), this.#pace.waitMs(now));
    return ms > 0 ? ms : this.#process.hasRoomFor(this) ? 0 : Infinity;
  }

  #runInSlot(attempt: Try): Promise<Ran | undefined> {
    const { order, share, signal, failures, isLookUp } = attempt;
    const priority = isLookUp ? 'probe' : failures > 0 ? 'failing' : 'item';
    let hasStarted = false;
    const start = () => {
      hasStarted = true;
      return this.#call(attempt);
    };
    const running = this.#slots.run(priority, order, signal, start, share);
    return this.#health.reportIfLong(`tool ${this.#name} wait`, () => this.#whyLong(hasStarted), running);
  }

  async #call(attempt: Try): Promise<Ran | undefined> {
    const wasDown = this.isDown;
    const ended = attempt.isLookUp ? undefined : this.#probing.start();
    this.#process.take(this);
    this.#pace.start();
    let ran: Ran | undefined;
    try {
      if (!(await this.#pace.prepare(() => attempt.prepare()))) return undefined;
      this.wake();
      return (ran = await attempt.call());
    } finally {
      const worked = hasWorked(ran);
      // A retry that fails again does not count towards the tool's being down.
      ended?.(worked === false && attempt.failures > 0 && !wasDown ? undefined : worked);
      if (ran && 'threw' in ran && !worked) this.#noteFailure(ran.threw);
      if (wasDown && !this.isDown) this.#resumeRetries();
      this.#process.release(this);
    }
  }

  #noteFailure(error: unknown): void {
    this.lastError = error;
    // A limit on one customer must not stop the calls of others, so only a tool that is down waits as a whole.
    if (this.isDown) this.#askedUntil = Math.max(this.#askedUntil, performance.now() + retryAfterMs(error));
  }

  #resumeRetries(): void {
    this.#retryProbing.reset();
    this.#retrySlots.wake();
  }

  #whyLong(hasStarted: boolean): string {
    const name = this.#name;
    const waited = `Intents for ${name} have waited over a minute`;
    if (this.#isPaused) return `${waited}, because the executor is paused.`;
    if (this.isDown) return `${waited}, because its handler is failing.`;
    if (hasStarted) return `${waited} for its handler to answer.`;
    return `${waited} for a slot. Its calls are slow, or \`concurrency\` or \`perSecond\` is too low.`;
  }
}
