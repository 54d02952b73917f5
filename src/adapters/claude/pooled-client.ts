import { BaseAnthropic } from '@anthropic-ai/sdk/client';
import { APIError } from '@anthropic-ai/sdk/core/error';
import { Agent, EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { UsageError } from '../../core/errors.ts';
import { isObject } from '../../core/json.ts';
import { parseOrSkip } from './message-stream.ts';
import type { Receiver } from './receiver.ts';
import { betaHeader, type Body, type Transport } from './transport.ts';

type RawHeaders = Record<string, string | string[] | undefined>;
type Target = { origin: string; path: string; headers: string[] };

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Connections to the API go through the environment's proxy, unless the API is on this machine. */
export function poolFor(hostname: string, options?: Agent.Options): Dispatcher {
  return LOOPBACK.test(hostname) ? new Agent(options) : new EnvHttpProxyAgent(options);
}

/** Every request begins with the same instructions and tools. A body past this size is sent in its two parts, uncopied. */
const COPY_UP_TO_BYTES = 32 * 1024;

/**
 * Sends requests over a pool of connections. The SDK works out the URL and the headers, once, and makes the errors.
 * It does not send, because its `fetch`, web streams and abort signals cost several times what the exchange does.
 */
export class PooledClient implements Transport {
  readonly baseURL: string;
  readonly #pool: Dispatcher;
  readonly #findTarget: () => Promise<Target>;
  #target: Target | undefined;

  constructor({ apiKey, baseURL, betas }: { apiKey?: string; baseURL?: string; betas?: readonly string[] }) {
    // Without a key, the SDK would look for credentials in profiles on disk.
    if (!apiKey) throw new UsageError('ANTHROPIC_API_KEY is not set.');
    const sdk = new BaseAnthropic({ apiKey, baseURL, logLevel: 'off', openTelemetry: false });
    const url = URL.canParse(sdk.baseURL) ? new URL(sdk.baseURL) : undefined;
    if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
      throw new UsageError('ANTHROPIC_BASE_URL is not a URL. Start it with https://, or unset it.');
    }
    this.baseURL = sdk.baseURL;
    // Each request has its own deadline, so undici's timeouts are off. They would end a long answer after 300 s.
    const options = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 30_000 };
    this.#pool = poolFor(url.hostname, options);
    this.#findTarget = async () => {
      const built = await sdk.buildRequest({
        method: 'post',
        path: '/v1/messages',
        body: {},
        headers: betaHeader(betas),
      });
      const { origin, pathname, search } = new URL(built.url);
      return (this.#target = { origin, path: pathname + search, headers: [...built.req.headers].flat() });
    };
  }

  send(body: Body, receiver: Receiver): void {
    if (this.#target) return this.#dispatch(this.#target, body, receiver);
    this.#findTarget()
      .then((target) => this.#dispatch(target, body, receiver))
      .catch((error: unknown) => receiver.fail(error));
  }

  close(): void {
    this.#pool.destroy().catch(() => {});
  }

  #dispatch({ origin, path, headers }: Target, { prefix, tail }: Body, receiver: Receiver): void {
    const parts = [prefix.bytes, tail] as const;
    const length = parts[0].length + parts[1].length;
    const content =
      length <= COPY_UP_TO_BYTES
        ? { headers, body: Buffer.concat(parts, length) }
        : // undici takes any iterable as a body, though its types do not say so.
          { headers: [...headers, 'content-length', String(length)], body: parts as unknown as Buffer };
    this.#pool.dispatch({ origin, path, method: 'POST', ...content }, new Handler(receiver));
  }
}

/** Passes undici's callbacks on to a receiver. */
class Handler implements Dispatcher.DispatchHandler {
  readonly #receiver: Receiver;
  #status = 0;
  #headers: RawHeaders = {};

  constructor(receiver: Receiver) {
    this.#receiver = receiver;
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    const receiver = this.#receiver;
    receiver.onStop = (reason) => controller.abort(reason);
    if (receiver.stopped) controller.abort(receiver.stopped);
  }

  onResponseStart(_: unknown, status: number, headers: RawHeaders): void {
    this.#status = status;
    this.#headers = headers;
    this.#receiver.begin({ get: (name) => headers[name]?.toString() ?? null });
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    this.#receiver.add(chunk);
  }

  onResponseEnd(): void {
    const receiver = this.#receiver;
    if (this.#status < 300) return receiver.end();
    const { text } = receiver;
    const json = parseOrSkip(text);
    const headers = new Headers(Object.entries(this.#headers).map(([name, value]) => [name, String(value)]));
    receiver.fail(APIError.generate(this.#status, isObject(json) ? json : undefined, text, headers));
  }

  onResponseError(_: unknown, error: Error): void {
    this.#receiver.fail(error);
  }
}
