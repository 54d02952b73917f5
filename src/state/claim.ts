import { backoffMs, sleep } from '../core/waiting.ts';
import type { Claim, Ledger, Place, Update } from './entries.ts';
import type { Store } from './store.ts';

let claimants = 0;

/** One piece of work's claim on one entry. */
export class Claimant {
  readonly entry: string;
  readonly token: string;
  readonly #ledger: Ledger;
  readonly #fingerprint: string | undefined;
  readonly #store: Store;
  #holds = false;
  #epoch: string | undefined;

  constructor(
    { ledger, store, worker }: { ledger: Ledger; store: Store; worker: string },
    entry: string,
    fingerprint?: string,
  ) {
    this.entry = entry;
    this.token = `${worker}.${(claimants++).toString(36)}`;
    this.#ledger = ledger;
    this.#store = store;
    this.#fingerprint = fingerprint;
  }

  get holds(): boolean {
    return this.#holds;
  }

  /** Whether Redis has been lost from sight, wiped or replaced since the claim was taken, which may have ended it. */
  get isStale(): boolean {
    return this.#epoch === undefined || this.#epoch !== this.#store.epoch;
  }

  async tryClaim(step: number): Promise<Claim> {
    const claim = await this.#ledger.claim(this.#place(step));
    this.#holds = claim.status === 'fresh';
    this.#epoch = this.#store.epoch;
    return claim;
  }

  /** Waits while a live worker has the claim, or until what it has written is `enough`. */
  async claim(step: number, signal: AbortSignal, enough?: (claim: Claim) => boolean): Promise<Claim> {
    for (let tries = 0; ; tries++) {
      const claim = await this.tryClaim(step);
      if (claim.status !== 'busy' || enough?.(claim)) return claim;
      await sleep(backoffMs(tries, 10, 500), signal);
    }
  }

  /** Ends the claim, unless the value wins and `take` is set. */
  async offer(step: number, field: string, value: string, take: boolean): Promise<string | undefined> {
    const standing = await this.#ledger.offer(this.#place(step), field, value, take);
    this.#holds = take && standing === value;
    return standing;
  }

  /** Closing a step has ended the claim, so there is nothing to release. */
  closed(): void {
    this.#holds = false;
  }

  /** `last` is applied in the same script, so that the next claimant sees it. */
  async release(last?: Update): Promise<void> {
    if (!this.#holds) return;
    this.#holds = false;
    await this.#ledger.apply([{ ...last, entry: this.entry, release: this.token }]);
  }

  #place(step: number): Place {
    return { entry: this.entry, step, fingerprint: this.#fingerprint, token: this.token };
  }
}
