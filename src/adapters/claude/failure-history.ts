import { backoffMs } from '../../core/waiting.ts';
import type { Failure } from './failure.ts';
import type { OutageWatch } from './outage-watch.ts';

type CountedKind = Exclude<Failure['kind'], 'throttled'>;
type Counts = Record<CountedKind, number>;

/**
 * How many failures of each kind it takes to reject a question when no other requests are failing. Timeouts get few
 * tries because each one may be billed.
 */
const LEAST_FAILURES: Counts = { refused: 3, timeout: 3, broken: 12, account: 12 };
/** When other requests fail too, a question is rejected only once its failures are this unlikely to be bad luck. */
const CHANCE_OF_ERROR = 1e-10;
const RECENT_REQUESTS = 200;
const LONGEST_BACKOFF_MS = 1000;
/** An item that is always throttled, or that the account's settings refuse, may wait long, so it retries less often. */
const LONGEST_THROTTLED_BACKOFF_MS = 30_000;

const COUNTED_KINDS = Object.keys(LEAST_FAILURES) as CountedKind[];
const zeroCounts = (): Counts => ({ refused: 0, timeout: 0, broken: 0, account: 0 });

/**
 * Measures how often the API fails requests that have nothing wrong with them. It counts only the failures of probes,
 * and of questions that were answered in the end. Otherwise many bad items would raise the rate, and their failures
 * would look like bad luck.
 */
export class BaselineFailures {
  answers = 0;
  readonly failures = zeroCounts();
  readonly #recentFailures = zeroCounts();
  #recentAnswers = 0;

  answered(): void {
    this.answers++;
    if (++this.#recentAnswers < 2 * RECENT_REQUESTS) return;
    this.#recentAnswers /= 2;
    for (const kind of COUNTED_KINDS) this.#recentFailures[kind] /= 2;
  }

  failed(kind: Failure['kind'], count = 1): void {
    if (kind === 'throttled') return;
    this.failures[kind] += count;
    this.#recentFailures[kind] += count;
  }

  /** The share of requests that failed in this way, either recently or after `since`, whichever is higher. */
  rate(kind: CountedKind, since: { answers: number; failures: Counts }): number {
    const share = (failures: number, answers: number) => failures / (failures + answers || 1);
    return Math.max(
      share(this.#recentFailures[kind], this.#recentAnswers),
      share(this.failures[kind] - since.failures[kind], this.answers - since.answers),
    );
  }
}

/** Decides from one question's failures whether the question is at fault. Failures during an outage do not count. */
export class FailureHistory {
  readonly #watch: OutageWatch;
  readonly #baseline: BaselineFailures;
  readonly #baselineAtStart: { answers: number; failures: Counts };
  readonly #counted = zeroCounts();
  #pending: { kind: CountedKind; request: number }[] = [];
  #failures = 0;
  #throttles = 0;
  #penalty = 0;

  constructor(watch: OutageWatch, baseline: BaselineFailures) {
    this.#watch = watch;
    this.#baseline = baseline;
    this.#baselineAtStart = { answers: baseline.answers, failures: { ...baseline.failures } };
  }

  /** Whether the question has failed so often that other questions should get most of the slots. */
  get keepsFailing(): boolean {
    return this.#penalty >= 3;
  }

  /** Records a failure. Before retrying, the caller must wait for both `apiWorks` and the backoff. */
  failed(failure: Failure, request: number): { apiWorks: Promise<void> | undefined; backoffMs: number } {
    // A refusal or a timeout weighs more than a 5xx or a 429, which often happens by chance and is cheap to retry.
    this.#penalty += failure.kind === 'refused' || failure.kind === 'timeout' ? 3 : 1;
    const isBlameless = failure.kind === 'throttled' || failure.isAccountWide;
    if (failure.kind !== 'throttled' && !isBlameless) this.#pending.push({ kind: failure.kind, request });
    const ms = isBlameless
      ? backoffMs(this.#throttles++, 100, LONGEST_THROTTLED_BACKOFF_MS)
      : backoffMs(this.#failures, 50, LONGEST_BACKOFF_MS);
    // The first failure is retried without checking the API, because most do not recur and a probe costs money.
    const apiWorks = this.#failures++ === 0 && !failure.isFinal ? undefined : this.#watch.whenApiWorks();
    return { apiWorks, backoffMs: Math.max(ms, failure.retryAfterMs ?? 0) };
  }

  /** Whether to reject the question. Call it only after `apiWorks` has resolved, which rules out an outage. */
  isAtFault({ kind, isFinal, isAccountWide }: Failure): boolean {
    this.#countPending();
    if (kind === 'throttled' || isAccountWide) return false;
    if (this.#counted[kind] < (isFinal ? 1 : LEAST_FAILURES[kind])) return false;
    return this.#baseline.rate(kind, this.#baselineAtStart) ** this.#counted[kind] < CHANCE_OF_ERROR;
  }

  /** An answer shows that the question's earlier failures were the API's fault, so they join the baseline. */
  answered(): void {
    this.#countPending();
    for (const kind of COUNTED_KINDS) this.#baseline.failed(kind, this.#counted[kind]);
  }

  #countPending(): void {
    for (const { kind, request } of this.#pending) if (!this.#watch.wasDownSince(request)) this.#counted[kind]++;
    this.#pending = [];
  }
}
