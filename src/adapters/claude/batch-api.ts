import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import type { ReadableStream } from 'node:stream/web';
import { isObject, parseJson, valueAt } from '../../core/json.ts';
import type { Answer, Question, RequestPrefix } from '../../core/model.ts';
import { timeLimit } from '../../core/time-limit.ts';
import { readMessage } from './outcome.ts';
import { SerialisedPrefix, tailOf } from './transport.ts';

const PATH = '/v1/messages/batches';
const QUICK_CALL_MS = 60_000;
const DOWNLOAD_MS = 600_000;
const STATUSES = ['in_progress', 'canceling', 'ended'] as const;

export type BatchStatus = (typeof STATUSES)[number];

/** The answer is absent if the request errored, expired or was cancelled. */
export type BatchResult = { customId: string; answer: Answer | undefined };

/** The part of an SDK client that batches use. */
export interface RequestingClient {
  request(options: object): { asResponse(): Promise<Response> };
}

/** A batch takes longer than the five minutes for which the cache keeps a prefix by default. */
export function batchPrefix(prefix: RequestPrefix, cached: boolean): SerialisedPrefix {
  const control = cached ? ({ type: 'ephemeral', ttl: '1h' } as const) : undefined;
  const system = Array.isArray(prefix.system)
    ? prefix.system.map((block) => (block.cache_control ? { ...block, cache_control: control } : block))
    : prefix.system;
  return new SerialisedPrefix({ ...prefix, system });
}

/** Gives one request of a batch as JSON, and how many of its bytes are its own. */
export function batchRequest(prefix: SerialisedPrefix, customId: string, question: Question) {
  const tail = tailOf(question);
  return { text: `{"custom_id":"${customId}","params":${prefix.text}${tail}}`, questionBytes: Buffer.byteLength(tail) };
}

/** The Message Batches endpoints. Each method makes one request, and throws the SDK's errors. */
export class BatchApi {
  readonly #client: RequestingClient;
  readonly #headers: Record<string, string>;

  constructor(client: RequestingClient, headers: Record<string, string> = {}) {
    this.#client = client;
    this.#headers = headers;
  }

  /** Takes the texts of `batchRequest`, and gives the batch's id. */
  async create(requests: readonly string[], timeoutMs: number, signal: AbortSignal): Promise<string> {
    const body = `{"requests":[${requests.join()}]}`;
    const { id } = await this.#json('post', PATH, signal, timeoutMs, body);
    if (typeof id !== 'string' || !/^[\w-]{1,100}$/.test(id)) throw new Error('The reply has no batch id.');
    return id;
  }

  /** Shows that the endpoints answer, without buying anything. */
  async ping(signal: AbortSignal): Promise<void> {
    await this.#json('get', `${PATH}?limit=1`, signal);
  }

  async status(id: string, signal: AbortSignal): Promise<BatchStatus> {
    const { processing_status: status } = await this.#json('get', `${PATH}/${id}`, signal);
    const known = STATUSES.find((each) => each === status);
    if (!known) throw new Error('The reply has no status.');
    return known;
  }

  async cancel(id: string, signal: AbortSignal): Promise<void> {
    await this.#json('post', `${PATH}/${id}/cancel`, signal);
  }

  /**
   * Gives the results as they arrive, in no particular order. They are fetched from the client's own base URL. The SDK
   * would follow the batch's `results_url` instead, and send the credentials to whatever host that names.
   */
  async *results(id: string, model: string, signal: AbortSignal): AsyncIterable<BatchResult> {
    const limit = timeLimit(signal, DOWNLOAD_MS);
    let input: Readable | undefined;
    try {
      const { body } = await this.#send('get', `${PATH}/${id}/results`, limit.signal, DOWNLOAD_MS);
      input = Readable.fromWeb(body as ReadableStream, { signal: limit.signal });
      for await (const line of createInterface({ input, crlfDelay: Infinity })) {
        if (!line.trim()) continue;
        const entry = parseJson(line);
        const succeeded = valueAt(entry, ['result', 'type']) === 'succeeded';
        const answer = succeeded ? readMessage(valueAt(entry, ['result', 'message']), model) : undefined;
        yield { customId: String(valueAt(entry, ['custom_id'])), answer: answer && { ...answer, batch: true } };
      }
    } finally {
      limit.end();
      input?.on('error', () => {}).destroy();
    }
  }

  async #json(method: string, path: string, signal: AbortSignal, timeoutMs = QUICK_CALL_MS, body?: string) {
    const limit = timeLimit(signal, timeoutMs);
    try {
      const reply: unknown = await (await this.#send(method, path, limit.signal, timeoutMs, body)).json();
      return isObject(reply) ? reply : {};
    } finally {
      limit.end();
    }
  }

  /** The SDK's timeout ends when the headers arrive, so the signal must limit the time for the body. */
  #send(method: string, path: string, signal: AbortSignal, timeoutMs: number, body?: string): Promise<Response> {
    return this.#client
      .request({
        method,
        path,
        body,
        headers: { ...this.#headers, ...(body && { 'content-type': 'application/json' }) },
        // A create that the SDK retried could buy the batch twice, unseen.
        maxRetries: 0,
        timeout: timeoutMs,
        signal,
        // fetch would pass the API key on to the host that a redirect names.
        fetchOptions: { redirect: 'manual' },
      })
      .asResponse();
  }
}
