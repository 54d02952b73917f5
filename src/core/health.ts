/** The part of a pino logger that the product uses. Fields must never hold item text, ids, keys or model output. */
export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** Why a process is not making progress. Each part reports its own trouble, and clears it on recovery. */
export class Health {
  readonly #troubles = new Map<string, string>();
  readonly #log: Log;

  constructor(log: Log) {
    this.#log = log;
  }

  /** `why` is shown to operators: a cause and, where there is one, a mend. */
  report(part: string, why: string): void {
    if (this.#troubles.get(part) !== why) this.#log.warn({ part }, why);
    this.#troubles.set(part, why);
  }

  clear(part: string): void {
    if (this.#troubles.delete(part)) this.#log.info({ part }, 'recovered');
  }

  get troubles(): Record<string, string> {
    return Object.fromEntries(this.#troubles);
  }
}
