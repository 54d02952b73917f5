import { describeError } from './describe-error.ts';
import type { Awaitable } from '../core/pipeline/definition.ts';
import { explanationOf, ServiceDown } from '../core/service-down.ts';
import { unlessAborted } from '../core/waiting.ts';
import { basicAuthorization, jsonService, type TlsOptions } from './json-service.ts';

export interface Tokens {
  /** Throws `ServiceDown` if no valid token can be had in a few seconds. */
  get(): Promise<string>;
  /** Says that a server refused the token, so that another is fetched. */
  refused?(token: string): void;
}

/** A token is sent in a header or a SASL message, where a space or a control character could start another field. */
export const isToken = (text: unknown): text is string => typeof text === 'string' && /^[!-~]+$/.test(text);

/** A caller waits less long than a Kafka login or a registry's request may take, so that the right cause is reported. */
const WAIT_MS = 3500;
/** The request itself goes on, so that a slow issuer's token serves the caller's next try. */
const REQUEST_MS = 30_000;
/** Every connection retries its login, which would otherwise flood the issuer while it or the broker says no. */
const LEAST_INTERVAL_MS = 1000;
const RENEW_AFTER = 0.75;
const UNSTATED_LIFETIME_MS = 10_000;

type Issue = (signal: AbortSignal) => Promise<{ token: unknown; lifetimeMs?: number }>;

/** Shares one token among all connections, and renews it before it expires. */
function renewing(issuer: string, issue: Issue): Tokens {
  let current: { token: string; renewAt: number; expiresAt: number } | undefined;
  let latest: { token: Promise<string>; repeatAt: number } | undefined;

  async function fetchToken(): Promise<string> {
    const [signal, askedAt] = [AbortSignal.timeout(REQUEST_MS), Date.now()];
    const { token, lifetimeMs = UNSTATED_LIFETIME_MS } = await unlessAborted(issue(signal), signal);
    if (!isToken(token)) throw new ServiceDown(`${issuer} gave no token. A token is text without spaces.`);
    current = { token, renewAt: askedAt + RENEW_AFTER * lifetimeMs, expiresAt: askedAt + lifetimeMs };
    return token;
  }

  function sharedFetch(): Promise<string> {
    if (latest && Date.now() < latest.repeatAt) return latest.token;
    const attempt = (latest = { token: fetchToken(), repeatAt: Infinity });
    void attempt.token.catch(() => {}).then(() => (attempt.repeatAt = Date.now() + LEAST_INTERVAL_MS));
    return attempt.token;
  }

  return {
    async get() {
      if (current && Date.now() < current.renewAt) return current.token;
      try {
        return await unlessAborted(sharedFetch(), AbortSignal.timeout(WAIT_MS));
      } catch (error) {
        if (current && Date.now() < current.expiresAt) return current.token;
        throw new ServiceDown(explanationOf(error) ?? `${issuer} ${failureOf(error)}.`);
      }
    },
    refused(token) {
      if (current?.token === token) current = undefined;
    },
  };
}

/** The error's own message is left out, because it may quote a credential. */
function failureOf(error: unknown): string {
  if (error instanceof DOMException && error.name === 'TimeoutError') return 'gave no token in time';
  const { error: kind, at = 'an unknown place' } = describeError(error);
  return `failed with ${kind} at ${at}`;
}

/** Tokens from the author's own function, such as a signer for MSK IAM. `option` names it in messages. */
export function callbackTokens(option: string, callback: () => Awaitable<string>): Tokens {
  return renewing(`The ${option} function`, async () => ({ token: await callback() }));
}

export interface ClientCredentials {
  url: URL;
  clientId: string;
  /** Read for each request, so that the secret can be rotated. */
  clientSecret(): Awaitable<string>;
  scope?: string;
  audience?: string;
  tls?: TlsOptions;
}

/** Tokens from OAuth 2.0's client credentials grant (RFC 6749, section 4.4). */
export function clientCredentials(options: ClientCredentials): Tokens {
  const { url, clientId, scope, audience, tls } = options;
  const service = jsonService('the token server', tls);
  const issuer = `The token server at ${url.origin}`;
  const form = { grant_type: 'client_credentials', ...(scope && { scope }), ...(audience && { audience }) };
  const body = new URLSearchParams(form).toString();
  return renewing(issuer, async (signal) => {
    const headers = {
      accept: 'application/json',
      'content-type': 'application/x-www-form-urlencoded',
      // Section 2.3.1 asks for this encoding. Without it, a server would read a + in the secret as a space.
      authorization: basicAuthorization(encodeURIComponent(clientId), encodeURIComponent(await options.clientSecret())),
    };
    const { status, json } = await service(url, { headers, body, signal });
    if (status === 200) {
      const seconds = Number(json.expires_in);
      return { token: json.access_token, lifetimeMs: seconds > 0 ? seconds * 1000 : undefined };
    }
    const code = /^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$/.exec(String(json.error))?.[0];
    const remedy = status < 500 && status !== 429 ? ' Check the URL, and the client id, secret and scope.' : '';
    throw new ServiceDown(`${issuer} answered ${status}${code ? ` (${code})` : ''}.${remedy}`);
  });
}
