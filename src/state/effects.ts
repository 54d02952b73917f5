import { hashOfInput } from '../../producers/results.ts';
import type { Intent, Result } from '../../schemas/index.ts';
import type { EffectState } from '../core/execute/task.ts';
import type { Access } from './access.ts';
import { callAt } from './calls.ts';
import { Claim, entryNames } from './claim.ts';
import { digestNames, fromBase36, short, toBase36, update, type Facts } from './facts.ts';
import { ClaimLost } from './journal.ts';
import type { Store } from './store.ts';

// A start is named `<the call>.<the claim>.<number>`. If it is taken back, the next try adds `~1`, then `~2` and so on.
// All those tries share one fact, so an outage does not make the digest grow: try n gives the fact the value 2n with
// the hash of its input, and 2n + 1 once it is known to have had no effect.

/** How every start of one call begins. */
const startPrefix = (intentId: string, turnHash: string) => intentId.slice(0, 12) + turnHash.slice(0, 8);
/** Eight characters that tell a call from the others with its idempotency key. */
const tagOf = (start: string) => short(start.slice(0, 6) + start.slice(12, 18), 8);
const shortInput = (inputHash: string) => short(inputHash, 8);

function startFact(start: string): [fact: string, tries: number] {
  const [name, tries = 0] = start.split('~');
  return [`B${tagOf(start)}${name}`, Number(tries)];
}

/** The facts that say that these starts had no effect. */
export function clearing(starts: readonly string[]): Facts {
  return Object.fromEntries(starts.map(startFact).map(([fact, tries]) => [fact, toBase36(2 * tries + 1)]));
}

/** What a result says of its write: that it has started, that it is made, or that starts had no effect. */
export function effectUpdates(result: Result, pointer: string, time: number): string {
  const { intentId, turnHash, idempotencyKey, start, inputHash, status, duplicateOf, cleared, undoes } = result;
  const facts = cleared ? clearing(cleared) : {};
  if (start) {
    const [fact, tries] = startFact(start);
    facts[fact] = `${toBase36(2 * tries)}:${shortInput(inputHash)}`;
  }
  if (status === 'ok' && !duplicateOf)
    facts.m = tagOf(startPrefix(intentId, turnHash)) + shortInput(inputHash) + pointer;
  // A result that changes nothing must not make the key last longer than the record of its write.
  const own = Object.keys(facts).length > 0 ? update(digestNames.effect(idempotencyKey), time, facts) : '';
  return own + (undoes && status === 'ok' ? update(digestNames.effect(undoes.idempotencyKey), time, { u: '1' }) : '');
}

/** The parts of the fact that says which call made the write. */
export const readMade = (made: string) => ({
  tag: made.slice(0, 8),
  input: made.slice(8, 16),
  pointer: made.slice(16),
});

export async function isUndone({ digests }: Access, idempotencyKey: string): Promise<boolean> {
  return (await digests.read(digestNames.effect(idempotencyKey)))?.u !== undefined;
}

/** Publishes and projects a `started` result with these fields. */
export type RecordStart = (facts: Pick<Result, 'start' | 'cleared'>) => Promise<void>;

/** The write behind an intent's idempotency key, as one attempt at that intent sees it. */
export class Effect {
  readonly inputHash: string;
  /** Taken for as long as a handler runs on past its deadline. */
  readonly overrun: Claim;
  readonly #access: Access & { store: Store };
  readonly #record: RecordStart;
  readonly #claim: Claim;
  readonly #prefix: string;
  #starts = 0;
  #latest = '';
  #takenBack = 0;

  constructor(access: Access & { store: Store }, intent: Intent, record: RecordStart) {
    const entry = entryNames.effect(intent.idempotencyKey);
    this.inputHash = hashOfInput(access.keys, intent.input);
    this.overrun = new Claim(access.store, { entry: `${entry}.running` });
    this.#access = access;
    this.#record = record;
    this.#claim = new Claim(access.store, { entry, digest: digestNames.effect(intent.idempotencyKey) });
    this.#prefix = startPrefix(intent.id, intent.turnHash);
  }

