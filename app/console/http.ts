import type { IncomingMessage, ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { parseJsonBytes, stringifyJson } from '../../src/core/json.ts';
import { LIMITS } from '../../src/core/limits.ts';

/** This leaves room for a corrected item of the largest size, even after its quotes have been escaped. */
export const MAX_BODY_BYTES = 2 * LIMITS.itemBytes + 4096;

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** A request that is turned down. The message is shown on the page. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  const challenge = status === 401 ? { 'www-authenticate': 'Bearer' } : {};
  response.writeHead(status, { ...HEADERS, ...challenge, 'content-type': `${type}; charset=utf-8` }).end(body);
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  send(response, status, 'application/json', stringifyJson(value ?? {}));
}

/** Guards against DNS rebinding. That attack needs a host name, so IP addresses pass and other names must be listed. */
export function checkHost({ headers }: IncomingMessage, names: readonly string[]): void {
  const name = (headers.host ?? '').toLowerCase().replace(/:\d+$/, '');
  if (isIP(name.replace(/^\[(.*)\]$/, '$1')) || name === 'localhost' || names.includes(name)) return;
  throw new Refusal(403, 'The console does not answer to this host name. Start it with --allow-host and the name.');
}

/** Refuses requests from other sites. This is a second defence, as browsers never add the token's header unasked. */
export function checkSameOrigin({ headers }: IncomingMessage): void {
  const { origin, host, 'sec-fetch-site': site } = headers;
  // Sec-Fetch-Site is preferred to comparing Origin with Host, because a proxy may have rewritten Host.
  const isOwn = site ? site === 'same-origin' : !origin || origin === `http://${host}` || origin === `https://${host}`;
  if (!isOwn) throw new Refusal(403, 'Requests from other sites are refused.');
}

export async function readJson(request: IncomingMessage): Promise<unknown> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? ''))
    throw new Refusal(415, 'Send the body as application/json.');
  const tooLarge = new Refusal(413, `The request is over ${MAX_BODY_BYTES} bytes. Send a smaller value.`);
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw tooLarge;
    chunks.push(chunk);
  }
  try {
    return parseJsonBytes(Buffer.concat(chunks));
  } catch {
    throw new Refusal(400, 'The body is not JSON.');
  }
}
