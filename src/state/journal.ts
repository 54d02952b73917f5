import type { Seal } from '../adapters/keys/format.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import type { Claim, ClaimReply, ClaimStatus, Offer } from './claim.ts';
import { NO_CALLS, short } from './facts.ts';

/** Another worker has finished the step, so there is nothing left to do. */
export class AlreadyFinished extends Error {}

/** Another worker has committed the step's outcome, so the journal has it and nothing more need be bought. */
export class AlreadyCommitted extends Error {}

/** The claim went to another worker, or was lost with Redis's data. The work must start over. */
export class ClaimLost extends Error {}

/** A charge of the outcome does not fit its limit, so nothing was committed. `check` counts from 0. */
export class DoesNotFit extends Error {
  readonly check: number;
  readonly used: number;

  constructor(check: number, used: number) {
    super();
    this.check = check;
    this.used = used;
  }
}

interface Purchase<T> {
  /** Call it just before paying. If the claim may have ended, it throws, and the purchase starts over. */
  confirm(): void;
  keep(value: T): Promise<unknown>;
}

/** A value whose write waits for the end of this tick, since the step's outcome may be committed first. */
interface Postponed {
  store(): Promise<unknown>;
  drop(): void;
}

const OUTCOME = 'outcome';

/** Beside a committed outcome, in the clear: the hash of its calls. An executor runs no other calls for that step. */
export const CALLS = 'calls';

export const journalField = (step: number, name = OUTCOME) => `${step}:${name}`;

/** Reads a sealed outcome back from the record that carried it. */
type Published = (pointer: string) => Promise<string | undefined>;

/** The sealed answers and outcomes of one item or intent. If two workers write the same name, the first value stands. */
export class Journal {
  readonly claim: Claim;
  /** As it was when the journal was last opened. */
  digest = '';
  readonly #keys: Keyring;
  readonly #seal: Seal;
  readonly #published: Published | undefined;
  #fields = new Map<string, string>();
  #postponed: Postponed | undefined;
  #storing: Promise<unknown> | undefined;

  constructor(claim: Claim, keys: Keyring, seal: Seal, published?: Published) {
    this.#published = published;
    this.claim = claim;
    this.#keys = keys;
    this.#seal = seal;
  }

  /** Loads the journal, and claims it if it is free. With a signal, it waits until it is free. */
  async open(step: number, signal?: AbortSignal): Promise<ClaimStatus> {
    const storing = this.#flush();
    if (storing) await storing;
    const reply = await (signal ? this.claim.take(step, signal) : this.claim.tryTake(step));
    for (const fact in reply.facts) if (fact.startsWith('j')) await this.#restoreOutcome(reply, fact);
    this.#fields = reply.fields;
    this.digest = reply.digest;
    return reply.status;
  }

  /** Stores what is postponed, and gives up the claim. */
  async release(): Promise<void> {
    const storing = this.#flush();
    if (storing) await storing;
    await this.claim.release();
  }

