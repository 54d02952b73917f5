import { Dispatcher, getGlobalDispatcher } from 'undici';
import type { Receiver } from './receiver.ts';
import { betaHeader, type Body, type SdkClient, type Transport } from './transport.ts';

/** Sends through a client that the author built, with its own credentials, middleware and fetch. */
export class GivenClient implements Transport {
  readonly baseURL: string;
  readonly stringify: Transport['stringify'];
  readonly #client: SdkClient;
  readonly #headers: Record<string, string>;
  readonly #fetchOptions: object;

  constructor(client: SdkClient, betas?: readonly string[]) {
    // At debug level the SDK logs prompts and answers, and logging can only be turned off for the whole client.
    client.logLevel = 'off';
    this.baseURL = client.baseURL ?? '';
    // The clouds' clients, which are those without batches, may parse the body again and round its 64-bit integers.
    this.stringify = 'batches' in client.messages ? undefined : withBigintsAsText;
    this.#client = withoutContentInSpans(client);
    this.#headers = { 'content-type': 'application/json', ...betaHeader(betas) };
    this.#fetchOptions = { dispatcher: new WithoutTimeouts(client.fetchOptions?.dispatcher as Dispatcher | undefined) };
  }

  send(body: Body, receiver: Receiver): void {
    this.#exchange(body, receiver).catch((error: unknown) => receiver.fail(error));
  }

  async #exchange({ prefix, question, stream, tail }: Body, receiver: Receiver): Promise<void> {
    const request = new AbortController();
    receiver.onStop = (reason) => request.abort(reason);
    const params = { ...prefix.params, max_tokens: question.maxTokens, messages: question.messages, stream };
    const response = await this.#client.messages
      .create(params, {
        // The body is passed as text, because the SDK would serialise the prefix every time, and throws on a bigint.
        body: prefix.text + tail.toString(),
        headers: this.#headers,
        maxRetries: 0,
        timeout: Math.ceil(receiver.timeoutMs),
        signal: request.signal,
        fetchOptions: this.#fetchOptions,
      })
      .asResponse();
    receiver.begin(response.headers);
    for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
      receiver.add(chunk);
      if (receiver.stopped) return;
    }
    receiver.end();
  }
}

/** An option or an environment variable can make the SDK put prompts and answers into its spans. Only a copy can differ. */
function withoutContentInSpans(client: SdkClient): SdkClient {
  const { openTelemetry } = client;
  if (openTelemetry?.traces?.contentMode !== 'content') return client;
  const traces = { ...openTelemetry.traces, contentMode: 'metadata_only' };
  return client.withOptions?.({ openTelemetry: { ...openTelemetry, traces } }) ?? client;
}

/** The model is shown an earlier call's integer in quotes, which is better than being shown another number. */
function withBigintsAsText(value: unknown): string {
  return JSON.stringify(value, (_, each: unknown) => (typeof each === 'bigint' ? String(each) : each));
}

/** Node's fetch gives up after 300 silent seconds. This lifts that, and keeps the proxy or agent that is in use. */
class WithoutTimeouts extends Dispatcher {
  readonly #inner: Dispatcher | undefined;

  constructor(inner: Dispatcher | undefined) {
    super();
    this.#inner = inner;
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    return (this.#inner ?? getGlobalDispatcher()).dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  }
}
