import type { Connection } from './connection.ts';
import { evaluate, type Argument, type Script } from './script.ts';

/** Redis serves nobody else while a script runs, so a batch stays short. */
const MOST_PARTS = 1000;

interface Batch {
  epoch: string;
  keys: string[];
  args: Argument[];
  calls: { resolve(reply: unknown): void; reject(error: unknown): void }[];
}

/**
 * Sends the calls that one turn of the event loop makes of a guarded script as one command. A command costs both ends
 * more than the work in it does. If it fails, every call of it does.
 */
export class Batches {
  readonly #connection: Connection;
  readonly #guardKeys: readonly string[];
  readonly #open = new Map<Script, Batch>();

  constructor(connection: Connection, guardKeys: readonly string[]) {
    this.#connection = connection;
    this.#guardKeys = guardKeys;
  }

  call(epoch: string, script: Script, keys: readonly string[], args: readonly Argument[]): Promise<unknown> {
    let batch = this.#open.get(script);
    if (batch?.epoch !== epoch || batch.keys.length + batch.args.length >= MOST_PARTS) {
      batch = { epoch, keys: [...this.#guardKeys], args: [epoch], calls: [] };
      this.#open.set(script, batch);
      setImmediate(this.#send, script, batch);
    }
    batch.keys.push(...keys);
    batch.args.push(keys.length, args.length, ...args);
    const { calls } = batch;
    return new Promise((resolve, reject) => calls.push({ resolve, reject }));
  }

  readonly #send = (script: Script, batch: Batch): void => {
    if (this.#open.get(script) === batch) this.#open.delete(script);
    evaluate(this.#connection, script, batch.keys, batch.args).then(
      (replies) => batch.calls.forEach(({ resolve }, index) => resolve((replies as unknown[])[index])),
      (error: unknown) => batch.calls.forEach(({ reject }) => reject(error)),
    );
  };
}
