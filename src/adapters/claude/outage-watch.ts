import { backoffMs } from '../../core/waiting.ts';
import { explainProbe, type Failure } from './failure.ts';
import type { Member } from './fleet.ts';

/** After this many failures in a row, a probe is sent without waiting to see whether other requests succeed. */
const STREAK_TO_PROBE = 4;
/** One probe may get a 5xx by chance, so an outage takes this many failed requests, or failed probes, in a row. */
const STREAK_TO_STOP = 12;
const FAILED_PROBES_TO_STOP = 3;
const PROBE_GAP_MS = 100;
const LONGEST_PROBE_GAP_MS = 2000;
/** Probes cost money, so requests in flight get this long to show that the API works before one is sent. */
const PROBE_DELAY_MS = 1000;

interface Waiter {
  /** The number of the last request that had started when the wait began. Only a later one can end the wait. */
  after: number;
  at: number;
  resolve(): void;
}

/**
 * Detects outages of the API. An item may fail through its own fault, so only a failed probe (a minimal test request)
 * declares an outage. An answer to any later request ends it. Requests are numbered as they start, so that they can be
 * ordered without a clock.
 */
export class OutageWatch {
  /** While true, only probes may start. */
  down = false;
  readonly #probe: () => Promise<unknown>;
  readonly #health: Member['health'];
  readonly #waiters: Waiter[] = [];
  #started = 0;
  #streak = 0;
  #failedProbes = 0;
  #downAt = 0;
  #downThrough = 0;
  #probing = false;
  #nextProbeAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  /** `probe` sends a probe, and resolves once its outcome has been reported to this object. */
  constructor(probe: () => Promise<unknown>, health: Member['health']) {
    this.#probe = probe;
    this.#health = health;
  }

  /** Call it as a request starts. It returns the request's number. */
  start(): number {
    return ++this.#started;
  }

  /** Whether the API has been down at any time since that request started. */
  wasDownSince(request: number): boolean {
    return this.#downThrough >= request;
  }

  answered(request: number): void {
    if (this.down) {
      if (request <= this.#downAt) return;
      this.down = false;
      this.#health.clear('model');
    }
    this.#streak = this.#failedProbes = 0;
    if (this.#waiters.length === 0) return;
    const firstUnmet = this.#waiters.findIndex((waiter) => waiter.after >= request);
    for (const waiter of this.#waiters.splice(0, firstUnmet < 0 ? Infinity : firstUnmet)) waiter.resolve();
  }

  itemFailed(): void {
    if (++this.#streak === STREAK_TO_PROBE) this.#schedule();
  }

  probeFailed(request: number, failure: Failure): void {
    this.#streak++;
    this.#failedProbes++;
    const wait = Math.max(backoffMs(this.#failedProbes, PROBE_GAP_MS, LONGEST_PROBE_GAP_MS), failure.retryAfterMs ?? 0);
    this.#nextProbeAt = performance.now() + wait;
    const certain = this.down || failure.kind === 'account' || failure.kind === 'refused';
    if (!certain && this.#streak < STREAK_TO_STOP && this.#failedProbes < FAILED_PROBES_TO_STOP) return;
    this.markDown(request);
    this.#health.report('model', explainProbe(failure));
  }

  /** Stops items until a request later than this probe is answered. Their failures so far are not counted. */
  markDown(probe: number): void {
    this.down = true;
    this.#downAt = probe;
    this.#downThrough = this.#started;
  }

  /** Resolves once a request that starts after this call is answered. If no item provides one, a probe is sent. */
  whenApiWorks(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#waiters.push({ after: this.#started, at: performance.now(), resolve }) === 1) this.#schedule();
    });
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  #dueAt(): number | undefined {
    if (this.down || this.#streak >= STREAK_TO_PROBE) return this.#nextProbeAt;
    const oldest = this.#waiters[0];
    return oldest && Math.max(this.#nextProbeAt, oldest.at + (this.#started > oldest.after ? PROBE_DELAY_MS : 20));
  }

  #schedule(): void {
    if (this.#probing || this.#closed) return;
    clearTimeout(this.#timer);
    const dueAt = this.#dueAt();
    if (dueAt === undefined) return;
    const ms = dueAt - performance.now();
    if (ms > 0) {
      this.#timer = setTimeout(() => this.#schedule(), Math.ceil(ms));
      return;
    }
    this.#probing = true;
    const done = () => {
      this.#probing = false;
      this.#nextProbeAt = Math.max(this.#nextProbeAt, performance.now() + PROBE_GAP_MS);
      this.#schedule();
    };
    this.#probe().then(done, done);
  }
}
