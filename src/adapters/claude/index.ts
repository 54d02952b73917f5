import { randomUUID } from 'node:crypto';
import type { Health, Log } from '../../core/health.ts';
import type { Flag } from '../../core/flag.ts';
import type { Answer, Question, Rejection, RequestPrefix } from '../../core/model.ts';
import { sleep, unlessAborted } from '../../core/waiting.ts';
import { BaselineFailures, FailureHistory } from './failure-history.ts';
import { CacheWarmup } from './cache-warmup.ts';
import type { Fleet } from './fleet.ts';
import { GivenClient } from './given-client.ts';
import { OutageWatch } from './outage-watch.ts';
import { readError, readReply, type Outcome } from './outcome.ts';
import { PooledClient } from './pooled-client.ts';
import { Quota } from './quota.ts';
import { Slots, type Priority } from '../../core/slots.ts';
import { SpendCap } from './spend-cap.ts';
import { StrictFallback } from './strict-fallback.ts';
import type { SdkClient, Transport } from './transport.ts';

export type { Fleet, SdkClient };

export interface RequestEvent {
  outcome: 'answered' | 'throttled' | 'failed';
  probe: boolean;
  ms: number;
  answer?: Answer;
}

export interface ClaudeOptions {
  prefix: RequestPrefix;
  /** The tools that keep `strict` in preference to others, if the API cannot accept it on every tool. */
  writeTools: ReadonlySet<string>;
  /** The most requests in flight at once, probes included. */
  concurrency: number;
  /** The time allowed for one request, including reading the whole response. */
  timeoutMs: number;
  /** Used instead of `apiKey` and `baseURL`. Its logging is turned off. */
  client?: SdkClient;
  apiKey?: string;
  baseURL?: string;
  fleet?: Fleet;
  /** The most US dollars that all workers together may spend in one UTC day. */
  dailySpendCap?: number;
  cost(answer: Answer): number | undefined;
  log: Log;
  health: Health;
  onRequest?(event: RequestEvent): void;
}

export interface AskOptions {
  order: number;
  /** Names who is asking, such as a source. Those that have questions waiting get equal numbers of slots. */
  share?: string;
  signal: AbortSignal;
  keep?: (answer: Answer) => Promise<unknown>;
}

type Attempt = { outcome: Outcome; request: number; prefixChanged: boolean; event: RequestEvent };

/** Wraps each request that is made for a question, for example in a tracing span. */
type Around = (send: () => Promise<Attempt>) => Promise<Attempt>;

const PROBE_TOKENS = 16;
/** Probes time out early, to notice a recovery soon. Every fourth gets the full time, as a schema may be compiling. */
const QUICK_PROBE_MS = 5000;

/** Asks the model. It retries through outages and rate limits, and gives up only on a question that is at fault. */
export class Claude {
  readonly #options: ClaudeOptions;
  readonly #closed = new AbortController();
  readonly #baseline = new BaselineFailures();
  readonly #transport: Transport;
  readonly #slots: Slots;
  readonly #watch: OutageWatch;
  readonly #warmup: CacheWarmup;
  readonly #strict: StrictFallback;
  readonly #quota: Quota;
  readonly #spend: SpendCap | undefined;
  #probeTimeouts = 0;

