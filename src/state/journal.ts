import type { Seal } from '../adapters/keys/format.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import type { Claim, ClaimStatus } from './claim.ts';

/** Another worker has finished the step, so there is nothing left to do. */
export class AlreadyFinished extends Error {}

/** The claim went to another worker, or was lost with Redis's data. The work must start over. */
export class ClaimLost extends Error {}

interface Purchase<T> {
  /** Call it just before paying. If the claim may have ended, it throws, and the purchase starts over. */
  confirm(): void;
  keep(value: T): Promise<unknown>;
}

const OUTCOME = 'outcome';

export const journalField = (step: number, name = OUTCOME) => `${step}:${name}`;

/** The sealed answers and outcomes of one item or intent. If two workers write the same name, the first value stands. */
export class Journal {
  readonly claim: Claim;
  readonly #keys: Keyring;
  readonly #seal: Seal;
  #fields = new Map<string, string>();

  constructor(claim: Claim, keys: Keyring, seal: Seal) {
    this.claim = claim;
    this.#keys = keys;
    this.#seal = seal;
  }

  /** Loads the journal, and claims it if it is free. With a signal, it waits until it is free. */
  async open(step: number, signal?: AbortSignal): Promise<ClaimStatus> {
    const { status, fields } = await (signal ? this.claim.take(step, signal) : this.claim.tryTake(step));
    this.#fields = fields;
    return status;
  }

  /** Whether work on a later step has begun, which proves that this one was published. */
  isPast(step: number): boolean {
    return [...this.#fields.keys()].some((field) => Number.parseInt(field) > step);
  }

  /** The step's outcome, if one has been committed. */
  outcome(step: number): unknown {
    return this.#read(journalField(step));
  }

  sealedOutcome(step: number): string | undefined {
    return this.#fields.get(journalField(step));
  }

  /** Gives the value that stands, which is another worker's if that one came first. */
  async keep<T>(step: number, name: string, value: T): Promise<T> {
    const field = journalField(step, name);
    const mine = this.#sealed(field, value);
    const standing = await this.claim.offer(step, field, mine, name === OUTCOME);
    if (standing === undefined) throw new AlreadyFinished();
    this.#fields.set(field, standing);
    return standing === mine ? value : (this.#read(field) as T);
  }

  /**
   * Stores the step's outcome, and resolves with the outcome that stands and the claim to publish it. A worker whose
   * outcome came second waits for the first to finish, and publishes the first's outcome only if that worker has gone.
   */
  async commit<T>(step: number, outcome: T, signal: AbortSignal): Promise<T> {
    const standing = (this.outcome(step) as T | undefined) ?? (await this.keep(step, OUTCOME, outcome));
    if (!this.claim.isOwned && (await this.open(step, signal)) !== 'fresh') throw new AlreadyFinished();
    // If Redis was wiped meanwhile, this worker has the only copy, and must store it again.
    return this.sealedOutcome(step) ? standing : this.commit(step, standing, signal);
  }

  /** For an outcome that is true only if no other worker has had the step meanwhile. Otherwise it throws `ClaimLost`. */
  async commitAsOwner<T>(step: number, outcome: T): Promise<T> {
    const field = journalField(step);
    if (await this.claim.writeAsOwner({ [field]: this.#sealed(field, outcome) })) return outcome;
    throw new ClaimLost();
  }

  /**
   * Gives the journaled value, or else produces it under the claim, so that only one worker pays for it.
   * A value that `produce` returns without passing it to `keep` is not journaled.
   */
  async once<T>(step: number, name: string, signal: AbortSignal, produce: (purchase: Purchase<T>) => Promise<T>) {
    const { claim } = this;
    const field = journalField(step, name);
    for (let standing: T | undefined; ;) {
      if (!this.#fields.has(field) && (!claim.isOwned || claim.isStale)) {
        const { status, fields } = await claim.take(step, signal, field);
        if (status === 'done' || status === 'conflict') throw new AlreadyFinished();
        for (const [each, sealed] of fields) this.#fields.set(each, sealed);
      }
      if (this.#fields.has(field)) return this.#read(field) as T;
      try {
        const value = await produce({
          confirm() {
            if (claim.isStale) throw new ClaimLost();
          },
          keep: async (each) => (standing = await this.keep(step, name, each)),
        });
        return standing ?? value;
      } catch (error) {
        if (!(error instanceof ClaimLost)) throw error;
      }
    }
  }

  #sealed(field: string, value: unknown): string {
    return this.#keys.sealJson(this.#seal, value, `${this.claim.entry}/${field}`);
  }

  #read(field: string): unknown {
    const sealed = this.#fields.get(field);
    return sealed && this.#keys.openJson(this.#seal, sealed, `${this.claim.entry}/${field}`);
  }
}
