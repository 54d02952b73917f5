import { LIMITS } from '../../core/limits.ts';
import { unlessAborted } from '../../core/waiting.ts';
import type { Body, Reply, SdkClient, Transport } from './transport.ts';
import { DeadlinePassed } from '../../core/errors.ts';

/** Sends through a client that the author built, with its own credentials, middleware and fetch. */
export class GivenClient implements Transport {
  readonly #client: SdkClient;
  readonly #inFlight = new Set<AbortController>();

  constructor(client: SdkClient) {
    // At debug level the SDK logs prompts and answers, and logging can only be turned off for the whole client.
    client.logLevel = 'off';
    this.#client = client;
  }

  async send(body: Body, timeoutMs: number): Promise<Reply> {
    const request = new AbortController();
    const deadline = setTimeout(() => request.abort(new DeadlinePassed()), timeoutMs);
    this.#inFlight.add(request);
    try {
      return await unlessAborted(this.#exchange(body, timeoutMs, request.signal), request.signal);
    } finally {
      clearTimeout(deadline);
      this.#inFlight.delete(request);
    }
  }

  close(): void {
    for (const request of this.#inFlight) request.abort();
  }

  async #exchange({ prefix, question, tail }: Body, timeoutMs: number, signal: AbortSignal): Promise<Reply> {
    const params = { ...prefix.params, max_tokens: question.maxTokens, messages: question.messages };
    const response = await this.#client.messages
      .create(params, {
        // The body is passed as text, because the SDK would serialise the prefix every time, and throws on a bigint.
        body: prefix.text + tail,
        headers: { 'content-type': 'application/json' },
        maxRetries: 0,
        timeout: Math.ceil(timeoutMs),
        signal,
      })
      .asResponse();
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
      size += chunk.length;
      if (size > LIMITS.answerBytes) return { headers: response.headers, text: undefined };
      chunks.push(chunk);
    }
    return { headers: response.headers, text: Buffer.concat(chunks).toString() };
  }
}
