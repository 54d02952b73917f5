import { stringifyJson } from '../../core/json.ts';
import type { RequestPrefix } from '../../core/model.ts';
import { modelFacts } from '../../core/models.ts';

/** The cache can be read once a response has begun, which is usually well before this, even if it ends much later. */
const LONGEST_WARMING_MS = 5000;
/** Low, so that a prefix near the minimum is taken to be cacheable. */
const BYTES_PER_TOKEN = 3;

/** Requests that meet a cold prompt cache together all pay to write it, so one goes ahead of the rest. */
export class CacheWarmth {
  readonly #ttlMs: number;
  #warmUntil: number;
  #warmingUntil: number | undefined;

  constructor(prefix: RequestPrefix) {
    const tools = prefix.tools?.filter((tool) => !('defer_loading' in tool && tool.defer_loading));
    const text = stringifyJson({ ...prefix, tools });
    const longEnough = Buffer.byteLength(text) / BYTES_PER_TOKEN >= (modelFacts(prefix.model)?.minCacheTokens ?? 512);
    this.#ttlMs = text.includes('"ttl":"1h"') ? 3_600_000 : 300_000;
    this.#warmUntil = longEnough && text.includes('"cache_control":{') ? -Infinity : Infinity;
  }

  waitMs(now: number, inFlight: number): number {
    if (now < this.#warmUntil) return 0;
    if (inFlight > 0) return Math.max(0, (this.#warmingUntil ??= now + LONGEST_WARMING_MS) - now);
    // A run of failing items shares one bound, but after a quiet spell the wait starts afresh.
    if (now > (this.#warmingUntil ?? -Infinity) + LONGEST_WARMING_MS) this.#warmingUntil = now + LONGEST_WARMING_MS;
    return 0;
  }

  /** An entry lives from the start of the last request that read or wrote it. */
  answered(startedAt: number): void {
    this.#warmUntil = Math.max(this.#warmUntil, startedAt + this.#ttlMs);
    this.#warmingUntil = undefined;
  }
}
