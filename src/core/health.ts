/** The part of a pino logger that the product uses. Fields must never hold item text, ids, keys or model output. */
export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** A wait that shows no failure is reported once it has lasted this long. */
export const LONG_WAIT_MS = 60_000;

/** Records that have been unfinished for over a minute, and wait for the same thing. */
export interface Delay {
  waitsFor: string;
  records: number;
  oldest: { ms: number; topic: string; partition: number; offset: number };
}

/** Why a process is not making progress. Each part reports its own trouble, and clears it on recovery. */
export class Health {
  readonly #troubles = new Map<string, string>();
  readonly #waiters = new Map<string, number>();
  readonly #delays = new Map<string, Delay[]>();
  readonly #log: Log;

  constructor(log: Log) {
    this.#log = log;
  }

  /** `why` is shown to operators: it gives the cause and, where possible, what to do. */
  report(part: string, why: string): void {
    if (this.#troubles.get(part) !== why) this.#log.warn({ part }, why);
    this.#troubles.set(part, why);
  }

  clear(part: string): void {
    if (this.#troubles.delete(part)) this.#log.info({ part }, 'recovered');
  }

  /** Runs one piece of work's wait for a failing part. The part's trouble is cleared when the last such wait ends. */
  async waitOut<T>(part: string, wait: (report: (why: string) => void) => Promise<T>): Promise<T> {
    this.#waiters.set(part, this.waitersFor(part) + 1);
    try {
      return await wait((why) => this.report(part, why));
    } finally {
      this.#waiters.set(part, this.waitersFor(part) - 1);
      if (this.waitersFor(part) === 0) this.clear(part);
    }
  }

  /** Gives the promise's result. If that takes over a minute, it reports `why` until then. */
  async reportIfLong<T>(part: string, why: () => string, waiting: Promise<T>): Promise<T> {
    const timer = setTimeout(() => {
      void this.waitOut(part, async (report) => {
        report(why());
        await waiting.catch(() => {});
      });
    }, LONG_WAIT_MS).unref();
    try {
      return await waiting;
    } finally {
      clearTimeout(timer);
    }
  }

  waitersFor(part: string): number {
    return this.#waiters.get(part) ?? 0;
  }

  /** A delay is shown, but is no trouble: a backlog or a slow model delays records in a process that works well. */
  noteDelays(group: string, delays: Delay[]): void {
    this.#delays.set(group, delays);
  }

  get delays(): (Delay & { group: string })[] {
    return [...this.#delays].flatMap(([group, delays]) => delays.map((delay) => ({ group, ...delay })));
  }

  get troubles(): Record<string, string> {
    return Object.fromEntries(this.#troubles);
  }
}
