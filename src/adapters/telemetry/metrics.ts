import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Health } from '../../core/health.ts';
import type { Pipeline } from '../../core/pipeline/index.ts';
import { allModels } from '../../core/pipeline/models.ts';
import type { RequestEvent } from '../claude/index.ts';
import { declaredTool, type Observer, type OutcomeEvent, type WorkerRole } from './events.ts';

const LATENCY_BUCKETS = [0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600];

const TOKEN_TYPES = [
  ['input', 'inputTokens'],
  ['output', 'outputTokens'],
  ['cache_read', 'cacheReadTokens'],
  ['cache_write', 'cacheWriteTokens'],
] as const;

const QUEUE_LABELS = { deadLetters: 'dead_letters', approvals: 'approvals' };

/** The worker's state at the time of a scrape. `holds` is undefined while Redis is not answering. */
export interface Present {
  state: 'starting' | 'running' | 'stopping';
  group: string;
  lag?: number;
  troubles: Record<string, string>;
  delays?: Health['delays'];
  holds: Record<keyof typeof QUEUE_LABELS, { open: number; oldestAgeMs: number | null }> | undefined;
  limits?: { name: string; used: number; max: number }[];
}

/** One worker's Prometheus metrics. Every label is a fixed word or a name from the pipeline's definition. */
export class Metrics implements Observer {
  readonly #registry = new Registry();
  readonly contentType = this.#registry.contentType;
  readonly #pipeline: Pipeline;

  readonly #outcomes = this.#counter('outcomes_total', 'Deliveries that ended.', 'outcome', 'code', 'tool');
  readonly #requests = this.#counter('model_requests_total', 'Requests to the model, probes included.', 'outcome');
  readonly #tokens = this.#counter('model_tokens_total', 'Tokens. No token is of two types.', 'type');
  readonly #cost = this.#counter('model_cost_dollars_total', 'US dollars, for the answers that have a price.', 'model');
  readonly #unpriced = this.#counter('model_unpriced_answers_total', 'Answers with no known price.', 'model');
  readonly #latency = new Histogram({
    ...this.#named('model_answer_seconds', 'Time from a request to its whole answer, probes aside.', ['model']),
    buckets: LATENCY_BUCKETS,
  });
  readonly #state = this.#gauge('state', '1 for the state of the worker: starting, running or stopping.', 'state');
  readonly #trouble = this.#gauge('trouble', '1 for each part that is delaying work. /readyz says why.', 'part');
  readonly #lag = this.#gauge('lag_records', 'Records that this worker has yet to finish.', 'group');
  readonly #delayed = this.#gauge('delayed_records', 'Records unfinished for over a minute.', 'group', 'waits_for');
  readonly #limitUsed = this.#gauge('limit_used', 'What is in use of each limit of the whole pipeline.', 'limit');
  readonly #limitMax = this.#gauge('limit_max', 'The max of each limit of the whole pipeline.', 'limit');
  readonly #open = this.#gauge('open_holds', 'Open holds of the whole pipeline.', 'queue');
  readonly #oldest = this.#gauge('oldest_hold_age_seconds', 'Age of the oldest open hold, or 0.', 'queue');

  constructor(pipeline: Pipeline, role: WorkerRole) {
    this.#pipeline = pipeline;
    this.#registry.setDefaultLabels({ pipeline: pipeline.name, role });
    if (role !== 'decider') return;
    // Start each series at 0, or Prometheus's `increase()` misses its first value. The cost is left out, because a 0
    // would be wrong for a model with no known price.
    for (const outcome of ['answered', 'throttled', 'failed']) this.#requests.inc({ outcome }, 0);
    for (const [type] of TOKEN_TYPES) this.#tokens.inc({ type }, 0);
    for (const { name: model } of allModels(pipeline.models)) {
      this.#unpriced.inc({ model }, 0);
      this.#latency.zero({ model });
    }
  }

  outcome(event: OutcomeEvent): void {
    const tool = declaredTool(this.#pipeline, event) ?? '';
    this.#outcomes.inc({ code: event.code ?? '', outcome: event.outcome, tool });
  }

  modelRequest({ outcome, model, probe, ms, answer, abandoned }: RequestEvent, dollars: number | undefined): void {
    this.#requests.inc({ outcome });
    const charge = answer ?? abandoned;
    if (!charge) return;
    for (const [type, field] of TOKEN_TYPES) this.#tokens.inc({ type }, charge.usage[field]);
    if (dollars === undefined) this.#unpriced.inc({ model });
    else this.#cost.inc({ model }, dollars);
    if (answer && !probe && !answer.batch) this.#latency.observe({ model }, ms / 1000);
  }

  render({ state, group, lag, troubles, delays = [], holds, limits = [] }: Present): Promise<string> {
    for (const gauge of [this.#state, this.#trouble, this.#lag, this.#delayed, this.#open, this.#oldest]) gauge.reset();
    this.#state.set({ state }, 1);
    for (const part of Object.keys(troubles)) this.#trouble.set({ part }, 1);
    if (lag !== undefined) this.#lag.set({ group }, lag);
    for (const each of delays) this.#delayed.set({ group: each.group, waits_for: each.waitsFor }, each.records);
    for (const { name: limit, used, max } of limits) {
      this.#limitUsed.set({ limit }, used);
      this.#limitMax.set({ limit }, max);
    }
    for (const [name, { open, oldestAgeMs }] of Object.entries(holds ?? {})) {
      const queue = QUEUE_LABELS[name as keyof typeof QUEUE_LABELS];
      this.#open.set({ queue }, open);
      this.#oldest.set({ queue }, (oldestAgeMs ?? 0) / 1000);
    }
    return this.#registry.metrics();
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter(this.#named(name, help, labelNames));
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge(this.#named(name, help, labelNames));
  }

  #named(name: string, help: string, labelNames: string[]) {
    return { name: `intentgate_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
