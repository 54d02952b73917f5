import type { IncomingMessage, ServerResponse } from 'node:http';
import type Anthropic from '@anthropic-ai/sdk';
import { stringifyJson } from '../../src/core/json.ts';
import { sleep } from '../../src/core/waiting.ts';
import { ApiError, refuse } from './api-error.ts';
import { BATCHES_PATH, BatchRoutes, MAX_BATCH_BYTES } from './batch-routes.ts';
import { checkBatchable } from './batches.ts';
import { billFor } from './bill.ts';
import { BodyReader } from './body-reader.ts';
import { newId } from './compose.ts';
import { MessagesApi, type Accepted } from './messages-api.ts';
import type { Reply } from './reply.ts';
import { describeRequest } from './request.ts';
import { beginStream, event, restOfStream } from './stream.ts';
import type { LoggedRequest, Script, SimulatorOptions, SimulatorStats } from './types.ts';

const MAX_REQUEST_BYTES = 32 * 1024 * 1024;
const PAGE = '<!doctype html><title>Gateway</title><p>This page came from the intentgate simulator.</p>';

interface Exchange<Item> {
  id: string;
  response: ServerResponse;
  /** Absent until the body has been read. */
  logged?: LoggedRequest<Item>;
}

/** Serves messages and batches of them: reads a request, runs the script, writes the reply and logs the exchange. */
export class Endpoint<Item> {
  readonly requests: LoggedRequest<Item>[] = [];
  readonly stats: SimulatorStats = {
    requests: 0,
    answers: 0,
    byStatus: {},
    cacheReads: 0,
    cacheWrites: 0,
    grammarCompiles: 0,
    inFlight: 0,
    peakInFlight: 0,
    usage: { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 },
    dollars: 0,
  };
  readonly batchRoutes: BatchRoutes;
  script?: Script<Item>;
  /** The first error that a script or the latency function threw. */
  scriptFailure?: Error;
  readonly #options: SimulatorOptions<Item>;
  readonly #closed: AbortSignal;
  readonly #api: MessagesApi;
  readonly #reader = new BodyReader();

