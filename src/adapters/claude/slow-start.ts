/** Timers fire late, so the schedule may catch up by this much. The cap prevents a burst after an idle period. */
const SLACK_MS = 50;

/** Paces requests while the rate limit is unknown. A few start at once, then the total doubles every `doublingMs`. */
export class SlowStart {
  readonly #pace: { atOnce: number; doublingMs: number };
  #started = 0;
  #nextAt = -Infinity;

  constructor(pace: { atOnce: number; doublingMs: number }) {
    this.#pace = pace;
  }

  waitMs(now: number): number {
    return this.#nextAt - now;
  }

  started(now: number): void {
    if (++this.#started < this.#pace.atOnce) return;
    this.#nextAt = Math.max(this.#nextAt, now - SLACK_MS) + this.#pace.doublingMs * Math.log2(1 + 1 / this.#started);
  }
}
