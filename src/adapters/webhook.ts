import { randomUUID } from 'node:crypto';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Dispatcher } from 'undici';
import { Unavailable } from '../core/errors.ts';
import {
  DEFAULT_TIMEOUT_MS,
  LATE_WRITE_TIMEOUTS,
  type Handler,
  type HandlerArguments,
} from '../core/execute/definition.ts';
import { isObject, stringifyJson } from '../core/json.ts';
import { lazy } from '../core/lazy.ts';
import {
  BOOLEAN,
  CHECKED_ELSEWHERE,
  COUNT,
  demand,
  demandOptions,
  OBJECT,
  POSITIVE,
  TIMER_MS,
  type OptionTable,
} from '../core/options.ts';
import { onAbort } from '../core/waiting.ts';
import { demandSuccess, discard, readJson, readResult, type Reply } from './webhook-reply.ts';
import { readUrl, webhookSigner } from './webhook-signing.ts';

export interface WebhookOptions extends Pick<Handler, 'retrySafe' | 'timeoutMs' | 'concurrency' | 'perSecond'> {
  /** The type allows `undefined` so that you can pass an environment variable, but `undefined` is refused at start. */
  url: string | undefined;
  /** `whsec_` and 24 or more random bytes in base64. While rotating, give both secrets: each signs every request. */
  secret: string | undefined | readonly (string | undefined)[];
  /** This URL must answer 200 with the result if the write has happened, and 404 if the service has no record of it. */
  reconcileUrl?: string;
  compensateUrl?: string;
  /** Sent with every request, for a gateway that wants its own credential. */
  headers?: Record<string, string>;
}

const WEBHOOK_OPTIONS: OptionTable<WebhookOptions> = {
  url: CHECKED_ELSEWHERE,
  secret: CHECKED_ELSEWHERE,
  reconcileUrl: CHECKED_ELSEWHERE,
  compensateUrl: CHECKED_ELSEWHERE,
  headers: OBJECT,
  retrySafe: BOOLEAN,
  timeoutMs: TIMER_MS,
  concurrency: COUNT,
  perSecond: POSITIVE,
};

/** Its results are typed `never` so that it fits any tool. The executor checks each against the tool's schema. */
export type WebhookHandler = Omit<Handler<unknown, never>, 'compensate'> & Pick<Handler, 'compensate'>;

const RESERVED_HEADER =
  /^(webhook-.*|idempotency-key|content-(type|length|encoding)|accept-encoding|connection|keep-alive|transfer-encoding|upgrade|expect)$/i;
const MOST_CONNECT_MS = 10_000;
/** Idle connections are closed early, because a write sent just as the server closes one has an unknown outcome. */
const IDLE_MS = 1000;

/**
 * Gateways wait at least five seconds before they give up on a service. That time is counted in ticks, so that a pause
 * of this process does not make a prompt reply look slow.
 */
const SLOW = { ticks: 20, tickMs: 250 };

/** A handler that POSTs each intent to a service, signed according to the Standard Webhooks specification. */
export function webhook(options: WebhookOptions): WebhookHandler {
  demand(isObject(options), 'webhook', 'give { url, secret }.');
  demandOptions(options, WEBHOOK_OPTIONS, 'webhook');
  const { retrySafe, concurrency, perSecond, timeoutMs = DEFAULT_TIMEOUT_MS, headers = {} } = options;
  const urlOf = (name: 'url' | 'reconcileUrl' | 'compensateUrl') =>
    readUrl(options[name], 'webhook', name, 'Put that in headers.authorization.');
  const url = urlOf('url');
  const reconcileUrl = options.reconcileUrl === undefined ? undefined : urlOf('reconcileUrl');
  const compensateUrl = options.compensateUrl === undefined ? undefined : urlOf('compensateUrl');
  const sign = webhookSigner(options.secret, 'webhook');
  checkHeaders(headers);
  const agent = lazy(() => createAgent(Math.min(MOST_CONNECT_MS, Math.ceil(timeoutMs / 2))));

  // The action goes in the body because the signature covers the body but not the URL.
  async function post(to: URL, action: string, args: HandlerArguments<unknown>, extra?: object): Promise<Reply> {
    const { intent, idempotencyKey } = args;
    const body = stringifyJson({ action, ...intent, ...extra });
    // A look-up omits the write's idempotency key, or the service could take it for the write and cache its reply.
    const isLookUp = action === 'reconcile';
    const own = {
      'content-type': 'application/json',
      'idempotency-key': isLookUp ? undefined : idempotencyKey,
      ...sign(isLookUp ? randomUUID() : idempotencyKey, body),
    };
    // Hanging up does not stop a service. Unless the call can be sent again, only the answer says when it has ended.
    const mayHangUp = isLookUp || intent.effect === 'read' || (retrySafe && action === 'run');
    const signal = mayHangUp ? args.signal : delayed(args.signal, (LATE_WRITE_TIMEOUTS - 1) * timeoutMs);
    const request = { origin: to.origin, path: to.pathname + to.search, method: 'POST', body, signal };
    const replying = (await agent()).request({ ...request, headers: { ...headers, ...own } });
    let ticks = 0;
    const clock = setInterval(() => ticks++, SLOW.tickMs);
    return { ...(await replying.finally(() => clearInterval(clock))), isSlow: ticks >= SLOW.ticks };
  }

  return {
    retrySafe,
    timeoutMs,
    concurrency,
    perSecond,
    async run(args) {
      return (await readResult(await post(url, 'run', args), args.intent.effect === 'read')) as never;
    },
    reconcile:
      reconcileUrl &&
      (async (args) => {
        const reply = await post(reconcileUrl, 'reconcile', args);
        if (reply.statusCode !== 404) await demandSuccess(reply, true);
        return reply.statusCode === 200 ? ((await readJson(reply)) as never) : discard(reply);
      }),
    compensate:
      compensateUrl &&
      (async (args) => {
        const reply = await post(compensateUrl, 'compensate', args, { undoes: args.undoes, result: args.result });
        await readResult(reply, false);
      }),
  };
}

/** A signal that aborts some time after the given one. */
function delayed(signal: AbortSignal, ms: number): AbortSignal {
  const later = new AbortController();
  onAbort(signal, () => setTimeout(() => later.abort(signal.reason), Math.min(ms, 2 ** 31 - 1)).unref());
  return later.signal;
}

/** The client follows no redirects and never retries. Its timeouts are off, as the handler has its own deadline. */
async function createAgent(connectMs: number): Promise<Dispatcher> {
  // undici is loaded on first use, because every pipeline file imports this module and few use a webhook.
  const { Agent, buildConnector } = await import('undici');
  const connect = buildConnector({ timeout: connectMs });
  return new Agent({
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: IDLE_MS,
    keepAliveMaxTimeout: IDLE_MS,
    // If connecting fails (DNS, TCP or TLS), nothing has been sent, so the call is safe to retry.
    connect: (target, done) =>
      connect(target, (cause, socket) =>
        cause ? done(new Unavailable('The service cannot be reached.', { cause }), null) : done(null, socket),
      ),
  });
}

/** Its errors never quote a value, because a header may contain a credential. */
function checkHeaders(headers: Record<string, string>): void {
  for (const [name, value] of Object.entries(headers)) {
    const header = `header ${JSON.stringify(name)}`;
    demand(!RESERVED_HEADER.test(name), 'webhook', `${header} is set by the handler. Remove it.`);
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      demand(false, 'webhook', `${header} needs a legal name, and one line of text as its value.`);
    }
  }
}