  constructor(options: SimulatorOptions<Item>, closed: AbortSignal) {
    this.#options = options;
    this.#closed = closed;
    this.#api = new MessagesApi(options);
    this.batchRoutes = new BatchRoutes(options.batches ?? {}, (...asked) => this.#answerInBatch(...asked), closed);
    this.script = options.script;
  }

  handle(incoming: IncomingMessage, response: ServerResponse): void {
    const { stats } = this;
    stats.requests++;
    stats.peakInFlight = Math.max(stats.peakInFlight, ++stats.inFlight);
    response.on('close', () => stats.inFlight--);

    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= mostBytes(incoming)) chunks.push(chunk);
    });
    incoming.on('end', () => {
      const exchange: Exchange<Item> = { id: newId('req'), response };
      this.#serve(exchange, incoming, chunks, size).catch((error: unknown) => this.#sendError(exchange, error));
    });
  }

  async #serve(exchange: Exchange<Item>, incoming: IncomingMessage, chunks: Buffer[], size: number): Promise<void> {
    checkEnvelope(incoming, size);
    if (isForBatches(incoming)) return this.#serveBatches(exchange, incoming, Buffer.concat(chunks.splice(0)));
    // `splice` empties the list, so that the chunks can be freed while the request waits for its reply.
    const { body, prefixId } = this.#reader.read(chunks.splice(0), size);
    const request: LoggedRequest<Item> = Object.assign(describeRequest<Item>(body), { receivedAt: Date.now() });
    request.betas = incoming.headers['anthropic-beta']?.toString().split(/, */);
    exchange.logged = request;
    if (this.#options.log !== false) this.requests.push(request);

    const accepted = this.#api.accept(request, prefixId);
    if (accepted.compiledGrammar) this.stats.grammarCompiles++;
    const { reply, ms } = await this.#runScript(request);
    if (body.stream && isStreamed(reply)) return this.#stream(exchange, accepted, reply, ms);
    if (ms > 0) await sleep(ms, this.#closed).catch(() => {});
    if (this.#closed.aborted) return;
    switch (reply?.kind) {
      case 'hang':
        return;
      case 'error':
        throw new ApiError(reply.status, reply.details);
      case 'html':
        return void this.#begin(exchange, 200, PAGE, { 'content-type': 'text/html' }).end(PAGE);
      case 'cutBody': {
        const answer = this.#api.answer(accepted, undefined);
        const text = stringifyJson(answer);
        this.stats.dollars += billFor(answer);
        const response = this.#begin(exchange, 200, text);
        return void response.write(text.slice(0, text.length / 2), () => response.destroy());
      }
      default: {
        const answer = this.#api.answer(accepted, reply);
        const text = stringifyJson(answer);
        this.#record(request, answer);
        this.#begin(exchange, 200, text).end(text);
      }
    }
  }

  #serveBatches(exchange: Exchange<Item>, incoming: IncomingMessage, body: Buffer): void {
    const served = this.batchRoutes.serve(incoming, body);
    if (served) this.#begin(exchange, 200, served.text, { 'content-type': served.contentType }).end(served.text);
    else exchange.response.destroy();
  }

  async #answerInBatch(params: Buffer, cacheHit: boolean): Promise<Anthropic.Message | undefined> {
    const { body, prefixId } = this.#reader.read([params], params.length);
    const request: LoggedRequest<Item> = { ...describeRequest<Item>(body), receivedAt: Date.now(), batched: true };
    if (this.#options.log !== false) this.requests.push(request);
    checkBatchable(body);
    const accepted = this.#api.accept(request, prefixId, cacheHit);
    const { reply } = await this.#runScript(request);
    if (reply?.kind === 'hang') return undefined;
    if (reply?.kind === 'error') throw new ApiError(reply.status, reply.details);
    if (reply?.kind === 'html' || reply?.kind === 'cutBody') throw new ApiError(500);
    const answer = this.#api.answer(accepted, reply);
    this.#record(request, answer);
    return answer;
  }

  /** A stream that fails has still been billed, but it does not count as an answer. */
  async #stream(exchange: Exchange<Item>, accepted: Accepted, reply: StreamedReply, ms: number): Promise<void> {
    const fails = reply?.kind === 'error' || reply?.kind === 'cutBody';
    const answer = this.#api.answer(accepted, fails ? undefined : reply);
    const response = this.#begin(exchange, 200, undefined, { 'content-type': 'text/event-stream' });
    if (fails) this.stats.dollars += billFor(answer);
    else this.#record(exchange.logged!, answer);
    await beginStream(response, answer, ms, this.#closed);
    Object.assign(exchange.logged!, { repliedAt: Date.now(), abandoned: response.destroyed });
    const events = restOfStream(answer);
    if (fails) events.length >>= 1;
    if (reply?.kind === 'error') {
      const { details, message } = new ApiError(reply.status, reply.details);
      events.push(event({ type: 'error', error: { type: details.type, message } }));
    }
    response.end(events.join(''));
  }

  /** Gives the script's reply, and how long it takes. */
  async #runScript(request: LoggedRequest<Item>): Promise<{ reply: Reply | undefined; ms: number }> {
    try {
      const reply = await this.script?.(request);
      if (reply !== undefined && typeof reply?.kind !== 'string') {
        throw new TypeError('A script must return undefined or a reply, such as reply.decision(value).');
      }
      const { latency = 0 } = this.#options;
      return { reply, ms: typeof latency === 'function' ? latency(request) : latency };
    } catch (cause) {
      if (this.#closed.aborted) return { reply: { kind: 'hang' }, ms: 0 };
      this.scriptFailure ??= new Error(`The simulator's script threw: ${String(cause)}`, { cause });
      throw new ApiError(500, { message: "The simulator's script threw" });
    }
  }

  #record(request: LoggedRequest<Item>, answer: Anthropic.Message): void {
    const { stats } = this;
    const usage = {
      inputTokens: answer.usage.input_tokens,
      outputTokens: answer.usage.output_tokens,
      cacheReadTokens: answer.usage.cache_read_input_tokens ?? 0,
      cacheWriteTokens: answer.usage.cache_creation_input_tokens ?? 0,
    };
    request.answer = answer;
    request.usage = usage;
    stats.answers++;
    stats.dollars += billFor(answer);
    if (usage.cacheReadTokens > 0) stats.cacheReads++;
    if (usage.cacheWriteTokens > 0) stats.cacheWrites++;
    for (const name of Object.keys(usage) as (keyof typeof usage)[]) stats.usage[name] += usage[name];
  }

  #sendError(exchange: Exchange<Item>, thrown: unknown): void {
    const error = ApiError.from(thrown);
    const { type, retryAfter, shouldRetry = error.status === 529 || undefined } = error.details;
    if (exchange.logged) exchange.logged.error = { type, message: error.message };
    const headers: Record<string, string> = {};
    if (retryAfter !== undefined) headers['retry-after'] = String(retryAfter);
    if (shouldRetry !== undefined) headers['x-should-retry'] = String(shouldRetry);
    const text = error.body(exchange.id);
    this.#begin(exchange, error.status, text, headers).end(text);
  }

  #begin(
    exchange: Exchange<Item>,
    status: number,
    text?: string,
    headers: Record<string, string> = {},
  ): ServerResponse {
    const { id, response, logged } = exchange;
    headers['content-type'] ??= 'application/json';
    if (text !== undefined) headers['content-length'] = String(Buffer.byteLength(text));
    headers['request-id'] = id;
    headers['x-intentgate-simulator'] = 'stand-in; no model was called';
    this.stats.byStatus[status] = (this.stats.byStatus[status] ?? 0) + 1;
    if (logged) {
      this.#api.describeLimits(logged.body.model, headers);
      logged.status = status;
      logged.repliedAt = Date.now();
      logged.abandoned = response.destroyed;
    }
    return response.writeHead(status, headers);
  }
}

type StreamedReply = Exclude<Reply, { kind: 'hang' | 'html' }> | undefined;

function isStreamed(reply: Reply | undefined): reply is StreamedReply {
  if (reply?.kind === 'error') return reply.details?.midStream === true;
  return reply?.kind !== 'hang' && reply?.kind !== 'html';
}

const isForBatches = ({ url = '' }: IncomingMessage) => url.startsWith(BATCHES_PATH);
const mostBytes = (incoming: IncomingMessage) => (isForBatches(incoming) ? MAX_BATCH_BYTES : MAX_REQUEST_BYTES);

function checkEnvelope(incoming: IncomingMessage, size: number): void {
  const { method, url = '', headers } = incoming;
  if (!isForBatches(incoming) && (method !== 'POST' || url.split('?')[0] !== '/v1/messages')) {
    const message = 'This is a stand-in for the Messages API. It serves only POST /v1/messages, and Message Batches.';
    throw new ApiError(404, { message });
  }
  if (size > mostBytes(incoming)) throw new ApiError(413);
  if (!headers['x-api-key'] && !/^Bearer \S/i.test(headers.authorization ?? '')) {
    throw new ApiError(401, { message: 'An API key is required' });
  }
  if (!headers['anthropic-version']) refuse('anthropic-version: header is required');
}
