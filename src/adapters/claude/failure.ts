import type Anthropic from '@anthropic-ai/sdk';
import { describeError } from '../describe-error.ts';
import { DeadlinePassed, networkCode } from '../../core/errors.ts';
import type { ReplyHeaders } from './receiver.ts';

export interface Failure {
  /**
   * - `throttled`: 429 or 529, never the item's fault.
   * - `account`: the API says that the key, account or model is at fault.
   * - `refused`: any other 4xx. The item or the pipeline is at fault, and only a probe can tell which.
   * - `broken`: 5xx, a lost connection, or a body that is not a message.
   * - `timeout`: no answer in time, or a failure after a long wait. The answer may well have been billed.
   */
  kind: 'throttled' | 'account' | 'refused' | 'broken' | 'timeout';
  /** A code such as `http_400`. It never contains item text, so it is safe to log and publish. */
  cause: string;
  /** The API's `error_code` and `request-id`. They are safe to log and publish too. */
  errorCode?: string;
  requestId?: string;
  /** May quote the prompt, so it is shown only if the request was a probe. */
  message?: string;
  advice?: string;
  retryAfterMs?: number;
  /** The API has said that sending the same request again will not help. */
  isFinal?: boolean;
  /** The error's code names a setting or state of the account, so the item is never blamed, even if probes pass. */
  isAccountWide?: boolean;
}

export const CHECK_URL = 'Check ANTHROPIC_BASE_URL and any proxy on the way.';
const ADD_CREDIT = 'Add credit or raise the spend limit in the Claude Console.';
const CHECK_ACCOUNT = 'Check the settings of the organization and the workspace in the Claude Console.';
const NO_MONEY = /^(Your credit balance is too low|You have reached your specified)/;
const ACCOUNT_CODE = /^(organization_|workspace_|cmek_|linked_|parent_organization_|inference_geo_required)/;
const ACCOUNT_ADVICE: Record<number, string> = {
  401: 'Set ANTHROPIC_API_KEY to a valid key, or check the credentials of the client.',
  402: ADD_CREDIT,
  403: 'Give the key access to this model, or use another key.',
  404: "Check the pipeline's model and ANTHROPIC_BASE_URL.",
};

/** An error event comes after a 200, so its type stands in for a status. */
const STATUS_BY_TYPE = new Map<unknown, number>([
  ['invalid_request_error', 400],
  ['rate_limit_error', 429],
  ['timeout_error', 504],
  ['overloaded_error', 529],
]);

/** Caps `retry-after`, so that an absurd value from a proxy cannot stop every worker for days. */
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;

/** Ids and codes go into records and logs, so anything that could be free text from a proxy is dropped. */
export const asWord = (value: unknown): string | undefined =>
  typeof value === 'string' && /^[\w-]{1,100}$/.test(value) ? value : undefined;

export const requestIdOf = (headers: ReplyHeaders | undefined): string | undefined =>
  asWord(headers?.get('request-id') ?? headers?.get('x-amzn-requestid'));

export interface Failed {
  failure: Failure;
  headers?: ReplyHeaders;
}

/** Classifies an error by its fields. `instanceof` would fail for a client built with another copy of the SDK. */
export function readError(error: unknown): Failed {
  const { status, headers, name, message, apiMessage, errorCode } = Object(error) as Partial<
    InstanceType<typeof Anthropic.APIError>
  >;
  if (error instanceof DeadlinePassed || name === 'APIConnectionTimeoutError') {
    return { failure: { kind: 'timeout', cause: 'timeout' } };
  }
  if (name === 'CredentialsError') {
    return { failure: { kind: 'account', cause: 'no_credentials', advice: ACCOUNT_ADVICE[401] } };
  }
  if (typeof status !== 'number') {
    const detail = networkCode(error) ?? message ?? describeError(error).error;
    return { failure: { kind: 'broken', cause: 'connection_failed', message: detail, advice: CHECK_URL } };
  }
  const said = {
    cause: `http_${status}`,
    errorCode: asWord(errorCode),
    requestId: requestIdOf(headers),
    message: typeof apiMessage === 'string' ? apiMessage : message,
  };
  return { headers, failure: { ...said, ...classify(status, said, headers) } };
}

export function readErrorEvent({ type, message }: Record<string, unknown>, headers: ReplyHeaders): Failed {
  return readError({ status: STATUS_BY_TYPE.get(type) ?? 500, headers, apiMessage: message });
}

function classify(
  status: number,
  { errorCode = '', message = '' }: Partial<Failure>,
  headers: ReplyHeaders | undefined,
): Omit<Failure, 'cause'> {
  const shouldRetry = headers?.get('x-should-retry');
  const isAccountWide = ACCOUNT_CODE.test(errorCode);
  if (errorCode.endsWith('spend_limit_reached') || NO_MONEY.test(message))
    return { kind: 'account', advice: ADD_CREDIT };
  if (isAccountWide) return { kind: 'account', advice: CHECK_ACCOUNT, isAccountWide };
  if (ACCOUNT_ADVICE[status]) return { kind: 'account', advice: ACCOUNT_ADVICE[status] };
  if (status < 400) return { kind: 'account', advice: CHECK_URL };
  const retryAfterMs = readRetryAfter(headers);
  if (status === 429 || status === 529) {
    // A limit that waiting will not lift, such as a spend cap, is the account's.
    return shouldRetry === 'false' ? { kind: 'account', advice: CHECK_ACCOUNT } : { kind: 'throttled', retryAfterMs };
  }
  if (status >= 500 || status === 408 || status === 409 || shouldRetry === 'true') {
    return { kind: 'broken', retryAfterMs, isFinal: shouldRetry === 'false' };
  }
  return {
    kind: 'refused',
    advice: 'Fix the pipeline or the account; `intentgate check` finds most faults of a pipeline.',
  };
}

function readRetryAfter(headers: ReplyHeaders | undefined): number | undefined {
  const after = headers?.get('retry-after') ?? '';
  const ms = Number(headers?.get('retry-after-ms')) || Number(after) * 1000 || Date.parse(after) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

const codesOf = ({ cause, errorCode }: Failure) => (errorCode ? `${cause}, ${errorCode}` : cause);

/** The API's words on a probe's failure. Never pass an item's failure, as its message may quote the item. */
export function quoteProbe(failure: Failure): string {
  // Remove the parts that differ with each request, because every change in a trouble's text is logged.
  const stable = failure.message?.replace(/ \((error_code|request_id|path): .*/s, '').replace(/[\p{C}\s]+/gu, ' ');
  return stable ? `${codesOf(failure)}: ${stable.slice(0, 300)}` : codesOf(failure);
}

export function explainProbe(failure: Failure): string {
  const { kind, advice } = failure;
  const state = kind === 'throttled' ? 'is throttling' : kind === 'account' || kind === 'refused' ? 'refuses' : 'fails';
  return `The model API ${state} every request (${quoteProbe(failure)}). ${advice ? `${advice} ` : ''}Work resumes by itself.`;
}

export function explainAccountWide(failure: Failure): string {
  return `A setting of the account refuses some items (${codesOf(failure)}), so they wait. ${CHECK_ACCOUNT} Work resumes by itself.`;
}
