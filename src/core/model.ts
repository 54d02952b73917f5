import type Anthropic from '@anthropic-ai/sdk';
import type { Usage } from '../../schemas/index.ts';

export type ChatMessage = Anthropic.MessageParam;

/** The part of a request that is the same for every item. It is built once, so that the prompt cache matches it. */
export type RequestPrefix = Omit<Anthropic.MessageCreateParamsNonStreaming, 'messages' | 'max_tokens'>;

export interface Question {
  messages: ChatMessage[];
  maxTokens: number;
  /** It is for the pipeline's `escalate` model. */
  escalated?: boolean;
  /** It is a turn of a conversation, so caching it may pay. */
  mayContinue?: boolean;
  /** The API has refused the thinking in the messages before this index, so it is left out. */
  staleBefore?: number;
  /** A hash of the item with its fields in the order of its record. Duplicates differ in this and nothing else. */
  layout?: string;
}

export type { Usage };

/** What the API charges for one request. */
export interface Charge {
  model: string;
  /** The option that names the model which was asked, unless that is the pipeline's `model`. */
  role?: 'escalate' | 'fallback';
  usage: Usage;
  /** How many of the tokens that were written to the cache are kept for an hour, which costs more. */
  hourWriteTokens?: number;
  /** It came through Message Batches, at half price. */
  batch?: true;
  /** Inference was kept in the US, which costs a tenth more. */
  usOnly?: true;
  /** It is a refusal of a kind that the API does not bill. */
  free?: true;
}

/** Which request an answer belongs to. */
export interface Asked {
  contract: string;
  /** A hash of all that the model was shown, and of its output budget. */
  hash: string;
  /** The question's `layout`. */
  layout?: string;
}

/** What the model said, unchecked. Integers beyond 2^53 in `content` are bigints. */
export interface Answer extends Charge {
  stopReason: string | null;
  content: Anthropic.ContentBlock[];
  /** The category of a refusal, such as `cyber`. It is one of the API's fixed words. */
  refusal?: string;
  /** The API's `request-id`, which its support asks for. */
  requestId?: string;
  /** The question's `staleBefore` in the end. This answer's own thinking is bound to the messages as they were sent. */
  staleBefore?: number;
  /** It is set as the answer is journaled. Version 0.1.0 did not set it. */
  asked?: Asked;
  /** What was paid for on the way to this answer, and not used. */
  unused?: Charge[];
}

/** The API keeps failing this one question while it answers others. `cause` is a fixed word, such as `http_400`. */
export interface Rejection {
  rejected: string;
  /** The API's `error_code` and `request-id` for the last try, if it gave them. */
  errorCode?: string;
  requestId?: string;
  unused?: Charge[];
}
