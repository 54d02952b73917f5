import { hashOfInput } from '../../producers/results.ts';
import type { Intent, Result } from '../../schemas/index.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import type { EffectState } from '../core/execute/task.ts';
import { openCall } from './calls.ts';
import { Claim } from './claim.ts';
import { entryNames, type Entries } from './entries.ts';
import { ClaimLost } from './journal.ts';
import type { Store } from './store.ts';

// A start's field has the hash of its input while it may have had an effect, and is empty once it is known not to have.
const START = 'start:';
/** Has the epoch in which a start was taken back. A later epoch may have lost the news that it was used again. */
const TAKEN_BACK = 'back:';

const clearing = (starts: readonly string[]) => Object.fromEntries(starts.map((start) => [START + start, '']));

/** Records what a result says of its write: that it has started, that it is done, or that starts had no effect. */
export async function projectEffect(entries: Entries, result: Result, sealedCall: string | undefined): Promise<void> {
  const { idempotencyKey, start, inputHash, status, duplicateOf, cleared, undoes } = result;
  const entry = entryNames.effect(idempotencyKey);
  const done = status === 'ok' && !duplicateOf ? sealedCall : undefined;
  await Promise.all([
    entries.fill(entry, { done, ...(start && { [START + start]: inputHash }) }),
    cleared && entries.set(entry, clearing(cleared)),
    undoes && status === 'ok' && entries.set(entryNames.effect(undoes.idempotencyKey), { undone: '1' }),
  ]);
}

export async function isUndone(entries: Entries, idempotencyKey: string): Promise<boolean> {
  return (await entries.read(entryNames.effect(idempotencyKey))).has('undone');
}

type Parts = { keys: Keyring; store: Store; entries: Entries };

/** The write behind an intent's idempotency key, as one attempt at that intent sees it. */
export class Effect {
  readonly inputHash: string;
  readonly #parts: Parts;
  readonly #intent: Intent;
  readonly #claim: Claim;
  /** Taken for as long as a handler runs on past its deadline. */
  readonly overrun: Claim;
  /** Begins the name of each of this intent's starts, whichever worker made it. */
  readonly #startPrefix: string;
  #starts = 0;
  #latest = '';
  /** A start that is on the topic and was taken back. The next try uses it, so an outage does not flood the topic. */
  #spare: string | undefined;
  #clearedBefore: string[] = [];

  constructor(parts: Parts, intent: Intent) {
    const { keys, store, entries } = parts;
    this.inputHash = hashOfInput(keys, intent.input);
    this.#parts = parts;
    this.#intent = intent;
    this.#claim = new Claim(store, entries.windowMs, entryNames.effect(intent.idempotencyKey));
    this.overrun = new Claim(store, entries.windowMs, `${this.#claim.entry}.running`);
    this.#startPrefix = `${intent.id.slice(0, 12)}${intent.turnHash.slice(0, 8)}.`;
  }

  /** Adds the starts that only Redis knows to have had no effect. Unless they are published, a rebuild doubts them. */
  clearedWith(cleared: string[]): string[] {
    return [...new Set([...this.#clearedBefore, ...(this.#spare ? [this.#spare] : []), ...cleared])];
  }

  /** Waits until nobody else is working on the idempotency key, claims it, and gives what is known of it. */
  async claim(signal: AbortSignal): Promise<EffectState> {
    const state = await this.#read(signal);
    if (state.done || state.starts.length === 0) return state;
    if ((await this.overrun.tryTake()).status === 'busy') return { ...state, running: true };
    await this.overrun.release();
    // An overrunning handler may have finished between the two looks.
    return this.#read(signal);
  }

  /**
   * Records that the write is about to start, and gives the start's name. `publish` puts it on the results topic first,
   * so that it is known even after a wipe. Then Redis confirms that this worker still has the key and the intent.
   */
  async start(cleared: string[], intent: Claim, publish: (start: string, cleared: string[]) => Promise<void>) {
    const spare = this.#spare;
    const start = spare ?? `${this.#startPrefix}${this.#claim.token}.${this.#starts++}`;
    [this.#latest, this.#spare] = [start, undefined];
    const allCleared = this.clearedWith(cleared);
    if (!spare) await publish(start, allCleared);
    const fields = { ...clearing(allCleared), ...(spare && { [TAKEN_BACK + start]: '' }) };
    fields[START + start] = this.inputHash;
    for (;;) {
      const askedAt = performance.now();
      if (!(await intent.writeAsOwner()) || !(await this.#claim.writeAsOwner(fields))) break;
      // A process that was frozen while it waited for the reply may have lost its claims since, and must ask again.
      if (performance.now() - askedAt < this.#parts.store.leaseMs / 2) return start;
    }
    await this.#parts.entries.set(this.#claim.entry, clearing([start]));
    throw new ClaimLost();
  }

  /** Takes the latest start back, because its handler said that nothing happened. */
  async takeBack(): Promise<void> {
    const { entries, store } = this.#parts;
    this.#spare = this.#latest;
    await entries.set(this.#claim.entry, { [TAKEN_BACK + this.#latest]: await store.ready() });
  }

  /** Stores how the write ended before that is published, so that the next intent with this key need not wait. */
  async end(result: Result, sealedCall: string): Promise<void> {
    if (!this.#claim.isOwned) return;
    await projectEffect(this.#parts.entries, { ...result, undoes: undefined }, sealedCall);
    await this.#claim.release();
  }

  async release(): Promise<void> {
    // A spare start will never be used again, so it is cleared for good.
    if (this.#spare && this.#claim.isOwned) await this.#parts.entries.set(this.#claim.entry, clearing([this.#spare]));
    await this.#claim.release();
  }

  async #read(signal: AbortSignal): Promise<EffectState> {
    const { keys, store } = this.#parts;
    const { fields } = await this.#claim.take(0, signal);
    const starts: EffectState['starts'] = [];
    this.#clearedBefore = [];
    for (const [field, inputHash] of fields) {
      if (!field.startsWith(START)) continue;
      const start = field.slice(START.length);
      const takenBack = fields.get(TAKEN_BACK + start);
      if (inputHash === '' || (takenBack && takenBack === (await store.ready()))) this.#clearedBefore.push(start);
      else starts.push({ start, own: start.startsWith(this.#startPrefix), sameInput: inputHash === this.inputHash });
    }
    const sealed = fields.get('done');
    const call = sealed === undefined ? undefined : openCall(keys, sealed);
    const done = call && {
      intentId: call.intent.id,
      own: call.intent.id === this.#intent.id && call.intent.turnHash === this.#intent.turnHash,
      sameInput: hashOfInput(keys, call.intent.input) === this.inputHash,
      result: call.result,
    };
    return { done, undone: fields.has('undone'), starts, running: false };
  }
}
