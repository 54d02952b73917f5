import type { Question, RequestPrefix } from '../../core/model.ts';
import type { Failure } from './failure.ts';

const PROBE_TOKENS = 16;
/** Probes time out early at first, so that one which hangs does not hide a recovery for long. */
const LEAST_DEADLINE_MS = 5000;
/** A working API can be slower than the first deadlines, so only missing this one, or the full time, is a failure. */
const FAIR_DEADLINE_MS = 30_000;

/** The smallest request that shows whether the API takes this prefix. */
export function probeQuestion({ thinking }: RequestPrefix): Question {
  const maxTokens = PROBE_TOKENS + (thinking?.type === 'enabled' ? thinking.budget_tokens : 0);
  return { messages: [{ role: 'user', content: 'ping' }], maxTokens };
}

/** How long the next probe may take. It doubles after a timeout, and otherwise follows how long the last one took. */
export class ProbeDeadline {
  readonly #mostMs: number;
  #ms = LEAST_DEADLINE_MS;

  constructor(timeoutMs: number) {
    this.#mostMs = timeoutMs;
  }

  get ms(): number {
    return Math.min(this.#ms, this.#mostMs);
  }

  /** Says whether the probe's outcome is evidence of the API's state. */
  ended(failure: Failure | undefined, tookMs: number): boolean {
    const deadlineMs = this.ms;
    const timedOut = failure?.cause === 'timeout';
    this.#ms = Math.max(LEAST_DEADLINE_MS, 2 * (timedOut ? deadlineMs : tookMs));
    return !timedOut || deadlineMs >= Math.min(FAIR_DEADLINE_MS, this.#mostMs);
  }

  /** A schema that does not compile is refused only after minutes, and a probe must wait as long to learn why. */
  itemRefused(tookMs: number): void {
    this.#ms = Math.max(this.#ms, 2 * tookMs);
  }
}
