import { createHmac, randomUUID } from 'node:crypto';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Dispatcher } from 'undici';
import { ToolError, Unavailable } from '../core/errors.ts';
import { DEFAULT_TIMEOUT_MS, type Handler, type HandlerArguments } from '../core/execute/definition.ts';
import { isObject, parseJsonBytes, stringifyJson } from '../core/json.ts';
import { lazy } from '../core/lazy.ts';
import { LIMITS } from '../core/limits.ts';
import { demand, demandKnownOptions } from '../core/pipeline/validate.ts';

export interface WebhookOptions extends Pick<Handler, 'retrySafe' | 'timeoutMs'> {
  /** `undefined` is refused at start. It is in the type so that an environment variable fits. */
  url: string | undefined;
  /** `whsec_` and 24 or more random bytes in base64. Give two while rotating: each signs. */
  secret: string | undefined | readonly (string | undefined)[];
  /** Answers 200 with the result if the write has happened, and 404 if it does not know of it. */
  reconcileUrl?: string;
  compensateUrl?: string;
  /** Sent with every request, for a gateway that wants its own credential. */
  headers?: Record<string, string>;
}

/** Its results are typed `never` so that it fits any tool. The executor checks each against the tool's schema. */
export type WebhookHandler = Omit<Handler<unknown, never>, 'compensate'> & Pick<Handler, 'compensate'>;

/**
 * The request was turned away for a reason that every call shares: a wrong secret, address or gateway, or load.
 * A service's own 403 or 404 cannot be told from its gateway's, so it refuses one call with 422.
 */
const TURNED_AWAY = new Set([307, 308, 401, 403, 404, 405, 406, 407, 411, 415, 421, 425, 426, 428, 429, 431, 503]);
/** Servers send these while the work may be going on: 409 is "this Idempotency-Key is in progress". */
const UNDECIDED = new Set([408, 409, 499]);

const RESERVED_HEADER =
  /^(webhook-.*|idempotency-key|content-(type|length|encoding)|accept-encoding|connection|keep-alive|transfer-encoding|upgrade|expect)$/i;
const SECRET = /^whsec_([A-Za-z0-9+/]{32,}={0,2})$/;
const MOST_CONNECT_MS = 10_000;
/** A write on a connection that the server is just closing would be in doubt, so none is left idle for long. */
const IDLE_MS = 1000;

interface Answer {
  status: number;
  body: Dispatcher.ResponseData['body'];
}

/** A handler that POSTs each intent to a service, signed as Standard Webhooks say. */
export function webhook(options: WebhookOptions): WebhookHandler {
  demand(isObject(options), 'webhook', 'give { url, secret }.');
  demandKnownOptions(options, 'url secret reconcileUrl compensateUrl headers retrySafe timeoutMs', 'webhook');
  const { retrySafe, timeoutMs = DEFAULT_TIMEOUT_MS, headers = {} } = options;
  const url = readUrl(options, 'url');
  const reconcileUrl = options.reconcileUrl === undefined ? undefined : readUrl(options, 'reconcileUrl');
  const compensateUrl = options.compensateUrl === undefined ? undefined : readUrl(options, 'compensateUrl');
  const secrets = readSecrets(options.secret);
  checkHeaders(headers);
  const agent = lazy(() => createAgent(Math.min(MOST_CONNECT_MS, Math.ceil(timeoutMs / 2))));

  // The signature does not cover the URL, so the body says what is asked.
  async function post(to: URL, action: string, args: HandlerArguments<unknown>, extra?: object): Promise<Answer> {
    const { intent, idempotencyKey, signal } = args;
    const body = stringifyJson({ action, ...intent, ...extra });
    // A look-up must not be answered from, or stored in, the service's record of the write's own key.
    const isLookUp = action === 'reconcile';
    const [id, timestamp] = [isLookUp ? randomUUID() : idempotencyKey, String(Math.floor(Date.now() / 1000))];
    const sign = (secret: Buffer) => createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64');
    const own = {
      'content-type': 'application/json',
      'idempotency-key': isLookUp ? undefined : idempotencyKey,
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': secrets.map((secret) => `v1,${sign(secret)}`).join(' '),
    };
    const request = { origin: to.origin, path: to.pathname + to.search, method: 'POST', body, signal };
    const response = await (await agent()).request({ ...request, headers: { ...headers, ...own } });
    return { status: response.statusCode, body: response.body };
  }

  return {
    retrySafe,
    timeoutMs,
    async run(args) {
      const answer = await post(url, 'run', args);
      await demandSuccess(answer, args.intent.effect === 'read');
      return (await readJson(answer)) as never;
    },
    reconcile:
      reconcileUrl &&
      (async (args) => {
        const answer = await post(reconcileUrl, 'reconcile', args);
        if (answer.status !== 404) await demandSuccess(answer, true);
        return answer.status === 200 ? ((await readJson(answer)) as never) : discard(answer);
      }),
    compensate:
      compensateUrl &&
      (async (args) => {
        const answer = await post(compensateUrl, 'compensate', args, { undoes: args.undoes, result: args.result });
        await demandSuccess(answer, false);
        discard(answer);
      }),
  };
}

