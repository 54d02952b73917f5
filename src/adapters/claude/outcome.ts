import type Anthropic from '@anthropic-ai/sdk';
import { isObject, valueAt } from '../../core/json.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Answer, Charge } from '../../core/model.ts';
import { exceedsNesting } from '../../core/schema/nesting.ts';
import { asWord, CHECK_URL, readErrorEvent, requestIdOf, type Failure } from './failure.ts';
import { parseOrSkip } from './message-stream.ts';
import type { Receiver, ReplyHeaders } from './receiver.ts';

/** How one request ended. `abandoned` estimates the bill for an answer that did not arrive. */
export type Outcome = { headers?: ReplyHeaders; abandoned?: Charge } & (
  { answer: Answer; failure?: undefined } | { answer?: undefined; failure: Failure }
);

/** A refusal that comes before any output is billed only in these categories. */
const BILLED_REFUSALS = new Set(['bio', 'frontier_llm', 'reasoning_extraction']);

/** Reads a response whose status was 200. */
export function readReply(receiver: Receiver, model: string): Outcome {
  const { stream, isTooLarge } = receiver;
  const headers = receiver.headers as ReplyHeaders;
  if (stream?.error) return readErrorEvent(stream.error, headers);
  const requestId = requestIdOf(headers);
  const answer: Answer | undefined =
    isTooLarge && (stream ?? headers.get('content-type')?.includes('json'))
      ? { model, stopReason: 'too_large', content: [], usage: readUsage(stream?.usage ?? {}) }
      : readMessage(stream ? stream.message() : parseOrSkip(receiver.text), model);
  if (!answer) {
    const cause = stream?.isComplete === false ? 'stream_cut' : 'not_a_message';
    return { headers, failure: { kind: 'broken', cause, requestId, advice: CHECK_URL } };
  }
  answer.requestId = requestId;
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

function isBlock(block: unknown): boolean {
  return isObject(block) && (block.type !== 'text' || typeof block.text === 'string');
}

const count = (value: unknown) => (Number.isSafeInteger(value) ? Math.max(0, value as number) : 0);

export function readUsage(usage: Record<string, unknown>): Answer['usage'] {
  return {
    inputTokens: count(usage.input_tokens),
    outputTokens: count(usage.output_tokens),
    cacheReadTokens: count(usage.cache_read_input_tokens),
    cacheWriteTokens: count(usage.cache_creation_input_tokens),
  };
}
