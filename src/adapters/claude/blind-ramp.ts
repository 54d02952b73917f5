/** How far behind its schedule the ramp may fall, as timers are late. Idle time earns no more than this. */
const SLACK_MS = 50;

/** Paces requests while no header has given a limit: a few start at once, and then their number doubles in time. */
export class BlindRamp {
  readonly endsWithAnswer: boolean;
  readonly #atOnce: number;
  readonly #doublingMs: number;
  #started = 0;
  #nextAt = -Infinity;

  /** The first answer brings the limits, or shows that there are none. It can take many seconds. */
  static untilFirstAnswer(): BlindRamp {
    return new BlindRamp(16, 1000, true);
  }

  /** Bedrock, Vertex and gateways throttle without naming a limit. */
  static after429(): BlindRamp {
    return new BlindRamp(1, 250, false);
  }

  private constructor(atOnce: number, doublingMs: number, endsWithAnswer: boolean) {
    this.#atOnce = atOnce;
    this.#doublingMs = doublingMs;
    this.endsWithAnswer = endsWithAnswer;
  }

  waitMs(now: number): number {
    return this.#nextAt - now;
  }

  started(now: number): void {
    if (++this.#started < this.#atOnce) return;
    this.#nextAt = Math.max(this.#nextAt, now - SLACK_MS) + this.#doublingMs * Math.log2(1 + 1 / this.#started);
  }
}