  constructor(options: ClaudeOptions) {
    const { client, fleet, health, dailySpendCap: cap } = options;
    const sdk = client ?? new PooledClient(options);
    const member = { worker: randomUUID(), fleet, health, wake: () => this.#slots.wake() };
    this.#options = options;
    this.#transport = sdk instanceof PooledClient ? sdk : new GivenClient(sdk);
    this.#slots = new Slots(options.concurrency, (priority, inFlight) => this.#waitMs(priority, inFlight));
    this.#watch = new OutageWatch(() => this.#slots.run('probe', 0, this.#closed.signal, () => this.#probe()), health);
    this.#warmup = new CacheWarmup(options.prefix);
    this.#strict = new StrictFallback(options, member);
    this.#quota = new Quota(member, sdk.baseURL ?? '');
    this.#spend = cap === undefined ? undefined : new SpendCap(member, cap);
  }

  /**
   * Questions with a lower `order` are sent first. The promise rejects only when `signal` aborts or `close` is called.
   * `signal` does not cancel a request in flight, because its answer is already paid for. A request keeps its slot
   * until `keep` has stored the answer, so a crash loses no more answers than there are slots.
   */
  async ask(
    question: Question,
    { order, share, signal, keep }: AskOptions,
    around: Around = (send) => send(),
  ): Promise<Answer | Rejection> {
    const closed = this.#closed.signal;
    const attempt = async () => {
      const sent = await around(() => this.#send(question));
      if (sent.outcome.answer) await keep?.(sent.outcome.answer);
      return sent;
    };
    for (let history: FailureHistory | undefined; ;) {
      closed.throwIfAborted();
      const priority = history?.keepsFailing ? 'failing' : 'item';
      const { outcome, request, prefixChanged } = await this.#slots.run(priority, order, signal, attempt, share);
      if (prefixChanged) continue;
      if (outcome.answer) {
        history?.answered();
        return outcome.answer;
      }
      history ??= new FailureHistory(this.#watch, this.#baseline);
      const { apiWorks, backoffMs } = history.failed(outcome.failure, request);
      const retryAt = performance.now() + backoffMs;
      if (apiWorks) {
        await unlessAborted(unlessAborted(apiWorks, closed), signal);
        if (history.isAtFault(outcome.failure)) return { rejected: outcome.failure.cause };
      }
      await unlessAborted(sleep(Math.max(0, retryAt - performance.now()), closed), signal);
    }
  }

  /** The prefix that requests are sent with now. Batches use it too, since the API may have refused the pipeline's. */
  get prefix(): RequestPrefix {
    return this.#strict.current.params;
  }

  /** Is set while so many of a share's questions wait for a slot that no more of its records should be read. */
  backpressure(share: string): Flag {
    return this.#slots.backpressure(share);
  }

  /** While on, one request runs at a time, about one a second. */
  trickle(on: boolean): void {
    this.#slots.trickle(on, 1);
  }

  pause(on: boolean): void {
    this.#slots.pause(on);
  }

  /** Cancels the requests in flight, and makes every call of `ask` reject. */
  close(): void {
    this.#closed.abort(new Error('The model client is closed.'));
    this.#slots.close(this.#closed.signal.reason);
    this.#watch.close();
    this.#transport.close();
    this.#spend?.close();
  }

  #waitMs(priority: Priority, inFlight: number): number {
    if (this.#watch.down && priority !== 'probe') return Infinity;
    const now = performance.now();
    const ms = Math.max(
      this.#strict.waitMs(now),
      this.#spend?.waitMs(now, inFlight) ?? 0,
      priority === 'probe' ? 0 : this.#warmup.waitMs(now, inFlight),
    );
    // Check the quota only when nothing else delays the request. A wait for quota makes this worker ask the other
    // workers for a larger share, which it could not use while something else stops it.
    return ms > 0 ? ms : this.#quota.waitMs(now);
  }

  async #send(question: Question, probe = false, timeoutMs = this.#options.timeoutMs): Promise<Attempt> {
    const prefix = this.#strict.current;
    const body = prefix.with(question);
    const startedAt = performance.now();
    const request = this.#watch.start();
    const estimate = this.#quota.start(startedAt, body.tail.length);
    let outcome: Outcome;
    try {
      outcome = readReply(await this.#transport.send(body, timeoutMs), prefix.params.model);
    } catch (error) {
      this.#closed.signal.throwIfAborted();
      outcome = readError(error);
    }
    const now = performance.now();
    const { answer, failure } = outcome;
    const prefixChanged = !probe && failure !== undefined && this.#strict.stepDownForItem(failure, prefix);
    this.#quota.end(now, estimate, outcome, probe);
    if (answer) {
      this.#watch.answered(request);
      this.#baseline.answered();
      this.#warmup.answered(startedAt);
      this.#strict.accepted(prefix, now);
      this.#spend?.answered(this.#options.cost(answer));
    } else if (!probe && !prefixChanged) {
      this.#watch.itemFailed();
    }
    const result = answer ? 'answered' : failure.kind === 'throttled' ? 'throttled' : 'failed';
    const event: RequestEvent = { outcome: result, probe, ms: now - startedAt, answer };
    this.#options.onRequest?.(event);
    return { outcome, request, prefixChanged, event };
  }

  async #probe(): Promise<void> {
    const { timeoutMs } = this.#options;
    const prefix = this.#strict.current;
    const { thinking } = prefix.params;
    const maxTokens = PROBE_TOKENS + (thinking?.type === 'enabled' ? thinking.budget_tokens : 0);
    const question: Question = { messages: [{ role: 'user', content: 'ping' }], maxTokens };
    const deadlineMs = this.#probeTimeouts % 4 === 3 ? timeoutMs : Math.min(timeoutMs, QUICK_PROBE_MS);
    const { outcome, request } = await this.#send(question, true, deadlineMs);
    const { failure } = outcome;
    this.#probeTimeouts = failure?.kind === 'timeout' ? this.#probeTimeouts + 1 : 0;
    if (!failure) return;
    if (this.#strict.stepDownForProbe(failure, prefix)) return this.#watch.markDown(request);
    this.#watch.probeFailed(request, failure);
    if (!this.#watch.down) this.#baseline.failed(failure.kind);
  }
}
