import type Anthropic from '@anthropic-ai/sdk';
import { DeadlinePassed, describeError, networkCode } from '../../core/errors.ts';
import { isObject, parseJson } from '../../core/json.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Answer } from '../../core/model.ts';
import { exceedsNesting } from '../../core/schema/nesting.ts';
import type { Reply, ReplyHeaders } from './transport.ts';

export interface Failure {
  /**
   * - `throttled`: 429 or 529, never the item's fault.
   * - `account`: the API says that the key, account or model is at fault.
   * - `refused`: any other 4xx. The item or the pipeline is at fault, and only a probe can tell which.
   * - `broken`: 5xx, a lost connection, or a body that is not a message.
   */
  kind: 'throttled' | 'account' | 'refused' | 'broken' | 'timeout';
  /** A fixed word, safe to publish. */
  cause: string;
  /** May quote the prompt, so it is shown only if the request was a probe. */
  message?: string;
  mend?: string;
  retryAfterMs?: number;
}

export type Outcome = { headers?: ReplyHeaders } & (
  { answer: Answer; failure?: undefined } | { answer?: undefined; failure: Failure }
);

const CHECK_URL = 'Check ANTHROPIC_BASE_URL and any proxy on the way.';
const ADD_CREDIT = 'Add credit or raise the spend limit in the Claude Console.';
const NO_MONEY = /^(Your credit balance is too low|You have reached your specified)/;
const ACCOUNT_MENDS: Record<number, string> = {
  401: 'Set ANTHROPIC_API_KEY to a valid key, or check the credentials of the client.',
  402: ADD_CREDIT,
  403: 'Give the key access to this model, or use another key.',
  404: "Check the pipeline's model and ANTHROPIC_BASE_URL.",
};

/** A proxy's wild `retry-after` must not stop the fleet for days. */
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;

export function readReply({ headers, text }: Reply, model: string): Outcome {
  if (text === undefined && headers.get('content-type')?.includes('json')) {
    return { headers, answer: { model, stopReason: 'too_large', content: [], usage: readUsage({}) } };
  }
  const message = parseMessage(text ?? '');
  if (!message) return { headers, failure: { kind: 'broken', cause: 'not_a_message', mend: CHECK_URL } };
  const answer = {
    model: typeof message.model === 'string' ? message.model : model,
    stopReason: typeof message.stop_reason === 'string' ? message.stop_reason : null,
    content: message.content as Anthropic.ContentBlock[],
    usage: readUsage(isObject(message.usage) ? message.usage : {}),
  };
  // The gate has a lower limit. This one keeps out what could not even be journaled, and would be bought for ever.
  if (!exceedsNesting(answer.content, 2 * LIMITS.nesting)) return { headers, answer };
  return { headers, answer: { ...answer, stopReason: 'too_deep', content: [] } };
}

function parseMessage(text: string): Record<string, unknown> | undefined {
  try {
    const body = parseJson(text);
    if (!isObject(body) || body.type !== 'message') return undefined;
    return Array.isArray(body.content) && body.content.every(isBlock) ? body : undefined;
  } catch {
    return undefined;
  }
}

function isBlock(block: unknown): boolean {
  return isObject(block) && (block.type !== 'text' || typeof block.text === 'string');
}

function readUsage(usage: Record<string, unknown>): Answer['usage'] {
  const count = (value: unknown) => (Number.isSafeInteger(value) ? Math.max(0, value as number) : 0);
  return {
    inputTokens: count(usage.input_tokens),
    outputTokens: count(usage.output_tokens),
    cacheReadTokens: count(usage.cache_read_input_tokens),
    cacheWriteTokens: count(usage.cache_creation_input_tokens),
  };
}

/** Errors are told apart by their fields, because a given client may come with its own copy of the SDK. */
export function readError(error: unknown): Outcome {
  const { status, headers, name, message, apiMessage, errorCode } = Object(error) as Partial<
    InstanceType<typeof Anthropic.APIError>
  >;
  if (error instanceof DeadlinePassed || name === 'APIConnectionTimeoutError') {
    return { failure: { kind: 'timeout', cause: 'timeout' } };
  }
  if (name === 'CredentialsError') {
    return { failure: { kind: 'account', cause: 'no_credentials', mend: ACCOUNT_MENDS[401] } };
  }
  if (typeof status !== 'number') {
    const detail = networkCode(error) ?? message ?? describeError(error).error;
    return { failure: { kind: 'broken', cause: 'connection_failed', message: detail, mend: CHECK_URL } };
  }
  const said = typeof apiMessage === 'string' ? apiMessage : message;
  const failure = (kind: Failure['kind'], mend?: string, retryAfterMs?: number): Outcome => ({
    headers,
    failure: { kind, cause: `http_${status}`, message: said, mend, retryAfterMs },
  });
  if (errorCode?.endsWith('spend_limit_reached') || NO_MONEY.test(said ?? '')) return failure('account', ADD_CREDIT);
  if (ACCOUNT_MENDS[status]) return failure('account', ACCOUNT_MENDS[status]);
  if (status === 429 || status === 529) return failure('throttled', undefined, retryAfterMs(headers));
  if (status >= 500 || status === 408 || status === 409) return failure('broken', undefined, retryAfterMs(headers));
  if (status < 400) return failure('account', CHECK_URL);
  return failure('refused', 'Mend the pipeline or the account; `intentgate check` finds most faults of a pipeline.');
}

function retryAfterMs(headers: ReplyHeaders | undefined): number | undefined {
  const after = headers?.get('retry-after') ?? '';
  const ms = Number(headers?.get('retry-after-ms')) || Number(after) * 1000 || Date.parse(after) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

/** Words a probe's failure for operators. Never pass an item's: its message may quote the item. */
export function explainProbe({ kind, cause, message, mend }: Failure): string {
  const state = {
    throttled: 'is throttling',
    account: 'refuses',
    refused: 'refuses',
    broken: 'fails',
    timeout: 'fails',
  };
  // An outage's text changes with each request, and a change is logged.
  const stable = message?.replace(/ \((error_code|request_id|path): .*/s, '').replace(/[\p{C}\s]+/gu, ' ');
  const detail = stable ? `${cause}: ${stable.slice(0, 300)}` : cause;
  return `The model API ${state[kind]} every request (${detail}). ${mend ? `${mend} ` : ''}Work resumes by itself.`;
}
