import { randomUUID } from 'node:crypto';
import { DeadlinePassed } from '../../core/errors.ts';
import type { Flag } from '../../core/flag.ts';
import type { Answer, Charge, Question, Rejection, RequestPrefix } from '../../core/model.ts';
import { modelFacts } from '../../core/models.ts';
import { Slots, type Priority } from '../../core/slots.ts';
import { sleep, unlessAborted } from '../../core/waiting.ts';
import { Availability } from './availability.ts';
import { CacheWarmup } from './cache-warmup.ts';
import { ConversationCache } from './conversation-cache.ts';
import { BaselineFailures, FailureHistory } from './failure-history.ts';
import { explainAccountWide, readError, type Failure } from './failure.ts';
import type { Member } from './fleet.ts';
import { GivenClient } from './given-client.ts';
import { LongRequests } from './long-requests.ts';
import type { AskOptions, ClaudeOptions, ModelOptions, RequestEvent } from './options.ts';
import { OutageWatch } from './outage-watch.ts';
import { readReply, type Outcome } from './outcome.ts';
import { PooledClient } from './pooled-client.ts';
import { ProbeDeadline, probeQuestion } from './probes.ts';
import { Quota } from './quota.ts';
import { Receiver } from './receiver.ts';
import { afterComplaint, withoutStaleBlocks } from './stale-blocks.ts';
import { StrictFallback } from './strict-fallback.ts';
import type { Body, Transport } from './transport.ts';

type Attempt = { outcome: Outcome; request: number; prefixChanged: boolean; stream: boolean; event: RequestEvent };

/** Wraps each request that is made for a question, for example in a tracing span. */
export type Around = (send: () => Promise<Attempt>, model: string) => Promise<Attempt>;

/** What a model's client needs from the `Claude` that it is part of. */
export interface Surroundings {
  role: Charge['role'];
  health: Member['health'];
  closed: AbortSignal;
  /** How long the spend cap, which all the models share, delays a request. */
  spendWaitMs(now: number): number;
  charged(charge: Charge): void;
  /** It is given only if the model has a fallback. */
  fallback?: { afterMs: number; model: string };
}

/**
 * Asks one model, with its own slots, quota, prompt cache and outage state. It retries through outages and rate
 * limits, and gives up only on a question that is at fault.
 */
export class ModelClient {
  /** Undefined unless the model has a fallback. */
  readonly availability: Availability | undefined;
  readonly #options: ClaudeOptions & ModelOptions;
  readonly #around: Surroundings;
  readonly #inFlight = new Set<Receiver>();
  readonly #baseline = new BaselineFailures();
  readonly #conversations = new ConversationCache();
  readonly #mostTokens: number;
  readonly #transport: Transport;
  readonly #slots: Slots;
  readonly #probeSlots: Slots;
  readonly #watch: OutageWatch;
  readonly #warmup: CacheWarmup;
  readonly #strict: StrictFallback;
  readonly #quota: Quota;
  readonly #long: LongRequests;
  readonly #probeDeadline: ProbeDeadline;
  #waitingForAccount = 0;

  constructor(options: ClaudeOptions & ModelOptions, around: Surroundings) {
    const { client, betas, fleet, prefix, timeoutMs } = options;
    const { health, closed, fallback } = around;
    const member = { worker: randomUUID(), fleet, health, wake: () => this.wake() };
    const waitMs = (priority: Priority, inFlight: number) => this.#waitMs(priority, inFlight);
    this.#options = options;
    this.#around = around;
    this.#mostTokens = modelFacts(prefix.model)?.maxOutputTokens ?? Infinity;
    this.#transport = client ? new GivenClient(client, betas) : new PooledClient(options);
    this.#slots = new Slots(options.concurrency, waitMs);
    // Hung requests can fill every slot, and the fallback must not wait for them to time out before a probe is sent.
    this.#probeSlots = fallback ? new Slots(1, waitMs) : this.#slots;
    this.#watch = new OutageWatch(() => this.#probeSlots.run('probe', 0, closed, () => this.#probe()), health);
    this.#warmup = new CacheWarmup(prefix);
    this.#strict = new StrictFallback(options, member);
    this.#quota = new Quota(member, this.#transport.baseURL);
    this.#long = new LongRequests(prefix, timeoutMs);
    this.#probeDeadline = new ProbeDeadline(timeoutMs);
    this.availability =
      fallback &&
      new Availability({
        afterMs: fallback.afterMs,
        owesAnswers: () => this.inFlight > 0 || this.#watch.down || this.#quota.isThrottled,
        whenApiWorks: () => this.#watch.whenApiWorks(),
        onChange: (isLost, wasSilent) => this.#availabilityChanged(isLost, wasSilent, fallback.model),
      });
  }

