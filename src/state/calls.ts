import type { Intent, Result } from '../../schemas/index.ts';
import type { Keyring } from '../adapters/keys/index.ts';
import type { SettledCall, Task } from '../core/execute/task.ts';
import { Announcements } from './announcements.ts';
import { Claim } from './claim.ts';
import { entryNames, type Entries } from './entries.ts';
import { Journal } from './journal.ts';
import type { Store } from './store.ts';

export const sealCall = (keys: Keyring, call: SettledCall) => keys.sealJson('executor', call, 'call');
export const openCall = (keys: Keyring, sealed: string) => keys.openJson('executor', sealed, 'call') as SettledCall;

/** The hash that stands for an undo's compensations, which run like the calls of one turn. */
export const undoTurnHash = (keys: Keyring, noticeId: string) => keys.hash('undo turn', noticeId);

/** The fields of an item's `calls` entry. A call has one field for each time that it ended. */
export const callFields = {
  turn: (turn: number) => `turn:${turn}`,
  ending: ({ turnHash, index, step, status }: Result) => `call:${turnHash}:${index}:${step}:${status}`,
};

/** What is known of one item's calls: which answer stands for each turn, and how each call ended. */
export class ItemCalls {
  readonly #keys: Keyring;
  readonly #fields: ReadonlyMap<string, string>;
  readonly #endings = new Map<string, { rank: number; sealed: string }>();

  constructor(keys: Keyring, fields: ReadonlyMap<string, string>) {
    this.#keys = keys;
    this.#fields = fields;
    for (const [field, sealed] of fields) {
      const [kind, turnHash, index, step, status] = field.split(':');
      // The ending of a replay replaces an earlier one, but nothing replaces a success.
      const [call, rank] = [`${turnHash}:${index}`, status === 'ok' ? Infinity : Number(step)];
      if (kind === 'call' && rank > (this.#endings.get(call)?.rank ?? -1)) this.#endings.set(call, { rank, sealed });
    }
  }

  turnHash(turn: number): string | undefined {
    return this.#fields.get(callFields.turn(turn));
  }

  ending(turnHash: string | undefined, index: number): SettledCall | undefined {
    const sealed = this.#endings.get(`${turnHash}:${index}`)?.sealed;
    const call = sealed === undefined ? undefined : openCall(this.#keys, sealed);
    return call?.intent.turnHash === turnHash && call?.intent.index === index ? call : undefined;
  }

  /** The calls that have ended before the given one, in order. Compensations are not among them. */
  before(turn = Infinity, index = 0): SettledCall[] {
    const calls: SettledCall[] = [];
    for (let each = 0; each <= turn && this.turnHash(each); each++) {
      for (let place = 0; each < turn || place < index; place++) {
        const call = this.ending(this.turnHash(each), place);
        if (!call) break;
        calls.push(call);
      }
    }
    return calls;
  }

  /** The writes that this item made, in order. Those that another item had already made are left out. */
  writes(): SettledCall[] {
    return this.before().filter(
      ({ intent, status, duplicateOf }) => intent.effect === 'write' && status === 'ok' && !duplicateOf,
    );
  }
}

/** Reads how calls have ended, and waits for them to end. */
export class Calls {
  readonly announcements: Announcements;
  readonly #keys: Keyring;
  readonly #store: Store;
  readonly #entries: Entries;

  constructor(keys: Keyring, store: Store, entries: Entries) {
    this.announcements = new Announcements(store);
    this.#keys = keys;
    this.#store = store;
    this.#entries = entries;
  }

  journal({ id, turnHash }: Intent): Journal {
    const claim = new Claim(this.#store, this.#entries.windowMs, entryNames.intent(id, turnHash));
    return new Journal(claim, this.#keys, 'executor');
  }

  async of(itemRef: string): Promise<ItemCalls> {
    return new ItemCalls(this.#keys, await this.#entries.read(entryNames.calls(itemRef)));
  }

  /** Makes the task's answer the one that stands for its turn, unless another answer came first. */
  async begin({ intent: { itemRef, turn, turnHash }, undoes }: Task): Promise<ItemCalls> {
    if (!undoes) await this.#entries.fill(entryNames.calls(itemRef), { [callFields.turn(turn)]: turnHash });
    return this.of(itemRef);
  }

  /** Waits for the endings of a turn's calls. It gives `undefined` if the deadline comes first. */
  waitForTurn(itemRef: string, turnHash: string, count: number, deadline: number, signal: AbortSignal) {
    return this.announcements.until(itemRef, deadline, signal, async () => {
      const calls = await this.of(itemRef);
      const endings = Array.from({ length: count }, (_, index) => calls.ending(turnHash, index));
      return endings.every((ending) => ending !== undefined) ? endings : undefined;
    });
  }

  /** Waits for any executor to finish a step of the intent. It gives `undefined` if the deadline comes first. */
  waitForStep({ id, turnHash, itemRef }: Intent, step: number, deadline: number, signal: AbortSignal) {
    return this.announcements.until(itemRef, deadline, signal, async () => {
      const closed = (await this.#entries.read(entryNames.intent(id, turnHash))).get('closed');
      return Number(closed ?? -1) >= step || undefined;
    });
  }
}
