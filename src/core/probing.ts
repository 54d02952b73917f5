import { backoffMs } from './waiting.ts';

const MOST_GAP_MS = 2000;

/** Lets calls go freely while they work. After enough failures in a row, one goes at a time, until one works. */
export class Probing {
  readonly #threshold: number;
  readonly #patienceMs: number;
  #failures = 0;
  #failedProbes = 0;
  #nextProbeAt = 0;

  /** A probe that has not ended after `patienceMs` no longer delays the next. */
  constructor(threshold: number, patienceMs: number) {
    this.#threshold = threshold;
    this.#patienceMs = patienceMs;
  }

  get isDown(): boolean {
    return this.#failures >= this.#threshold;
  }

  waitMs(now: number): number {
    return this.isDown ? Math.max(0, this.#nextProbeAt - now) : 0;
  }

  /** Notes that a call starts. Call the result with whether it worked, or with `undefined` if it showed nothing. */
  start(): (worked: boolean | undefined) => void {
    const isProbe = this.isDown;
    if (isProbe) this.#nextProbeAt = performance.now() + this.#patienceMs;
    return (worked) => {
      if (worked) return this.reset();
      if (worked === false) this.#failures++;
      if (!isProbe || !this.isDown) return;
      const gapMs = worked === false ? backoffMs(this.#failedProbes++, undefined, MOST_GAP_MS) : 0;
      this.#nextProbeAt = performance.now() + gapMs;
    };
  }

  reset(): void {
    this.#failures = this.#failedProbes = this.#nextProbeAt = 0;
  }
}