  /** The name of a start that this intent may have made so long ago that it would be forgotten. */
  get forgottenStart(): string {
    return `${this.#prefix}.forgotten`;
  }

  /** The name of a start that this intent may have made on the first cluster, whose record the mirror did not copy. */
  startBefore(failoverAt: number): string {
    return `${this.#prefix}.failover${toBase36(failoverAt)}`;
  }

  /**
   * Waits until nobody else is working on the idempotency key, claims it, and gives what is known of it.
   * `doubts` are starts that the caller knows of. They count unless the digest says that they had no effect.
   */
  async claim(signal: AbortSignal, doubts: readonly string[]): Promise<EffectState> {
    const state = await this.#read(signal, doubts);
    if (state.done || state.starts.length === 0) return state;
    if ((await this.overrun.tryTake()).status === 'busy') return { ...state, running: true };
    await this.overrun.release();
    // An overrunning handler may have finished between the two looks.
    return this.#read(signal, doubts);
  }

  /**
   * Records that the write is about to start, and gives the start's name. The record goes to Kafka first, so that it
   * is known even after a wipe. Then Redis confirms that this worker still has the key and the intent.
   */
  async start(cleared: string[], intent: Pick<Claim, 'confirm'>): Promise<string> {
    const name = `${this.#prefix}.${this.#claim.token}.${this.#starts++}`;
    const start = (this.#latest = this.#takenBack === 0 ? name : `${name}~${this.#takenBack}`);
    await this.#record({ start, cleared });
    for (;;) {
      const askedAt = performance.now();
      if ((await Promise.all([intent.confirm(), this.#claim.confirm()])).includes(false)) break;
      // A process that was frozen while it waited for the reply may have lost its claims since, and must ask again.
      if (performance.now() - askedAt < this.#access.store.leaseMs / 2) return start;
    }
    await this.takeBack();
    throw new ClaimLost();
  }

  /** Records that the latest start had no effect. It goes to Kafka too, or losing Redis would put the write in doubt. */
  async takeBack(): Promise<void> {
    this.#starts--;
    this.#takenBack++;
    await this.#record({ cleared: [this.#latest] });
  }

  release(): Promise<void> {
    return this.#claim.release();
  }

  async #read(signal: AbortSignal, doubts: readonly string[]): Promise<EffectState> {
    const { facts } = await this.#claim.take(0, signal);
    const input = shortInput(this.inputHash);
    for (const [fact, tries] of doubts.map(startFact)) facts[fact] ??= `${toBase36(2 * tries)}:${input}`;
    const starts = Object.entries(facts).flatMap(([fact, value = '']) => {
      const [rank = '', startedWith] = value.split(':');
      if (!fact.startsWith('B') || !startedWith) return [];
      const [name, tries] = [fact.slice(9), fromBase36(rank) / 2];
      return {
        start: tries === 0 ? name : `${name}~${tries}`,
        own: name.startsWith(this.#prefix),
        sameInput: startedWith === input,
      };
    });
    return {
      done: facts.m ? await this.#done(facts.m) : undefined,
      undone: facts.u !== undefined,
      starts,
      running: false,
    };
  }

  async #done(made: string): Promise<EffectState['done']> {
    const { tag, input, pointer } = readMade(made);
    const found = await callAt(this.#access, pointer);
    const call = found && tagOf(startPrefix(found.intent.id, found.intent.turnHash)) === tag ? found : undefined;
    // An open hold can keep the digest for longer than Kafka keeps the result. The write still must not run again.
    const intentId = call?.intent.id ?? 'forgotten';
    return {
      intentId,
      own: tag === tagOf(this.#prefix),
      sameInput: input === shortInput(this.inputHash),
      result: call?.result,
    };
  }
}