async function demandSuccess(answer: Answer, isRead: boolean): Promise<void> {
  const { status } = answer;
  if (status >= 200 && status < 300) return;
  const said = `The service answered HTTP ${status}.`;
  // A gateway's 502 or 504 may hide a write, and a read has none to hide.
  const waits = TURNED_AWAY.has(status) || (isRead && (status === 502 || status === 504));
  if (!waits && status >= 400 && status < 500 && !UNDECIDED.has(status)) {
    const problem = await readJson(answer).catch(() => undefined);
    const message = isObject(problem) && (problem.message ?? problem.detail);
    throw new ToolError(typeof message === 'string' ? message : said);
  }
  discard(answer);
  throw Object.assign(waits ? new Unavailable(said) : new Error(said), { status });
}

async function readJson({ body }: Answer): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > LIMITS.resultBytes) throw new RangeError('The response is too large.');
    chunks.push(chunk);
  }
  return bytes === 0 ? undefined : parseJsonBytes(Buffer.concat(chunks));
}

/** The status has said it all, so a body that stalls must not put the outcome in doubt. */
function discard({ body }: Answer): undefined {
  body.dump({ limit: LIMITS.resultBytes, signal: AbortSignal.timeout(IDLE_MS) }).catch(() => {});
}

/** Follows no redirect and sends nothing twice. The handler's deadline stands in for undici's own timeouts. */
async function createAgent(connectMs: number): Promise<Dispatcher> {
  // Every pipeline file imports this module, and few of them need the client.
  const { Agent, buildConnector } = await import('undici');
  const connect = buildConnector({ timeout: connectMs });
  return new Agent({
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: IDLE_MS,
    keepAliveMaxTimeout: IDLE_MS,
    // Whatever fails before there is a connection (DNS, TCP, TLS), no byte of the request has left.
    connect: (target, done) =>
      connect(target, (cause, socket) =>
        cause ? done(new Unavailable('The service cannot be reached.', { cause }), null) : done(null, socket),
      ),
  });
}

// No message quotes a value: URLs, secrets and headers may all hold credentials.

function readUrl(options: WebhookOptions, name: 'url' | 'reconcileUrl' | 'compensateUrl'): URL {
  const url = URL.parse(options[name] ?? '');
  demand(url && /^https?:$/.test(url.protocol), 'webhook', `${name} must be an http:// or https:// address.`);
  demand(!url.username && !url.password, 'webhook', `${name} has a login in it. Put that in headers.authorization.`);
  return url;
}

function readSecrets(given: WebhookOptions['secret']): Buffer[] {
  const encoded = [given].flat().map((secret) => SECRET.exec(String(secret))?.[1] ?? '');
  const mend = 'Make one with: echo "whsec_$(openssl rand -base64 32)"';
  const isValid = encoded.length > 0 && !encoded.includes('');
  demand(isValid, 'webhook', `secret must be "whsec_" and at least 24 bytes in base64. ${mend}`);
  return encoded.map((secret) => Buffer.from(secret, 'base64'));
}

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
