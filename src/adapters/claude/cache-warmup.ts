import { stringifyJson } from '../../core/json.ts';
import type { RequestPrefix } from '../../core/model.ts';
import { modelFacts } from '../../core/models.ts';

/** The longest wait for the first request. It fills the cache as its response begins, usually well within this. */
const LONGEST_WARMING_MS = 5000;
/** This overestimates tokens on purpose, so that a prefix near the minimum length is treated as cacheable. */
const BYTES_PER_TOKEN = 3;

/** While the prompt cache is empty, sends one request ahead of the rest. Otherwise each would pay to write it. */
export class CacheWarmup {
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
    // If the first request fails, the next keeps its deadline, so that failing items cannot delay the rest for ever. A
    // new deadline is set only when the old one is long past.
    if (now > (this.#warmingUntil ?? -Infinity) + LONGEST_WARMING_MS) this.#warmingUntil = now + LONGEST_WARMING_MS;
    return 0;
  }

  /** The API counts a cache entry's lifetime from the start of the last request that read or wrote it. */
  answered(startedAt: number): void {
    this.#warmUntil = Math.max(this.#warmUntil, startedAt + this.#ttlMs);
    this.#warmingUntil = undefined;
  }
}
