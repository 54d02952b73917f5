import { backoffMs } from '../../core/waiting.ts';
import type { OutageWatch } from './outage-watch.ts';
import type { Failure } from './outcome.ts';

type Offence = Exclude<Failure['kind'], 'throttled'>;
type Tally = Record<Offence, number>;

/** The strikes that blame an item when nothing else is failing. */
const LEAST_STRIKES: Tally = { refused: 3, timeout: 8, broken: 12, account: 12 };
/** With other failures about, strikes must go on until bad luck would explain them less often than this. */
const CHANCE_OF_ERROR = 1e-10;
const RECENT_REQUESTS = 200;
const LONGEST_BACKOFF_MS = 1000;
/** An item that is throttled again and again while others pass may be too large for the quota. */
const LONGEST_THROTTLED_BACKOFF_MS = 30_000;

const OFFENCES = Object.keys(LEAST_STRIKES) as Offence[];
const noTally = (): Tally => ({ refused: 0, timeout: 0, broken: 0, account: 0 });

/**
 * How often requests fail through no fault of their own. Only failures known to be innocent count: those of probes,
 * and of items that were answered in the end. So bad items, however many, do not make excuses for each other.
 */
export class Background {
  answers = 0;
  readonly failures = noTally();
  readonly #recentFailures = noTally();
  #recentAnswers = 0;

  answered(): void {
    this.answers++;
    if (++this.#recentAnswers < 2 * RECENT_REQUESTS) return;
    this.#recentAnswers /= 2;
    for (const offence of OFFENCES) this.#recentFailures[offence] /= 2;
  }

  failed(kind: Failure['kind'], count = 1): void {
    if (kind === 'throttled') return;
    this.failures[kind] += count;
    this.#recentFailures[kind] += count;
  }

  /** The share of requests that fail in this way, lately or since an earlier reading, whichever is higher. */
  rate(offence: Offence, since: { answers: number; failures: Tally }): number {
    const share = (failures: number, answers: number) => failures / (failures + answers || 1);
    return Math.max(
      share(this.#recentFailures[offence], this.#recentAnswers),
      share(this.failures[offence] - since.failures[offence], this.answers - since.answers),
    );
  }
}

/** The case against one question. A failure is a strike unless the API turns out to have been down. */
export class Case {
  readonly #watch: OutageWatch;
  readonly #background: Background;
  readonly #opened: { answers: number; failures: Tally };
  readonly #strikes = noTally();
  #unjudged: { offence: Offence; request: number }[] = [];
  #failures = 0;
  #throttles = 0;
  #suspicion = 0;

  constructor(watch: OutageWatch, background: Background) {
    this.#watch = watch;
    this.#background = background;
    this.#opened = { answers: background.answers, failures: { ...background.failures } };
  }

  /** Whether the question has failed often enough to give way to others. */
  get suspect(): boolean {
    return this.#suspicion >= 3;
  }

  /** Records a failure, and gives what must pass before the question is judged and perhaps sent again. */
  failed(failure: Failure, request: number): { proof: Promise<void> | undefined; backoffMs: number } {
    // A 5xx or a 429 often happens by chance, and is cheap to try again. A refusal or a timeout is neither.
    this.#suspicion += failure.kind === 'refused' || failure.kind === 'timeout' ? 3 : 1;
    if (failure.kind !== 'throttled') this.#unjudged.push({ offence: failure.kind, request });
    const ms =
      failure.kind === 'throttled'
        ? backoffMs(this.#throttles++, 100, LONGEST_THROTTLED_BACKOFF_MS)
        : backoffMs(this.#failures, 50, LONGEST_BACKOFF_MS);
    // Most failures happen once, and a plain retry is cheaper than a probe.
    const proof = this.#failures++ === 0 ? undefined : this.#watch.proof();
    return { proof, backoffMs: Math.max(ms, failure.retryAfterMs ?? 0) };
  }

  /** Call it once the API has been seen to work since the last failure. */
  isProven({ kind }: Failure): boolean {
    this.#judge();
    if (kind === 'throttled' || this.#strikes[kind] < LEAST_STRIKES[kind]) return false;
    return this.#background.rate(kind, this.#opened) ** this.#strikes[kind] < CHANCE_OF_ERROR;
  }

  /** The question was answered, so its strikes were the API's doing. */
  acquit(): void {
    this.#judge();
    for (const offence of OFFENCES) this.#background.failed(offence, this.#strikes[offence]);
  }

  #judge(): void {
    for (const { offence, request } of this.#unjudged) if (!this.#watch.wasDownSince(request)) this.#strikes[offence]++;
    this.#unjudged = [];
  }
}
