import type { Seal } from '../adapters/keys/format.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import type { Claimant } from './claim.ts';
import type { Claim } from './entries.ts';

/** Another worker has finished the step, so there is nothing left to do. */
export class AlreadyFinished extends Error {}

const STALE = new Error('The claim may have ended.');

interface Purchase<T> {
  /** To be called just before paying. If the claim may have ended, it throws, and the purchase starts over. */
  confirm(): void;
  keep(value: T): Promise<unknown>;
}

export const OUTCOME = 'outcome';

export const journalField = (step: number, name: string) => `${step}:${name}`;

/** What has been settled for one item or intent, sealed. Of two workers' values for one name, the first stands. */
export class Journal {
  readonly claimant: Claimant;
  readonly #keys: Keyring;
  readonly #seal: Seal;
  #fields = new Map<string, string>();

  constructor(claimant: Claimant, keys: Keyring, seal: Seal) {
    this.claimant = claimant;
    this.#keys = keys;
    this.#seal = seal;
  }

  /** Loads the journal, and claims it if it is free. With a signal, waits until it is. */
  async open(step: number, signal?: AbortSignal): Promise<Claim['status']> {
    const { status, fields } = await (signal ? this.claimant.claim(step, signal) : this.claimant.tryClaim(step));
    this.#fields = fields;
    return status;
  }

  sealed(step: number, name: string): string | undefined {
    return this.#fields.get(journalField(step, name));
  }

  /** Whether work on a later step has begun, which proves that this one was published. */
  isPast(step: number): boolean {
    return [...this.#fields.keys()].some((field) => Number.parseInt(field) > step);
  }

  recall(step: number, name: string): unknown {
    const sealed = this.sealed(step, name);
    return sealed && this.#keys.openJson(this.#seal, sealed, this.#context(step, name));
  }

  async keep<T>(step: number, name: string, value: T, takeClaim = false): Promise<T> {
    const mine = this.#keys.sealJson(this.#seal, value, this.#context(step, name));
    const standing = await this.claimant.offer(step, journalField(step, name), mine, takeClaim);
    if (standing === undefined) throw new AlreadyFinished();
    this.#fields.set(journalField(step, name), standing);
    return standing === mine ? value : (this.recall(step, name) as T);
  }

  /** The step's outcome, if one was fixed before. */
  outcome(step: number): unknown {
    return this.recall(step, OUTCOME);
  }

  /**
   * Fixes the step's outcome before anything is published, and resolves with the claim to publish it. Whoever loses
   * waits for the winner to finish, and publishes the winner's outcome only if the winner has gone.
   */
  async fix<T>(step: number, outcome: T, signal: AbortSignal): Promise<T> {
    const standing = this.sealed(step, OUTCOME)
      ? (this.outcome(step) as T)
      : await this.keep(step, OUTCOME, outcome, true);
    if (!this.claimant.holds && (await this.open(step, signal)) !== 'fresh') throw new AlreadyFinished();
    // After a wipe of Redis, what this worker remembers is all that is left.
    return this.sealed(step, OUTCOME) ? standing : this.fix(step, standing, signal);
  }

  /**
   * Produces a value under the claim, so that only one worker pays for it. A value that is not given to `keep` is
   * returned and forgotten. The claim covers nothing else: one held while waiting for a key's turn could deadlock.
   */
  async once<T>(
    step: number,
    name: string,
    signal: AbortSignal,
    produce: (purchase: Purchase<T>) => Promise<T>,
  ): Promise<T> {
    const { claimant } = this;
    const field = journalField(step, name);
    if (!this.#fields.has(field) && (!claimant.holds || claimant.isStale)) {
      const { status, fields } = await claimant.claim(step, signal, (claim) => claim.fields.has(field));
      if (status === 'done' || status === 'conflict') throw new AlreadyFinished();
      for (const [each, sealed] of fields) this.#fields.set(each, sealed);
    }
    if (this.#fields.has(field)) return this.recall(step, name) as T;
    let standing: T | undefined;
    try {
      const value = await produce({
        confirm() {
          if (claimant.isStale) throw STALE;
        },
        keep: async (each) => (standing = await this.keep(step, name, each)),
      });
      return standing ?? value;
    } catch (error) {
      if (error !== STALE) throw error;
      return this.once(step, name, signal, produce);
    }
  }

  #context(step: number, name: string): string {
    return `${this.claimant.entry}/${journalField(step, name)}`;
  }
}
