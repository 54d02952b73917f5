import { setImmediate } from 'node:timers/promises';
import type Anthropic from '@anthropic-ai/sdk';
import { isObject, stringifyJson } from '../../src/core/json.ts';
import { sleep } from '../../src/core/waiting.ts';
import { ApiError, refuse } from './api-error.ts';
import { newId } from './compose.ts';
import { Random } from './random.ts';

const DAY_MS = 86_400_000;
const MOST_REQUESTS = 100_000;
const CUSTOM_ID = /^[\w-]{1,64}$/;
/** After this many requests of a batch, other connections are served. */
const REQUESTS_PER_TICK = 100;

export interface BatchOptions {
  /** Milliseconds until a batch ends, 0 by default. With `Infinity` it ends only by its `end`, or by being cancelled. */
  latency?: number;
  /** The share of a batch's requests that find their prefix in the prompt cache, from 0 to 1. The default is 0.98. */
  cacheHitRate?: number;
  /** What `results_url` begins with. By default it is the simulator's own address. */
  resultsOrigin?: string;
  /** Sees each valid create. `loseReply` makes the batch and then drops the connection. A status refuses it. */
  onCreate?(requests: number): 'loseReply' | number | undefined;
}

export interface SimulatedBatch {
  readonly id: string;
  readonly size: number;
  readonly status: Anthropic.Messages.MessageBatch['processing_status'];
  readonly counts: Anthropic.Messages.MessageBatchRequestCounts;
  /** How often its results have been fetched. */
  readonly downloads: number;
  /** Answers its first requests, by default all of them, and lets the others expire. */
  end(answered?: number): Promise<void>;
}

type Result = { type: 'succeeded' | 'errored' | 'expired' | 'canceled'; message?: unknown; error?: unknown };

/** Gives the message for one request, or `undefined` if it expires. It throws an `ApiError` for one that fails. */
export type AnswerInBatch = (params: Buffer, cacheHit: boolean) => Promise<Anthropic.Message | undefined>;

/** One Message Batch. Its requests are checked, answered and billed only when it ends. */
export class Batch implements SimulatedBatch {
  readonly id = newId('msgbatch');
  readonly size: number;
  readonly counts = { processing: 0, succeeded: 0, errored: 0, canceled: 0, expired: 0 };
  status: SimulatedBatch['status'] = 'in_progress';
  downloads = 0;
  /** The lines of its results, which are not in the order of the requests. */
  readonly results: string[] = [];
  readonly #options: BatchOptions;
  readonly #answer: AnswerInBatch;
  readonly #createdAt = Date.now();
  #requests: { customId: string; params: Buffer }[];
  #cancelledAt: number | undefined;
  #endedAt: number | undefined;
  #ending: Promise<void> | undefined;

  constructor(body: unknown, options: BatchOptions, answer: AnswerInBatch) {
    this.#requests = readRequests(body);
    this.size = this.counts.processing = this.#requests.length;
    this.#options = options;
    this.#answer = answer;
  }

  start(closed: AbortSignal): void {
    const { latency = 0 } = this.#options;
    if (latency === Infinity) return;
    sleep(Math.min(latency, DAY_MS), closed).then(
      () => this.end(latency > DAY_MS ? 0 : this.size),
      () => {},
    );
  }

  end(answered = this.size): Promise<void> {
    return (this.#ending ??= this.#process(answered));
  }

  /** Requests that are already being answered still are, as in the API. */
  cancel(): void {
    if (this.status === 'ended') refuse(`Batch ${this.id} has already finished processing.`);
    this.status = 'canceling';
    this.#cancelledAt ??= Date.now();
    void this.end(0);
  }

  describe(origin: string): Anthropic.Messages.MessageBatch {
    const time = (ms: number | undefined) => (ms === undefined ? null : new Date(ms).toISOString());
    const resultsUrl = `${this.#options.resultsOrigin ?? origin}/v1/messages/batches/${this.id}/results`;
    return {
      id: this.id,
      type: 'message_batch',
      processing_status: this.status,
      request_counts: this.counts,
      created_at: time(this.#createdAt)!,
      expires_at: time(this.#createdAt + DAY_MS)!,
      ended_at: time(this.#endedAt),
      cancel_initiated_at: time(this.#cancelledAt),
      archived_at: null,
      results_url: this.status === 'ended' ? resultsUrl : null,
    };
  }

  async #process(answered: number): Promise<void> {
    const random = new Random(String(this.size));
    const counts = { processing: 0, succeeded: 0, errored: 0, canceled: 0, expired: 0 };
    const { cacheHitRate = 0.98 } = this.#options;
    for (const [index, { customId, params }] of this.#requests.entries()) {
      if (index % REQUESTS_PER_TICK === 0) await setImmediate();
      // Hits are spread evenly, so that even a small batch has the rate that was asked for.
      const cacheHit = Math.floor((index + 1) * cacheHitRate) > Math.floor(index * cacheHitRate);
      const unanswered: Result = { type: this.status === 'canceling' ? 'canceled' : 'expired' };
      const result = index < answered ? await this.#resultOf(params, cacheHit) : unanswered;
      counts[result.type]++;
      const place = random.between(0, index);
      this.results.push(this.results[place] ?? '');
      this.results[place] = `${stringifyJson({ custom_id: customId, result })}\n`;
    }
    this.#requests = [];
    Object.assign(this.counts, counts);
    this.#endedAt = Date.now();
    this.status = 'ended';
  }

  async #resultOf(params: Buffer, cacheHit: boolean): Promise<Result> {
    try {
      const message = await this.#answer(params, cacheHit);
      return message ? { type: 'succeeded', message } : { type: 'expired' };
    } catch (thrown) {
      return { type: 'errored', error: JSON.parse(ApiError.from(thrown).body(newId('req'))) };
    }
  }
}

function readRequests(body: unknown): { customId: string; params: Buffer }[] {
  const requests = isObject(body) ? body.requests : undefined;
  if (!Array.isArray(requests) || requests.length === 0) refuse('requests: List should have at least 1 item');
  if (requests.length > MOST_REQUESTS) refuse(`requests: List should have at most ${MOST_REQUESTS} items`);
  const seen = new Set<string>();
  return requests.map((request: unknown, index) => {
    const { custom_id: customId, params } = isObject(request) ? request : {};
    if (typeof customId !== 'string' || !CUSTOM_ID.test(customId)) {
      refuse(`requests.${index}.custom_id: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'`);
    }
    if (seen.has(customId)) refuse(`requests.${index}.custom_id: Each custom_id must be unique within a batch`);
    seen.add(customId);
    if (!isObject(params)) refuse(`requests.${index}.params: Field required`);
    return { customId, params: Buffer.from(stringifyJson(params)) };
  });
}

/** Refuses what a request may have in real time and not in a batch. */
export function checkBatchable(params: object): void {
  for (const name of ['stream', 'speed', 'fallbacks']) {
    if (Reflect.get(params, name)) refuse(`${name}: Not supported in a Message Batch`);
  }
  if (Reflect.get(params, 'max_tokens') === 0) refuse('max_tokens: Must be at least 1 in a Message Batch');
}
