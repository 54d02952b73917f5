import type { ReplyHeaders } from './transport.ts';

/** Just under the limit, so that jitter on the way does not add up to a 429. */
const HEADROOM = 0.995;
/** The API's bucket counts as low under this share of the most that it has been seen to hold. */
const LOW_WATER = 0.4;
const SLOWEST = 0.05;

/**
 * Paces one worker on one of the API's limits. The API may enforce a limit by the second, so the pace is even, and
 * does not spend a minute's worth at once. A request may start when the level is not negative, and may leave a debt.
 */
export class QuotaBucket {
  /** This worker's part of the limit. */
  share = 1;
  readonly #limitHeader: string;
  readonly #remainingHeader: string;
  readonly #rounding: number;
  /** The whole limit, by the millisecond. Zero until a header has given it. */
  #rate = 0;
  #level = 0;
  #levelAt = 0;
  #remaining = 0;
  #remainingAt = 0;
  #capacity = 0;
  #used = 0;
  #blocked = false;

  constructor(name: 'requests' | 'input-tokens' | 'output-tokens') {
    this.#limitHeader = `anthropic-ratelimit-${name}-limit`;
    this.#remainingHeader = `anthropic-ratelimit-${name}-remaining`;
    this.#rounding = name === 'requests' ? 1 : 500;
  }

  get known(): boolean {
    return this.#rate > 0;
  }

  /** Whether the API's bucket was low, or empty as far as rounding shows, at the last reading. */
  get low(): boolean {
    return this.known && this.#remaining <= Math.max(this.#rounding, this.#capacity * LOW_WATER);
  }

  /** `speed` is the part of the usual pace that the ramp allows. */
  waitMs(now: number, speed: number): number {
    if (!this.known) return 0;
    const pace = this.#rate * HEADROOM * this.share * speed * this.#room(now);
    const burst = this.share * Math.min(this.#rate * 1000, this.#capacity / 3);
    this.#level = Math.min(burst, this.#level + (now - this.#levelAt) * pace);
    this.#levelAt = now;
    if (this.#level >= 0) return 0;
    this.#blocked = true;
    return -this.#level / pace;
  }

  /** A negative amount gives back what an estimate took too much. */
  take(amount: number): void {
    if (!this.known) return;
    this.#level -= amount;
    this.#used += amount;
  }

  read(headers: ReplyHeaders, now: number): void {
    const limit = Number(headers.get(this.#limitHeader));
    if (!(limit > 0 && limit < Infinity)) return;
    if (!this.known) this.#levelAt = now;
    if (this.#rate !== limit / 60_000) this.#capacity = 0;
    this.#rate = limit / 60_000;
    const remaining = Number(headers.get(this.#remainingHeader) ?? limit);
    // Counts are rounded, so zero does not mean empty.
    this.#remaining = (remaining > 0 ? Math.min(remaining, limit) : 0) + this.#rounding;
    this.#remainingAt = now;
    this.#capacity = Math.max(this.#capacity, this.#remaining);
    // The API has absorbed whatever ran up the debt, such as the writing of a large prefix to the cache.
    if (this.#remaining > limit / 2) this.#level = Math.max(this.#level, -Math.max(1, this.#rate * 1000 * this.share));
  }

  /** The share of the limit that the worker wants, judging by the time since it was last asked. */
  demand(elapsedMs: number): number {
    const wanted = this.#blocked ? 1 : this.known ? (1.25 * this.#used) / (this.#rate * elapsedMs) : 0;
    this.#used = 0;
    this.#blocked = false;
    return Math.min(1, Math.max(0.01, wanted));
  }

  /**
   * Slows down as the API's own bucket runs low. That is the only sign of other programs on the quota, and all
   * workers see it alike, so together they settle on what the others leave.
   */
  #room(now: number): number {
    const refilled = Math.max(0, now - this.#remainingAt - 1000) * this.#rate;
    return Math.max(SLOWEST, Math.min(1, (this.#remaining + refilled) / (this.#capacity * LOW_WATER)));
  }
}

/** Max-min fairness: modest demands are met, the rest split what is left, and anything spare is shared evenly. */
export function fairShare(own: number, others: number[]): number {
  const demands = [own, ...others].sort((a, b) => a - b);
  let left = 1;
  for (const [index, demand] of demands.entries()) {
    const even = left / (demands.length - index);
    if (demand >= even) return Math.min(own, even);
    left -= demand;
  }
  return own + left / demands.length;
}
