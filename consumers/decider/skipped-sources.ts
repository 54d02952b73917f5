import type { Health } from '../../src/core/health.ts';
import { cached } from '../../src/core/lazy.ts';

const LEAST_RUN = 20;
/** A source that filters on purpose has runs of skipped records. One is unusual if it is this many times the longest. */
const TIMES_LONGEST = 10;
/** A report ends after this long without a record, as when the partitions have gone to another worker. */
const QUIET_MS = 600_000;

/** Reports a source whose records are all being skipped, which otherwise looks healthy: no lag, and no dead letters. */
export class SkippedSources {
  readonly #health: Health;
  readonly #runs = new Map<string, { length: number; longest: number; expiry?: NodeJS.Timeout }>();

  constructor(health: Health) {
    this.#health = health;
  }

  record(topic: string, skipped: boolean): void {
    const run = cached(this.#runs, topic, () => ({ length: 0, longest: 0, expiry: undefined }));
    if (!skipped && run.length === 0) return;
    const part = `source ${topic}`;
    clearTimeout(run.expiry);
    if (!skipped) {
      [run.longest, run.length] = [Math.max(run.longest, run.length), 0];
      return this.#health.clear(part);
    }
    const unusual = Math.max(LEAST_RUN, TIMES_LONGEST * run.longest);
    if (++run.length < unusual) return;
    this.#health.report(
      part,
      `At least ${unusual} records in a row of source ${topic} were skipped. If that is not intended, mend its decode and read them again.`,
    );
    run.expiry = setTimeout(() => this.#health.clear(part), QUIET_MS).unref();
  }
}
