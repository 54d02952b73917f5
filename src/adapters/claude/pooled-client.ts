import { BaseAnthropic } from '@anthropic-ai/sdk/client';
import { Agent, EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { DeadlinePassed, UsageError } from '../../core/errors.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Body, Reply, Transport } from './transport.ts';

type BuiltRequest = Awaited<ReturnType<BaseAnthropic['buildRequest']>>;
type RawHeaders = Record<string, string | string[] | undefined>;

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Every request begins with the same instructions and tools. Past this size, they are sent from one shared buffer. */
const COPY_UP_TO_BYTES = 32 * 1024;

/**
 * The SDK's client over a pool of connections. The SDK still finds the URL, credentials and headers, and turns
 * responses into its errors. Two of its steps are replaced, as they cost several times what the exchange itself does:
 * building the same headers for every request, and `fetch` with its web streams and abort signals.
 */
export class PooledClient extends BaseAnthropic implements Transport {
  readonly #pool: Dispatcher;
  #built: BuiltRequest | undefined;
  #target: { origin: string; path: string; headers: string[] } | undefined;

  constructor({ apiKey, baseURL }: { apiKey?: string; baseURL?: string }) {
    super({ apiKey, baseURL, maxRetries: 0, logLevel: 'off', openTelemetry: false });
    const url = URL.canParse(this.baseURL) ? new URL(this.baseURL) : undefined;
    if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
      throw new UsageError('ANTHROPIC_BASE_URL is not a URL. Start it with https://, or unset it.');
    }
    // Each request has its own deadline, so undici's timeouts are off. They would end a long answer after 300 s.
    const options = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 30_000 };
    this.#pool = LOOPBACK.test(url.hostname) ? new Agent(options) : new EnvHttpProxyAgent(options);
  }

  async send(body: Body, timeoutMs: number): Promise<Reply> {
    const response = await this.request({
      method: 'post',
      path: '/v1/messages',
      body,
      timeout: timeoutMs,
    }).asResponse();
    return (response as unknown as Exchange).reply();
  }

  close(): void {
    this.#pool.destroy().catch(() => {});
  }

  /** Credentials come from the options or the environment, never from profiles on disk. */
  protected override _shouldResolveDefaultCredentials(): boolean {
    return false;
  }

  override async buildRequest(options: Parameters<BaseAnthropic['buildRequest']>[0]): Promise<BuiltRequest> {
    const { url, req } = (this.#built ??= await super.buildRequest({ method: 'post', path: options.path, body: {} }));
    return { url, req: { ...req, body: options.body as string }, timeout: options.timeout ?? this.timeout };
  }

  override fetchWithTimeout(url: string, init: BuiltRequest['req'], timeoutMs: number): Promise<Response> {
    if (!this.#target) {
      const { origin, pathname, search } = new URL(url);
      this.#target = { origin, path: pathname + search, headers: [...init.headers].flat() };
    }
    const { origin, path, headers } = this.#target;
    const { prefix, tail } = init.body as unknown as Body;
    const parts = [prefix.bytes, Buffer.from(tail)] as const;
    const length = parts[0].length + parts[1].length;
    const content =
      prefix.bytes.length <= COPY_UP_TO_BYTES
        ? { headers, body: Buffer.concat(parts, length) }
        : // undici takes any iterable as a body, though its types do not say so.
          { headers: [...headers, 'content-length', String(length)], body: parts as unknown as Buffer };
    return new Promise((resolve, reject) => {
      const exchange = new Exchange(timeoutMs, () => resolve(exchange as unknown as Response), reject);
      this.#pool.dispatch({ origin, path, method: 'POST', ...content }, exchange);
    });
  }
}

/** Collects one response within a deadline. It also acts as a `Response`, with just the members that the SDK reads. */
class Exchange implements Dispatcher.DispatchHandler {
  status = 0;
  ok = false;
  headers = plainHeaders({});
  readonly #chunks: Buffer[] = [];
  readonly #deadline: NodeJS.Timeout;
  readonly #resolve: () => void;
  readonly #reject: (error: Error) => void;
  #size = 0;
  #late: DeadlinePassed | undefined;
  #controller: Dispatcher.DispatchController | undefined;

  constructor(timeoutMs: number, resolve: () => void, reject: (error: Error) => void) {
    this.#resolve = resolve;
    this.#reject = reject;
    this.#deadline = setTimeout(() => {
      reject((this.#late = new DeadlinePassed()));
      this.#controller?.abort(this.#late);
    }, timeoutMs);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#late) controller.abort(this.#late);
  }

  onResponseStart(_: unknown, status: number, headers: RawHeaders): void {
    this.status = status;
    this.ok = status >= 200 && status < 300;
    this.headers = plainHeaders(headers);
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#size += chunk.length;
    if (this.#size <= LIMITS.answerBytes) return void this.#chunks.push(chunk);
    this.onResponseEnd();
    controller.abort(new RangeError('The body is too long.'));
  }

  onResponseEnd(): void {
    clearTimeout(this.#deadline);
    this.#resolve();
  }

  onResponseError(_: unknown, error: Error): void {
    clearTimeout(this.#deadline);
    this.#reject(error);
  }

  reply(): Reply {
    const text = this.#size > LIMITS.answerBytes ? undefined : Buffer.concat(this.#chunks).toString();
    return { headers: this.headers, text };
  }

  text(): Promise<string> {
    return Promise.resolve(this.reply().text ?? '');
  }
}

/** The SDK calls `entries` only to write a log line, and its log is off, so that can be empty. */
function plainHeaders(values: RawHeaders) {
  return { get: (name: string) => values[name]?.toString() ?? null, entries: () => [] };
}