  /** Whether work on a later step has begun, which proves that this one was published. */
  isPast(step: number): boolean {
    for (const field of this.#fields.keys()) if (Number.parseInt(field) > step) return true;
    return false;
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
    const isMine = await this.#offer({ step, field, value: this.#sealed(field, value), take: false });
    return isMine ? value : (this.#read(field) as T);
  }

  /**
   * Stores the step's outcome, and resolves with the outcome that stands and the claim to publish it. A worker whose
   * outcome came second waits for the first to finish, and publishes the first's outcome only if that worker has gone.
   */
  async commit<T>(
    step: number,
    outcome: T,
    signal: AbortSignal,
    turnHash?: string,
    reservation?: Offer['reservation'],
  ): Promise<T> {
    const field = journalField(step);
    const beside: Offer['beside'] = [journalField(step, CALLS), turnHash ? short(turnHash) : NO_CALLS];
    // Storing a value ends the claim, so that must not come after the outcome has taken it.
    if (this.#storing) await this.#storing;
    // If Redis is wiped on the way, this worker has the only copy, and goes round to store it again.
    for (;;) {
      if (!this.#fields.has(field)) {
        const value = this.#sealed(field, outcome);
        if (await this.#offerOutcome({ step, field, value, take: true, beside, unless: `j${step}`, reservation }))
          return outcome;
      }
      if (!this.claim.isOwned && (await this.open(step, signal)) !== 'fresh') throw new AlreadyFinished();
      if (this.#fields.has(field)) return this.#read(field) as T;
    }
  }

  /** For an outcome that is true only if no other worker has had the step meanwhile. Otherwise it throws `ClaimLost`. */
  async commitAsOwner<T>(step: number, outcome: T): Promise<T> {
    const field = journalField(step);
    if (await this.claim.confirm([field, this.#sealed(field, outcome)])) return outcome;
    throw new ClaimLost();
  }

  /**
   * Gives the journaled value, or else produces it under the claim, so that only one worker pays for it.
   * A value that `produce` returns without passing it to `keep` is not journaled.
   *
   * With `mayPostpone`, the caller gets the value before it is stored. If the caller then commits the step's outcome
   * within this tick, that one write stands for both. Either way, `keep` resolves only once the purchase is safe.
   */
  async once<T>(
    step: number,
    name: string,
    signal: AbortSignal,
    produce: (purchase: Purchase<T>) => Promise<T>,
    mayPostpone = false,
  ): Promise<T> {
    const { claim } = this;
    const field = journalField(step, name);
    const storing = this.#flush();
    if (storing) await storing;
    for (let standing: T | undefined; ;) {
      if (!this.#fields.has(field) && (!claim.isOwned || claim.isStale)) {
        const { status, fields } = await claim.take(step, signal, field);
        if (status === 'done' || status === 'conflict') throw new AlreadyFinished();
        for (const [each, sealed] of fields) this.#fields.set(each, sealed);
      }
      if (this.#fields.has(field)) return this.#read(field) as T;
      // A worker that committed the outcome at once has never stored its value.
      if (this.#fields.has(journalField(step))) throw new AlreadyCommitted();
      try {
        return await new Promise<T>((resolve, reject) => {
          const confirm = () => {
            if (claim.isStale) throw new ClaimLost();
          };
          const keep = (value: T) => {
            const store = async () => (standing = await this.keep(step, name, value));
            if (!mayPostpone || claim.isStale) return store();
            resolve(value);
            return this.#postpone(value, store);
          };
          produce({ confirm, keep }).then((value) => resolve(standing ?? value), reject);
        });
      } catch (error) {
        if (!(error instanceof ClaimLost)) throw error;
      }
    }
  }

  #postpone<T>(value: T, store: () => Promise<T>): Promise<T> {
    setImmediate(() => void this.#flush());
    return new Promise((resolve, reject) => {
      this.#postponed = { store: () => store().then(resolve, reject), drop: () => resolve(value) };
    });
  }

  /** Starts to store a postponed value. Gives a promise if any is on its way. */
  #flush(): Promise<unknown> | undefined {
    this.#storing ??= this.#postponed?.store().then(() => (this.#storing = undefined));
    this.#postponed = undefined;
    return this.#storing;
  }

  /** An outcome that is stored takes the place of a postponed value. */
  async #offerOutcome(offer: Offer): Promise<boolean> {
    let postponed = this.#postponed;
    this.#postponed = undefined;
    try {
      if (!(await this.#offer(offer))) return false;
      postponed?.drop();
      postponed = undefined;
      return true;
    } finally {
      if (postponed) await postponed.store();
    }
  }

  /** Says whether the offered value is the one that stands. */
  async #offer(offer: Offer): Promise<boolean> {
    const [status, other = '', check = 0] = await this.claim.offer(offer);
    if (status === 'over') throw new AlreadyFinished();
    if (status === 'excess') throw new DoesNotFit(check - 1, Number(other));
    const standing = status === 'stored' ? offer.value : status === 'second' ? other : await this.#published?.(other);
    if (standing === undefined) return this.#offer({ ...offer, unless: undefined });
    this.#fields.set(offer.field, standing);
    return status === 'stored';
  }

  /** Redis may have lost an outcome whose intents were published. This fact then says where the first of them is. */
  async #restoreOutcome({ facts, fields }: ClaimReply, fact: string): Promise<void> {
    const field = journalField(Number(fact.slice(1)));
    const sealed = fields.get(field) ?? (await this.#published?.(facts[fact] as string));
    if (sealed) fields.set(field, sealed);
  }

  #sealed(field: string, value: unknown): string {
    return this.#keys.sealJson(this.#seal, value, `${this.claim.entry}/${field}`);
  }

  #read(field: string): unknown {
    const sealed = this.#fields.get(field);
    return sealed && this.#keys.openJson(this.#seal, sealed, `${this.claim.entry}/${field}`);
  }
}
