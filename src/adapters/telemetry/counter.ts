import type { RequestEvent } from '../claude/index.ts';
import { OUTCOMES, type Observer, type OutcomeEvent, type WorkerRole } from './events.ts';

export type Counts = Record<string, number>;
export type Outcomes = Record<OutcomeEvent['outcome'], number>;

export interface Spend {
  /** US dollars, for the answers that have a price. Null if there were answers and none has one. */
  dollars: number | null;
  /** Answers from a model with no known price. They are not in `dollars`. */
  unpricedAnswers: number;
}

/** What the spend bought. A ratio is null while there is nothing to divide by. */
export interface Cost {
  /** The spend for each 1,000 decisions. It includes retries, probes and the items that are held. */
  dollarsPerThousand: number | null;
  /** The share of the prompts' tokens that were read from the cache, from 0 to 1. */
  cacheShare: number | null;
  escalatedAnswers: number;
  fallbackAnswers: number;
  /** Requests whose answers did not arrive. The spend has an estimate for each. */
  abandonedRequests: number;
}

export type ModelRequests = Record<RequestEvent['outcome'], number> & {
  /** The mean time to an answer, not counting probes and batches. It is null if there were no answers. */
  meanMs: number | null;
};

/** Counts what one worker has done since its last report. */
export class Counter implements Observer {
  readonly #role: WorkerRole;
  #counts: Counts = {};

  constructor(role: WorkerRole) {
    this.#role = role;
  }

  outcome({ outcome }: OutcomeEvent): void {
    this.#add(`${this.#role}.${outcome}`, 1);
  }

  modelRequest({ outcome, probe, ms, answer, abandoned }: RequestEvent, dollars: number | undefined): void {
    this.#add(outcome, 1);
    const charge = answer ?? abandoned;
    if (!charge) return;
    if (dollars === undefined) this.#add('unpriced', 1);
    else this.#add('dollars', dollars);
    const { inputTokens, cacheReadTokens, cacheWriteTokens } = charge.usage;
    this.#add('promptTokens', inputTokens + cacheReadTokens + cacheWriteTokens);
    this.#add('cachedTokens', cacheReadTokens);
    if (!answer) return this.#add('abandoned', 1);
    if (probe || answer.batch) return;
    if (answer.role) this.#add(answer.role, 1);
    this.#add('timed', 1);
    this.#add('ms', ms);
  }

  take(): Counts {
    const counts = this.#counts;
    this.#counts = {};
    return counts;
  }

  #add(name: string, amount: number): void {
    this.#counts[name] = (this.#counts[name] ?? 0) + amount;
  }
}

export function sumOf(all: readonly Counts[]): Counts {
  const sum: Counts = {};
  for (const [name, count] of all.flatMap((counts) => Object.entries(counts))) sum[name] = (sum[name] ?? 0) + count;
  return sum;
}

export function outcomesIn(counts: Counts, role: WorkerRole): Outcomes {
  return Object.fromEntries(OUTCOMES.map((outcome) => [outcome, counts[`${role}.${outcome}`] ?? 0])) as Outcomes;
}

export function spendIn({ dollars, unpriced = 0 }: Counts): Spend {
  return { dollars: dollars ?? (unpriced > 0 ? null : 0), unpricedAnswers: unpriced };
}

export function costIn(counts: Counts): Cost {
  const { dollars = 0, unpriced, promptTokens, cachedTokens = 0, escalate = 0, fallback = 0, abandoned = 0 } = counts;
  const { accepted, corrected } = outcomesIn(counts, 'decider');
  return {
    dollarsPerThousand: accepted + corrected > 0 && !unpriced ? (1000 * dollars) / (accepted + corrected) : null,
    cacheShare: promptTokens ? cachedTokens / promptTokens : null,
    escalatedAnswers: escalate,
    fallbackAnswers: fallback,
    abandonedRequests: abandoned,
  };
}

export function requestsIn({ answered = 0, throttled = 0, failed = 0, timed, ms = 0 }: Counts): ModelRequests {
  return { answered, throttled, failed, meanMs: timed ? Math.round(ms / timed) : null };
}
