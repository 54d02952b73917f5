import { randomUUID } from 'node:crypto';
import type { Health, Log } from '../../core/health.ts';
import type { Flag } from '../../core/flag.ts';
import type { Answer, Question, Rejection, RequestPrefix } from '../../core/model.ts';
import { sleep, unlessAborted } from '../../core/waiting.ts';
import { Background, Case } from './blame.ts';
import { CacheWarmth } from './cache-warmth.ts';
import type { Fleet } from './fleet.ts';
import { GivenClient } from './given-client.ts';
import { OutageWatch } from './outage-watch.ts';
import { readError, readReply, type Outcome } from './outcome.ts';
import { PooledClient } from './pooled-client.ts';
import { Quota } from './quota.ts';
import { Slots, type Priority } from '../../core/slots.ts';
import { SpendCap } from './spend-cap.ts';
import { StrictFallback } from './strict-fallback.ts';
import type { Head, SdkClient, Transport } from './transport.ts';

export type { Fleet, SdkClient };

export interface RequestEvent {
  outcome: 'answered' | 'throttled' | 'failed';
  probe: boolean;
  ms: number;
  answer?: Answer;
}

export interface ClaudeOptions {
  prefix: RequestPrefix;
  /** These keep `strict` first, if the API cannot take it on every tool. */
  writeTools: ReadonlySet<string>;
  /** Requests in flight, probes included. */
  concurrency: number;
  /** For one request, up to the end of its body. */
  timeoutMs: number;
  /** Used instead of `apiKey` and `baseURL`. Its logging is turned off. */
  client?: SdkClient;
  apiKey?: string;
  baseURL?: string;
  fleet?: Fleet;
  /** In dollars, for the whole fleet, by the UTC day. */
  dailySpendCap?: number;
  cost(answer: Answer): number | undefined;
  log: Log;
  health: Health;
  onRequest?(event: RequestEvent): void;
}

type Attempt = { outcome: Outcome; request: number; head: Head; mended: boolean; event: RequestEvent };

/** Runs around each request that is made for a question. */
type Around = (send: () => Promise<Attempt>) => Promise<Attempt>;

const TRICKLE_GAP_MS = 1000;
const PROBE_TOKENS = 16;
/** A hung probe must not hide a recovery. Every fourth gets the full time, which compiling a schema may need. */
const QUICK_PROBE_MS = 5000;

/** Asks the model, and waits out whatever is not the question's fault. */
export class Claude {
  readonly #options: ClaudeOptions;
  readonly #closed = new AbortController();
  readonly #background = new Background();
  readonly #transport: Transport;
  readonly #slots: Slots;
  readonly #watch: OutageWatch;
  readonly #warmth: CacheWarmth;
  readonly #strict: StrictFallback;
  readonly #quota: Quota;
  readonly #spend: SpendCap | undefined;
  #paused = false;
  #trickling = false;
  #lastStartAt = -Infinity;
  #probeTimeouts = 0;

