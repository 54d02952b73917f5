import type Anthropic from '@anthropic-ai/sdk';
import { DeadlinePassed, describeError, networkCode } from '../../core/errors.ts';
import { isObject, parseJson, valueAt } from '../../core/json.ts';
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
  /** A code such as `http_400`. It never contains item text, so it is safe to log and publish. */
  cause: string;
  /** May quote the prompt, so it is shown only if the request was a probe. */
  message?: string;
  advice?: string;
  retryAfterMs?: number;
}

export type Outcome = { headers?: ReplyHeaders } & (
  { answer: Answer; failure?: undefined } | { answer?: undefined; failure: Failure }
);

const CHECK_URL = 'Check ANTHROPIC_BASE_URL and any proxy on the way.';
const ADD_CREDIT = 'Add credit or raise the spend limit in the Claude Console.';
const NO_MONEY = /^(Your credit balance is too low|You have reached your specified)/;
const ACCOUNT_ADVICE: Record<number, string> = {
  401: 'Set ANTHROPIC_API_KEY to a valid key, or check the credentials of the client.',
  402: ADD_CREDIT,
  403: 'Give the key access to this model, or use another key.',
  404: "Check the pipeline's model and ANTHROPIC_BASE_URL.",
};

/** Caps `retry-after`, so that an absurd value from a proxy cannot stop every worker for days. */
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;

/** A refusal that comes before any output is billed only in these categories. */
const BILLED_REFUSALS = new Set(['bio', 'frontier_llm', 'reasoning_extraction']);

/** Ids and codes go into records and logs, so anything that could be free text from a proxy is dropped. */
const asWord = (value: unknown) => (typeof value === 'string' && /^[\w-]{1,100}$/.test(value) ? value : undefined);

const requestIdOf = (headers: ReplyHeaders | undefined) =>
  asWord(headers?.get('request-id') ?? headers?.get('x-amzn-requestid'));

export function readReply({ headers, text }: Reply, model: string): Outcome {
  const answer: Answer | undefined =
    text === undefined && headers.get('content-type')?.includes('json')
      ? { model, stopReason: 'too_large', content: [], usage: readUsage({}) }
      : readMessage(parseOrSkip(text ?? ''), model);
  if (!answer) return { headers, failure: { kind: 'broken', cause: 'not_a_message', advice: CHECK_URL } };
  answer.requestId = requestIdOf(headers);
  return { headers, answer };
}

/** Reads a message of the API, from a response or a batch's results. Gives `undefined` if it is not one. */
export function readMessage(message: unknown, model: string): Answer | undefined {
  if (!isObject(message) || message.type !== 'message') return undefined;
  if (!Array.isArray(message.content) || !message.content.every(isBlock)) return undefined;
  const usage = isObject(message.usage) ? message.usage : {};
  const answer: Answer = {
    model: typeof message.model === 'string' ? message.model : model,
    stopReason: typeof message.stop_reason === 'string' ? message.stop_reason : null,
    content: message.content as Anthropic.ContentBlock[],
    usage: readUsage(usage),
  };
  const hourWrites = count(valueAt(usage, ['cache_creation', 'ephemeral_1h_input_tokens']));
  if (hourWrites > 0) answer.hourWriteTokens = Math.min(hourWrites, answer.usage.cacheWriteTokens);
  if (usage.service_tier === 'batch') answer.batch = true;
  if (usage.inference_geo === 'us') answer.usOnly = true;
  if (answer.stopReason === 'refusal') {
    answer.refusal = asWord(valueAt(message, ['stop_details', 'category']));
    if (answer.content.length === 0 && !BILLED_REFUSALS.has(answer.refusal ?? '')) answer.free = true;
  }
  // An answer nested too deeply to be stored would be requested and paid for again and again, so its content is dropped
  // here. The gate applies its own, lower limit later.
  return exceedsNesting(answer.content, 2 * LIMITS.nesting)
    ? { ...answer, stopReason: 'too_deep', content: [] }
    : answer;
}

function parseOrSkip(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

function isBlock(block: unknown): boolean {
  return isObject(block) && (block.type !== 'text' || typeof block.text === 'string');
}

const count = (value: unknown) => (Number.isSafeInteger(value) ? Math.max(0, value as number) : 0);

function readUsage(usage: Record<string, unknown>): Answer['usage'] {
  return {
    inputTokens: count(usage.input_tokens),
    outputTokens: count(usage.output_tokens),
    cacheReadTokens: count(usage.cache_read_input_tokens),
    cacheWriteTokens: count(usage.cache_creation_input_tokens),
  };
}

/** Classifies an error by its fields. `instanceof` would fail for a client built with another copy of the SDK. */
export function readError(error: unknown): Outcome {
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
  const detail = typeof apiMessage === 'string' ? apiMessage : message;
  const failure = (kind: Failure['kind'], advice?: string, retryAfterMs?: number): Outcome => ({
    headers,
    failure: { kind, cause: `http_${status}`, message: detail, advice, retryAfterMs },
  });
  if (errorCode?.endsWith('spend_limit_reached') || NO_MONEY.test(detail ?? '')) return failure('account', ADD_CREDIT);
  if (ACCOUNT_ADVICE[status]) return failure('account', ACCOUNT_ADVICE[status]);
  if (status === 429 || status === 529) return failure('throttled', undefined, retryAfterMs(headers));
  if (status >= 500 || status === 408 || status === 409) return failure('broken', undefined, retryAfterMs(headers));
  if (status < 400) return failure('account', CHECK_URL);
  return failure('refused', 'Fix the pipeline or the account; `intentgate check` finds most faults of a pipeline.');
}

function retryAfterMs(headers: ReplyHeaders | undefined): number | undefined {
  const after = headers?.get('retry-after') ?? '';
  const ms = Number(headers?.get('retry-after-ms')) || Number(after) * 1000 || Date.parse(after) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

/** Describes a probe's failure for operators. Never pass an item's failure, as its message may quote the item. */
export function explainProbe({ kind, cause, message, advice }: Failure): string {
  const state = kind === 'throttled' ? 'is throttling' : kind === 'account' || kind === 'refused' ? 'refuses' : 'fails';
  // Remove the parts that differ with each request, because every change in this text is logged.
  const stable = message?.replace(/ \((error_code|request_id|path): .*/s, '').replace(/[\p{C}\s]+/gu, ' ');
  const detail = stable ? `${cause}: ${stable.slice(0, 300)}` : cause;
  return `The model API ${state} every request (${detail}). ${advice ? `${advice} ` : ''}Work resumes by itself.`;
}
