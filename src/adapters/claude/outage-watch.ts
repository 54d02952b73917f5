import type { Health } from '../../core/health.ts';
import { backoffMs } from '../../core/waiting.ts';
import { explainProbe, type Failure } from './outcome.ts';

/** This many failures in a row send a probe without waiting for other requests to settle the matter. */
const STREAK_TO_PROBE = 4;
/** A probe that meets a 5xx may be unlucky. It stops the work only at the end of this many failures in a row. */
const STREAK_TO_STOP = 12;
const FAILED_PROBES_TO_STOP = 3;
const PROBE_GAP_MS = 100;
const LONGEST_PROBE_GAP_MS = 2000;
/** How long requests in flight get to show that the API works before a probe is bought. */
const PATIENCE_MS = 1000;

interface Doubt {
  /** The last request that had started when the doubt arose. */
  after: number;
  at: number;
  settle(): void;
}

/**
 * Knows whether the API works. An item's failure proves nothing, so only a probe can stop the work, and any answer
 * to a later request resumes it. Requests are numbered as they start, so that "later" needs no clock.
 */
export class OutageWatch {
  readonly #probe: () => Promise<unknown>;
  readonly #health: Health;
  readonly #doubts: Doubt[] = [];
  #started = 0;
  #streak = 0;
  #failedProbes = 0;
  #down = false;
  #downAt = 0;
  #downThrough = 0;
  #probing = false;
  #nextProbeAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  /** `probe` sends one, and resolves once its outcome has been reported here. */
  constructor(probe: () => Promise<unknown>, health: Health) {
    this.#probe = probe;
    this.#health = health;
  }

  /** While true, only probes may start. */
  get down(): boolean {
    return this.#down;
  }

  /** Numbers a request. */
  start(): number {
    return ++this.#started;
  }

  /** Whether the API has been down at any time since that request started. */
  wasDownSince(request: number): boolean {
    return this.#downThrough >= request;
  }

  answered(request: number): void {
    if (this.#down) {
      if (request <= this.#downAt) return;
      this.#down = false;
      this.#health.clear('model');
    }
    this.#streak = this.#failedProbes = 0;
    if (this.#doubts.length === 0) return;
    const open = this.#doubts.findIndex((doubt) => doubt.after >= request);
    for (const doubt of this.#doubts.splice(0, open < 0 ? Infinity : open)) doubt.settle();
  }

  itemFailed(): void {
    if (++this.#streak === STREAK_TO_PROBE) this.#schedule();
  }

  probeFailed(request: number, failure: Failure): void {
    this.#streak++;
    this.#failedProbes++;
    const wait = Math.max(backoffMs(this.#failedProbes, PROBE_GAP_MS, LONGEST_PROBE_GAP_MS), failure.retryAfterMs ?? 0);
    this.#nextProbeAt = performance.now() + wait;
    const certain = this.#down || failure.kind === 'account' || failure.kind === 'refused';
    if (!certain && this.#streak < STREAK_TO_STOP && this.#failedProbes < FAILED_PROBES_TO_STOP) return;
    this.stop(request);
    this.#health.report('model', explainProbe(failure));
  }

  /** Holds the items until a request later than this probe is answered, and excuses their failures so far. */
  stop(probe: number): void {
    this.#down = true;
    this.#downAt = probe;
    this.#downThrough = this.#started;
  }

  /** Resolves when a request that starts after now has been answered. It is a probe if no other comes. */
  proof(): Promise<void> {
    return new Promise((settle) => {
      if (this.#doubts.push({ after: this.#started, at: performance.now(), settle }) === 1) this.#schedule();
    });
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  #dueAt(): number | undefined {
    if (this.#down || this.#streak >= STREAK_TO_PROBE) return this.#nextProbeAt;
    const oldest = this.#doubts[0];
    return oldest && Math.max(this.#nextProbeAt, oldest.at + (this.#started > oldest.after ? PATIENCE_MS : 20));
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
