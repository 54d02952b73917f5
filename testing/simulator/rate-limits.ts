import { UsageError } from '../../src/core/errors.ts';
import { ApiError } from './api-error.ts';

/** Limits per minute, applied to each model separately. A limit that is left out does not apply. */
export interface RateLimits {
  requests?: number;
  /** Counts uncached input and cache writes, but not cache reads. */
  inputTokens?: number;
  outputTokens?: number;
  /** Input and output together, as a workspace may limit them. */
  tokens?: number;
  /** How many seconds of each limit may be spent at once: 60 by default, 1 for an API that enforces per second. */
  burstSeconds?: number;
}

export function checkRateLimits(limits: RateLimits): void {
  for (const [name, value] of Object.entries(limits)) {
    if (!['requests', 'inputTokens', 'outputTokens', 'tokens', 'burstSeconds'].includes(name)) {
      throw new UsageError(
        `rateLimits.${name} is unknown: use requests, inputTokens, outputTokens, tokens or burstSeconds.`,
      );
    }
    if (value !== undefined && !(Number.isFinite(value) && value > 0)) {
      throw new UsageError(`rateLimits.${name} must be a number above 0: leave it out for no limit.`);
    }
  }
}

class Bucket {
  readonly #name: string;
  readonly #limit: number;
  readonly #depth: number;
  #level: number;
  #at = Date.now();

  constructor(name: string, limit: number, burstSeconds: number) {
    this.#name = name;
    this.#limit = limit;
    this.#level = this.#depth = Math.max(1, (limit * burstSeconds) / 60);
  }

  level(now: number): number {
    this.#level = Math.min(this.#depth, this.#level + (Math.max(0, now - this.#at) * this.#limit) / 60_000);
    this.#at = now;
    return this.#level;
  }

  /** A cost larger than the bucket is admitted once the bucket is full, and takes its level below zero. */
  waitMs(cost: number, now: number): number {
    return (Math.max(0, Math.min(cost, this.#depth) - this.level(now)) * 60_000) / this.#limit;
  }

  take(cost: number, now: number): void {
    this.#level = this.level(now) - cost;
  }

  refusal(waitMs: number): ApiError {
    const message = `This request would exceed your organization's rate limit of ${this.#limit} ${this.#name.replace('-', ' ')} per minute.`;
    return new ApiError(429, { message, retryAfter: Math.ceil(waitMs / 1000) });
  }

  describe(headers: Record<string, string>, now: number, name = this.#name): void {
    const level = Math.max(0, this.level(now));
    const remaining = name === 'requests' ? Math.floor(level) : Math.round(level / 1000) * 1000;
    const fullAt = Math.ceil((now + this.waitMs(Infinity, now)) / 1000) * 1000;
    headers[`anthropic-ratelimit-${name}-limit`] = String(this.#limit);
    headers[`anthropic-ratelimit-${name}-remaining`] = String(remaining);
    headers[`anthropic-ratelimit-${name}-reset`] = new Date(fullAt).toISOString().replace('.000', '');
  }
}

/** The token buckets of one model. */
export class RateLimiter {
  readonly #requests?: Bucket;
  readonly #input?: Bucket;
  readonly #output?: Bucket;
  readonly #total?: Bucket;

  constructor({ requests, inputTokens, outputTokens, tokens, burstSeconds = 60 }: RateLimits) {
    if (requests) this.#requests = new Bucket('requests', requests, burstSeconds);
    if (inputTokens) this.#input = new Bucket('input-tokens', inputTokens, burstSeconds);
    if (outputTokens) this.#output = new Bucket('output-tokens', outputTokens, burstSeconds);
    if (tokens) this.#total = new Bucket('tokens', tokens, burstSeconds);
  }

  /** Charges the request, or throws a 429 and charges nothing. Output tokens are charged later, once known. */
  admit(inputTokens: number, now: number): void {
    const buckets = [this.#requests, this.#input, this.#output, this.#total];
    const waits = [1, inputTokens, 1, inputTokens].map((cost, index) => buckets[index]?.waitMs(cost, now) ?? 0);
    const longest = Math.max(...waits);
    if (longest > 0) throw buckets[waits.indexOf(longest)]!.refusal(longest);
    this.#requests?.take(1, now);
    this.#input?.take(inputTokens, now);
    this.#total?.take(inputTokens, now);
  }

  chargeOutput(tokens: number, now: number): void {
    this.#output?.take(tokens, now);
    this.#total?.take(tokens, now);
  }

  describe(headers: Record<string, string>, now: number): void {
    const [input, output] = [this.#input, this.#output];
    for (const bucket of [this.#requests, input, output]) bucket?.describe(headers, now);
    const tightest = input && output && output.level(now) < input.level(now) ? output : (input ?? output);
    (this.#total ?? tightest)?.describe(headers, now, 'tokens');
  }
}
