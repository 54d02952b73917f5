import type { Keyring } from '../adapters/keys/index.ts';
import type { SettledCall } from '../core/execute/task.ts';
import { callFields } from './project.ts';

const CONTEXT = 'call';

export const sealCall = (keys: Keyring, call: SettledCall) => keys.sealJson('executor', call, CONTEXT);
export const openCall = (keys: Keyring, sealed: string) => keys.openJson('executor', sealed, CONTEXT) as SettledCall;

/** An item's `calls` entry: which answer stands for each turn, and how each call ended. */
export class ItemCalls {
  readonly #keys: Keyring;
  readonly #fields: ReadonlyMap<string, string>;
  readonly #endings = new Map<string, { rank: number; sealed: string }>();

  constructor(keys: Keyring, fields: ReadonlyMap<string, string>) {
    this.#keys = keys;
    this.#fields = fields;
    for (const [field, sealed] of fields) {
      const [kind, turnHash, index, step, status] = field.split(':');
      // A replay supersedes what came before it, and nothing supersedes success.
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

  /** The calls that have ended, in order, up to a place. Compensations are not among them. */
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

  /** The writes that this item made itself, in order. */
  writes(): SettledCall[] {
    return this.before().filter(
      ({ intent, status, duplicateOf }) => intent.effect === 'write' && status === 'ok' && !duplicateOf,
    );
  }
}
