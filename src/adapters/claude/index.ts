import { randomUUID } from 'node:crypto';
import { ChosenFlag, type Flag } from '../../core/flag.ts';
import type { Health } from '../../core/health.ts';
import { cached } from '../../core/lazy.ts';
import type { Answer, Charge, Question, Rejection, RequestPrefix } from '../../core/model.ts';
import { onAbort } from '../../core/waiting.ts';
import type { Availability } from './availability.ts';
import type { Fleet, Member } from './fleet.ts';
import { ModelClient, type Around } from './model-client.ts';
import type { AskOptions, ClaudeOptions, ModelOptions, RequestEvent } from './options.ts';
import { SpendCap } from './spend-cap.ts';

export type { AskOptions, ClaudeOptions, Fleet, ModelOptions, RequestEvent };

/** Asks a pipeline's models. It sends each question to the model that should answer it, within one spend cap. */
export class Claude {
  readonly #closed = new AbortController();
  readonly #all: ModelClient[] = [];
  readonly #backpressures = new Map<string, Flag>();
  readonly #first: ModelClient;
  readonly #escalate: ModelClient | undefined;
  readonly #fallback: ModelClient | undefined;
  readonly #spend: SpendCap | undefined;

  constructor(options: ClaudeOptions) {
    const { fleet, health, escalate, fallback, dailySpendCap: cap } = options;
    const wake = () => this.#all.forEach((model) => model.wake());
    const inFlight = () => this.#all.reduce((sum, model) => sum + model.inFlight, 0);
    const spend = cap === undefined ? undefined : new SpendCap({ worker: randomUUID(), fleet, health, wake }, cap);
    const open = ({ prefix, betas, client, fleet: own }: ModelOptions, role?: Charge['role']) => {
      const model = new ModelClient(
        { ...options, prefix, betas, client, fleet: own },
        {
          role,
          health: role ? healthOf(role, prefix.model, health) : health,
          closed: this.#closed.signal,
          spendWaitMs: (now) => spend?.waitMs(now, inFlight()) ?? 0,
          charged: (charge) => spend?.answered(options.cost(charge)),
          fallback: fallback && role !== 'fallback' ? { ...fallback, model: fallback.prefix.model } : undefined,
        },
      );
      this.#all.push(model);
      return model;
    };
    this.#spend = spend;
    this.#first = open(options);
    this.#escalate = escalate && open(escalate, 'escalate');
    this.#fallback = fallback && open(fallback, 'fallback');
  }

  /**
   * Questions with a lower `order` are sent first. The promise rejects only when `signal` aborts or `close` is called.
   * `signal` does not cancel a request in flight, because its answer is already paid for. A request keeps its slot
   * until `keep` has stored the answer, so a crash loses no more answers than there are slots.
   */
  ask(question: Question, options: AskOptions, around: Around = (send) => send()): Promise<Answer | Rejection> {
    const wanted = (question.escalated && this.#escalate) || this.#first;
    const unused: Charge[] = [];
    const ask = (model: ModelClient, own: AskOptions) => model.ask(question, own, around, unused);
    return this.#fallback ? askEither(wanted, this.#fallback, options, ask) : ask(wanted, options);
  }

  /**
   * Is set while so many of a share's questions wait for a slot that no more of its records should be read. Only the
   * model that takes new items counts, so that a queue for `escalate` does not stop those that would never need it.
   */
  backpressure(share: string): Flag {
    const [first, fallback] = [this.#first.backpressure(share), this.#fallback?.backpressure(share)];
    if (!fallback) return first;
    const choose = () => (this.#first.availability?.isLost ? fallback : first);
    return cached(this.#backpressures, share, () => new ChosenFlag([first, fallback], choose));
  }

  /** What the first model is sent now. Batches use it too, since the API may have refused the pipeline's own prefix. */
  get prefix(): RequestPrefix {
    return this.#first.prefix;
  }

  /** While on, each model has one request at a time, about one a second. */
  trickle(on: boolean): void {
    for (const model of this.#all) model.trickle(on);
  }

  pause(on: boolean): void {
    for (const model of this.#all) model.pause(on);
  }

  /** Cancels the requests in flight, and makes every call of `ask` reject. */
  close(): void {
    const reason = new Error('The model client is closed.');
    this.#closed.abort(reason);
    for (const model of this.#all) model.close(reason);
    this.#spend?.close();
  }
}

/** Asks the wanted model, or the fallback while that one is lost. A question that is waiting moves at each change. */
async function askEither(
  wanted: ModelClient,
  fallback: ModelClient,
  options: AskOptions,
  ask: (model: ModelClient, options: AskOptions) => Promise<Answer | Rejection>,
): Promise<Answer | Rejection> {
  for (;;) {
    const { isLost, changed } = wanted.availability as Availability;
    const waiting = new AbortController();
    const forget = [options.signal, changed].map((signal) => onAbort(signal, () => waiting.abort(signal.reason)));
    try {
      const reply = await ask(isLost ? fallback : wanted, { ...options, signal: waiting.signal });
      // The fallback may have a smaller context window, and an outage must not make a dead letter of a good item.
      return isLost && 'rejected' in reply ? await ask(wanted, options) : reply;
    } catch (error) {
      if (!changed.aborted || error !== changed.reason) throw error;
    } finally {
      for (const each of forget) each();
    }
  }
}

/** Keeps the troubles of a further model apart from the first one's, and says which model has them. */
function healthOf(role: string, model: string, health: Health): Member['health'] {
  return {
    report: (part, why) => health.report(`${role} ${part}`, `${model} (${role}): ${why}`),
    clear: (part) => health.clear(`${role} ${part}`),
  };
}
