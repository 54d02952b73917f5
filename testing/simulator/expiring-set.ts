/** Keys that lapse some time after their last use, as the API's prompt and grammar caches do. */
export class ExpiringSet {
  readonly #entries = new Map<string, { expiresAt: number; lifeMs: number }>();
  #sweepAtSize = 1024;

  /** Returns whether the key is present and unexpired, and if so restarts its lifetime. */
  use(key: string, now: number): boolean {
    const entry = this.#entries.get(key);
    if (!entry || entry.expiresAt <= now) return false;
    entry.expiresAt = Math.max(entry.expiresAt, now + entry.lifeMs);
    return true;
  }

  add(key: string, lifeMs: number, now: number): void {
    this.#entries.set(key, { expiresAt: now + lifeMs, lifeMs });
    if (this.#entries.size < this.#sweepAtSize) return;
    for (const [each, { expiresAt }] of this.#entries) if (expiresAt <= now) this.#entries.delete(each);
    this.#sweepAtSize = 1024 + 2 * this.#entries.size;
  }
}
