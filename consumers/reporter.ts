import { Activity, REPORT_EVERY_MS, type OpenHolds, type WorkerReport } from '../src/state/activity.ts';
import type { Access } from '../src/state/access.ts';
import { readLimitUse, type LimitUse } from '../src/state/limits.ts';
import type { Counter } from '../src/adapters/telemetry/counter.ts';
import { repeat, unlessAborted } from '../src/core/waiting.ts';

const LAST_REPORT_PATIENCE_MS = 1000;
const HOLDS_FRESH_MS = 5 * REPORT_EVERY_MS;

/** Tells Redis every few seconds how the worker is and what it has done, and hears how many holds are open. */
export class Reporter {
  /** As of the last report. */
  limits: LimitUse[] = [];
  readonly #access: Access;
  readonly #activity: Activity;
  readonly #counter: Counter;
  readonly #describe: () => WorkerReport;
  readonly #stopped = new AbortController();
  #sent = 0;
  #latest: Promise<void> = Promise.resolve();
  #heard: { holds: OpenHolds; at: number } | undefined;

  constructor(access: Access, counter: Counter, describe: () => WorkerReport) {
    this.#activity = new Activity(access.runner);
    this.#access = access;
    this.#counter = counter;
    this.#describe = describe;
    void this.report();
    repeat(REPORT_EVERY_MS, this.#stopped.signal, () => this.report());
  }

  /** Undefined once the figures are stale. */
  get holds(): OpenHolds | undefined {
    return this.#heard && performance.now() - this.#heard.at < HOLDS_FRESH_MS ? this.#heard.holds : undefined;
  }

  /** Reports go one at a time, because Redis ignores one that arrives after a later one. */
  report(isLast = false): Promise<void> {
    const send = async () => {
      const holds = await this.#activity.report(this.#describe(), ++this.#sent, this.#counter.take(), isLast);
      this.#heard = holds && { holds, at: performance.now() };
      this.limits = holds ? await readLimitUse(this.#access) : [];
    };
    return (this.#latest = this.#latest.then(send).catch(() => {}));
  }

  /** Sends the last counts and signs off, if Redis answers promptly. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await unlessAborted(this.report(true), AbortSignal.timeout(LAST_REPORT_PATIENCE_MS)).catch(() => {});
  }
}