  get inFlight(): number {
    return this.#inFlight.size;
  }

  get prefix(): RequestPrefix {
    return this.#strict.current.params;
  }

  backpressure(share: string): Flag {
    return this.#slots.backpressure(share);
  }

  /** What is paid for without giving an answer is added to `unused`, which the answer or the rejection then carries. */
  async ask(question: Question, options: AskOptions, around: Around, unused: Charge[]): Promise<Answer | Rejection> {
    const { order, share, signal, keep } = options;
    const { closed, health } = this.#around;
    let [mayStream, waitsForAccount] = [true, false];
    const attempt = async () => {
      const stream = mayStream && this.#long.shouldStream(question.maxTokens);
      const sent = await around(() => this.#send(question, { stream }), this.#options.prefix.model);
      const { answer, abandoned } = sent.outcome;
      if (abandoned) unused.push(abandoned);
      if (answer && unused.length > 0) answer.unused = unused;
      if (answer) await keep?.(answer);
      return sent;
    };
    try {
      for (let history: FailureHistory | undefined; ;) {
        closed.throwIfAborted();
        const priority = history?.keepsFailing ? 'failing' : 'item';
        const sent = await this.#slots.run(priority, order, signal, attempt, share);
        const { answer, failure } = sent.outcome;
        if (answer) {
          // The earlier timeouts of an answer that really takes this long were not the API's fault.
          if (sent.event.ms < this.#options.timeoutMs) history?.answered();
          return answer;
        }
        const mended = afterComplaint(question, failure);
        const mayLackStreams = sent.stream && !this.#long.hasStreamed && ['refused', 'account'].includes(failure.kind);
        if (mended) question = mended;
        else if (mayLackStreams) mayStream = false;
        if (sent.prefixChanged || mended || mayLackStreams) continue;

        history ??= new FailureHistory(this.#watch, this.#baseline);
        const { apiWorks, backoffMs } = history.failed(failure, sent.request);
        const retryAt = performance.now() + backoffMs;
        if (apiWorks) {
          await unlessAborted(unlessAborted(apiWorks, closed), signal);
          if (history.isAtFault(failure)) return rejection(failure, unused);
          if (failure.isAccountWide && !this.#watch.wasDownSince(sent.request)) {
            if (!waitsForAccount) this.#waitingForAccount++;
            waitsForAccount = true;
            health.report('account', explainAccountWide(failure));
          }
        }
        await unlessAborted(sleep(Math.max(0, retryAt - performance.now()), closed), signal);
      }
    } finally {
      if (waitsForAccount && --this.#waitingForAccount === 0) health.clear('account');
    }
  }

  wake(): void {
    if (this.#probeSlots !== this.#slots) this.#probeSlots.wake();
    this.#slots.wake();
  }

  trickle(on: boolean): void {
    this.#slots.trickle(on, 1);
  }

  pause(on: boolean): void {
    if (this.availability) this.availability.paused = on;
    this.#probeSlots.pause(on);
    this.#slots.pause(on);
  }

  close(reason: Error): void {
    this.#probeSlots.close(reason);
    this.#slots.close(reason);
    this.#watch.close();
    this.availability?.close();
    for (const receiver of this.#inFlight) receiver.stop(reason);
    this.#transport.close?.();
  }

  #waitMs(priority: Priority, inFlight: number): number {
    if (this.#watch.down && priority !== 'probe') return Infinity;
    const now = performance.now();
    const ms = Math.max(
      this.#strict.waitMs(now),
      this.#around.spendWaitMs(now),
      priority === 'probe' ? 0 : this.#warmup.waitMs(now, inFlight),
    );
    // Check the quota only when nothing else delays the request. A wait for quota makes this worker ask the other
    // workers for a larger share, which it could not use while something else stops it.
    return ms > 0 ? ms : this.#quota.waitMs(now);
  }

  async #send(question: Question, { stream = false, probe = false }): Promise<Attempt> {
    const prefix = this.#strict.current;
    const { model } = prefix.params;
    const fresh = withoutStaleBlocks(question, prefix.params);
    const marked = question.mayContinue ? this.#conversations.mark(fresh) : undefined;
    const asked = { messages: marked?.messages ?? fresh, maxTokens: Math.min(question.maxTokens, this.#mostTokens) };
    const body = prefix.with(asked, stream, this.#transport.stringify);
    const receiver = new Receiver(probe ? this.#probeDeadline.ms : this.#options.timeoutMs);
    const request = this.#watch.start();
    const estimate = this.#quota.start(receiver.startedAt, body.tail.length);
    const outcome = this.#long.ended(await this.#exchange(body, receiver), body, receiver, probe);

    const now = performance.now();
    const ms = now - receiver.startedAt;
    const { answer, failure, abandoned } = outcome;
    const charge = answer ?? abandoned;
    const prefixChanged = !probe && failure !== undefined && this.#strict.stepDownForItem(failure, prefix);
    this.#quota.end(now, estimate, outcome, probe);
    if (charge && this.#around.role) charge.role = this.#around.role;
    if (charge) this.#around.charged(charge);
    if (answer) {
      if (question.staleBefore) answer.staleBefore = question.staleBefore;
      marked?.answered(answer);
      this.#watch.answered(request);
      this.#baseline.answered();
      this.#warmup.answered(receiver.startedAt);
      this.#strict.accepted(prefix, answer, now);
      this.availability?.answered();
    } else {
      if (probe || failure.kind === 'throttled') this.availability?.failed();
      if (!probe && !prefixChanged && !afterComplaint(question, failure)) this.#watch.itemFailed();
      if (!probe && failure.kind === 'refused') this.#probeDeadline.itemRefused(ms);
    }
    const result = answer ? 'answered' : failure.kind === 'throttled' ? 'throttled' : 'failed';
    const requestId = (answer ?? failure).requestId;
    const event: RequestEvent = { outcome: result, model, probe, ms, answer, abandoned, requestId };
    this.#options.onRequest?.(event);
    return { outcome, request, prefixChanged, stream, event };
  }

  async #exchange(body: Body, receiver: Receiver): Promise<Outcome> {
    this.#inFlight.add(receiver);
    try {
      this.#transport.send(body, receiver);
      await receiver.done;
      return readReply(receiver, body.prefix.params.model);
    } catch (error) {
      this.#around.closed.throwIfAborted();
      return readError(error);
    } finally {
      this.#inFlight.delete(receiver);
    }
  }

  async #probe(): Promise<void> {
    const prefix = this.#strict.current;
    const { outcome, request, event } = await this.#send(probeQuestion(prefix.params), { probe: true });
    const { failure } = outcome;
    const isEvidence = this.#probeDeadline.ended(failure, event.ms);
    // Items wait in other slots than this probe's if the model has a fallback, so its end does not start them.
    if (!failure) return this.wake();
    if (!isEvidence) return;
    if (this.#strict.stepDownForProbe(failure, prefix)) return this.#watch.markDown(request);
    const wasDown = this.#watch.down;
    this.#watch.probeFailed(request, failure);
    if (!this.#watch.down) this.#baseline.failed(failure.kind);
    else if (!wasDown && failure.requestId) {
      this.#options.log.info({ model: event.model, requestId: failure.requestId }, 'the probe that found the outage');
    }
  }

  #availabilityChanged(isLost: boolean, wasSilent: boolean, fallback: string): void {
    const { health } = this.#around;
    if (!isLost) return health.clear('fallback');
    const why = `${this.#options.prefix.model} is down or overloaded, so ${fallback} answers in its place until it is back.`;
    health.report('fallback', why);
    // A model that does not even answer probes is not working on these, and their items would wait for the timeout.
    if (wasSilent) for (const receiver of this.#inFlight) if (!receiver.headers) receiver.stop(new DeadlinePassed());
  }
}

function rejection({ cause, errorCode, requestId }: Failure, unused: Charge[]): Rejection {
  return { rejected: cause, errorCode, requestId, unused: unused.length > 0 ? unused : undefined };
}
