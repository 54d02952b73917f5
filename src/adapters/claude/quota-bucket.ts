import type { ReplyHeaders } from './receiver.ts';

/** The pace stays just under the limit, so that uneven network delays do not cause a 429. */
const HEADROOM = 0.995;
/** The API's remaining quota counts as low when it is under this share of the most that it has reported. */
const LOW_WATER = 0.4;
const SLOWEST = 0.05;

/**
 * A token bucket that paces one worker on one of the API's rate limits. The API may enforce a per-minute limit second
 * by second, so requests are spread evenly. A request may start whenever the level is not negative, and its cost may
 * then take the level below zero.
 */
export class QuotaBucket {
  /** This worker's part of the limit. */
  share = 1;
  readonly #limitHeader: string;
  readonly #remainingHeader: string;
  readonly #rounding: number;
  /** The limit for all workers together, per millisecond. It is zero until a response header has given it. */
  #rate = 0;
  #level = 0;
  #levelAt = 0;
  #remaining = 0;
  #remainingAt = 0;
  #capacity = 0;
  #used = 0;
  #blocked = false;

  constructor(name: 'requests' | 'input-tokens' | 'output-tokens' | 'tokens') {
    this.#limitHeader = `anthropic-ratelimit-${name}-limit`;
    this.#remainingHeader = `anthropic-ratelimit-${name}-remaining`;
    this.#rounding = name === 'requests' ? 1 : 500;
  }

  get known(): boolean {
    return this.#rate > 0;
  }

  /** Whether the last response showed the remaining quota as low, or as too small to tell from zero. */
  get low(): boolean {
    return this.known && this.#remaining <= Math.max(this.#rounding, this.#capacity * LOW_WATER);
  }

  /** `speed`, from 0 to 1, scales the pace down while the worker is ramping up. */
  waitMs(now: number, speed: number): number {
    if (!this.known) return 0;
    const pace = this.#rate * HEADROOM * this.share * speed * this.#slowdown(now);
    const burst = this.share * Math.min(this.#rate * 1000, this.#capacity / 3);
    this.#level = Math.min(burst, this.#level + (now - this.#levelAt) * pace);
    this.#levelAt = now;
    if (this.#level >= 0) return 0;
    this.#blocked = true;
    return -this.#level / pace;
  }

  /** A negative amount refunds an estimate that was too high. */
  take(amount: number): void {
    if (!this.known) return;
    this.#level -= amount;
    this.#used += amount;
  }

  limitIn(headers: ReplyHeaders): number {
    return Number(headers.get(this.#limitHeader));
  }

  read(headers: ReplyHeaders, now: number): void {
    const limit = this.limitIn(headers);
    if (!(limit > 0 && limit < Infinity)) return;
    if (!this.known) this.#levelAt = now;
    if (this.#rate !== limit / 60_000) this.#capacity = 0;
    this.#rate = limit / 60_000;
    const remaining = Number(headers.get(this.#remainingHeader) ?? limit);
    // The API rounds this count, so a reported zero may not mean that the quota is used up.
    this.#remaining = (remaining > 0 ? Math.min(remaining, limit) : 0) + this.#rounding;
    this.#remainingAt = now;
    this.#capacity = Math.max(this.#capacity, this.#remaining);
    // With over half of the API's quota left, there is no need to wait out a large past cost, such as writing the
    // prompt cache. So the debt is cut to about a second's worth.
    if (this.#remaining > limit / 2) this.#level = Math.max(this.#level, -Math.max(1, this.#rate * 1000 * this.share));
  }

  /** Estimates the share of the limit that this worker wants, from its use since the last call of this method. */
  demand(elapsedMs: number): number {
    const wanted = this.#blocked ? 1 : this.known ? (1.25 * this.#used) / (this.#rate * elapsedMs) : 0;
    this.#used = 0;
    this.#blocked = false;
    return Math.min(1, Math.max(0.01, wanted));
  }

  /**
   * A factor that lowers the pace as the API's remaining quota runs low, which is the only sign that other programs use
   * the same quota. Every worker sees the same figure, so together they settle on what those programs leave.
   */
  #slowdown(now: number): number {
    const refilled = Math.max(0, now - this.#remainingAt - 1000) * this.#rate;
    return Math.max(SLOWEST, Math.min(1, (this.#remaining + refilled) / (this.#capacity * LOW_WATER)));
  }
}

/** Max-min fairness: small demands are met in full, larger ones split the rest, and any surplus is shared evenly. */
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
