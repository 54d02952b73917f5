/** The most trials in one round. They add to the load on a hook that may be failing because its database is down. */
const TRIALS_A_ROUND = 20;
const PAID_ANSWER_GAP_MS = 60_000;

/**
 * An item is blamed for a failing hook only once the hook works for another. The only others may be waiting behind it
 * in its lane, so each offers a trial: a run of its hooks ahead of time, whose outcome is dropped.
 */
export class Trials<Hook> {
  readonly #offered = new Set<(hook: Hook) => Promise<unknown>>();
  /** The hooks for which a round is under way. */
  readonly #rounds = new Set<string>();
  #paidAt = -Infinity;

  /** Offers the trial until the wait ends. */
  async offer(trial: (hook: Hook) => Promise<unknown>, waiting: Promise<void>): Promise<void> {
    this.#offered.add(trial);
    try {
      await waiting;
    } finally {
      this.#offered.delete(trial);
    }
  }

  /** Runs a round of trials, one at a time, starting with those that have gone longest without one. */
  async run(label: string, hook: Hook, isEnough: () => boolean): Promise<void> {
    if (this.#rounds.has(label)) return;
    this.#rounds.add(label);
    for (const trial of [...this.#offered].slice(0, TRIALS_A_ROUND)) {
      if (isEnough()) break;
      if (!this.#offered.delete(trial)) continue;
      this.#offered.add(trial);
      await trial(hook).catch(() => {});
    }
    this.#rounds.delete(label);
  }

  /** Whether a trial may ask the model now. Its answer is paid for and not used, so that is allowed once a minute. */
  mayAsk(): boolean {
    if (performance.now() - this.#paidAt < PAID_ANSWER_GAP_MS) return false;
    this.#paidAt = performance.now();
    return true;
  }
}