  constructor(options: ClaudeOptions) {
    const { client, fleet, health, dailySpendCap: cap } = options;
    const sdk = client ?? new PooledClient(options);
    const shared = { worker: randomUUID(), fleet, health, wake: () => this.#slots.wake() };
    this.#options = options;
    this.#transport = sdk instanceof PooledClient ? sdk : new GivenClient(sdk);
    this.#slots = new Slots(options.concurrency, (priority, inFlight) => this.#waitMs(priority, inFlight));
    this.#watch = new OutageWatch(() => this.#slots.run('probe', 0, this.#closed.signal, () => this.#probe()), health);
    this.#warmth = new CacheWarmth(options.prefix);
    this.#strict = new StrictFallback(options, shared.wake);
    this.#quota = new Quota({ ...shared, endpoint: sdk.baseURL ?? '' });
    this.#spend = cap === undefined ? undefined : new SpendCap({ ...shared, cap, cost: (each) => options.cost(each) });
  }

  /**
   * The lowest `order` goes first. It rejects only for `signal` or `close`, and `signal` does not cut a request
   * in flight: that is paid for, so its answer is returned. An answer holds its slot until `keep` resolves, so a
   * crash loses no more answers than there are slots.
   */
  async ask(
    question: Question,
    { order, signal, keep }: { order: number; signal: AbortSignal; keep?: (answer: Answer) => Promise<unknown> },
    around: Around = (send) => send(),
  ): Promise<Answer | Rejection> {
    const closed = this.#closed.signal;
    const attempt = async () => {
      const sent = await around(() => this.#send(question));
      if (sent.outcome.answer) await keep?.(sent.outcome.answer);
      return sent;
    };
    for (let against: Case | undefined; ;) {
      closed.throwIfAborted();
      const priority = against?.suspect ? 'suspect' : 'item';
      const { outcome, request, mended } = await this.#slots.run(priority, order, signal, attempt);
      if (mended) continue;
      if (outcome.answer) {
        against?.acquit();
        return outcome.answer;
      }
      against ??= new Case(this.#watch, this.#background);
      const { proof, backoffMs } = against.failed(outcome.failure, request);
      const retryAt = performance.now() + backoffMs;
      if (proof) {
        await unlessAborted(unlessAborted(proof, closed), signal);
        if (against.isProven(outcome.failure)) return { rejected: outcome.failure.cause };
      }
      await unlessAborted(sleep(Math.max(0, retryAt - performance.now()), closed), signal);
    }
  }

  /** Shut while enough questions wait to keep every slot busy. */
  get backpressure(): Flag {
    return this.#slots.backpressure;
  }

  /** While on, one request runs at a time, about one a second. */
  trickle(on: boolean): void {
    this.#trickling = on;
    this.#slots.wake();
  }

  /** While on, no request starts. */
  pause(on: boolean): void {
    this.#paused = on;
    this.#slots.wake();
  }

  /** Cuts the requests in flight, and rejects every ask. */
  close(): void {
    this.#closed.abort(new Error('The model client is closed.'));
    this.#slots.close(this.#closed.signal.reason);
    this.#watch.close();
    this.#transport.close();
    this.#spend?.close();
  }

  #waitMs(priority: Priority, inFlight: number): number {
    if (this.#paused || (this.#trickling && inFlight > 0) || (this.#watch.down && priority !== 'probe'))
      return Infinity;
    const now = performance.now();
    const ms = Math.max(
      this.#trickling ? this.#lastStartAt + TRICKLE_GAP_MS - now : 0,
      this.#strict.waitMs(now),
      this.#spend?.waitMs(now, inFlight) ?? 0,
      priority === 'probe' ? 0 : this.#warmth.waitMs(now, inFlight),
    );
    // The quota is asked last, as it takes being asked for demand.
    return ms > 0 ? ms : this.#quota.waitMs(now);
  }

  async #send(question: Question, probe = false, timeoutMs = this.#options.timeoutMs): Promise<Attempt> {
    const { head } = this.#strict;
    const body = head.with(question);
    const startedAt = (this.#lastStartAt = performance.now());
    const request = this.#watch.start();
    const estimate = this.#quota.start(startedAt, body.tail.length);
    let outcome: Outcome;
    try {
      outcome = readReply(await this.#transport.send(body, timeoutMs), head.prefix.model);
    } catch (error) {
      this.#closed.signal.throwIfAborted();
      outcome = readError(error);
    }
    const now = performance.now();
    const { answer, failure } = outcome;
    const mended = !probe && failure !== undefined && this.#strict.mendsWithoutProbe(failure, head);
    this.#quota.end(now, estimate, outcome, probe);
    if (answer) {
      this.#watch.answered(request);
      this.#background.answered();
      this.#warmth.answered(startedAt);
      this.#strict.accepted(head, now);
      this.#spend?.answered(answer);
    } else if (!probe && !mended) {
      this.#watch.itemFailed();
    }
    const result = answer ? 'answered' : failure.kind === 'throttled' ? 'throttled' : 'failed';
    const event: RequestEvent = { outcome: result, probe, ms: now - startedAt, answer };
    this.#options.onRequest?.(event);
    return { outcome, request, head, mended, event };
  }

  async #probe(): Promise<void> {
    const { prefix, timeoutMs } = this.#options;
    const maxTokens = PROBE_TOKENS + (prefix.thinking?.type === 'enabled' ? prefix.thinking.budget_tokens : 0);
    const question: Question = { messages: [{ role: 'user', content: 'ping' }], maxTokens };
    const deadlineMs = this.#probeTimeouts % 4 === 3 ? timeoutMs : Math.min(timeoutMs, QUICK_PROBE_MS);
    const { outcome, request, head } = await this.#send(question, true, deadlineMs);
    const { failure } = outcome;
    this.#probeTimeouts = failure?.kind === 'timeout' ? this.#probeTimeouts + 1 : 0;
    if (!failure) return;
    if (this.#strict.mends(failure, head)) return this.#watch.stop(request);
    this.#watch.probeFailed(request, failure);
    if (!this.#watch.down) this.#background.failed(failure.kind);
  }
}
