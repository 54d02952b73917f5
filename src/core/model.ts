import type Anthropic from '@anthropic-ai/sdk';
import type { Usage } from '../../schemas/index.ts';

export type ChatMessage = Anthropic.MessageParam;

/** The part of a request that is the same for every item. It is built once, so that the prompt cache matches it. */
export type RequestPrefix = Omit<Anthropic.MessageCreateParamsNonStreaming, 'messages' | 'max_tokens'>;

export interface Question {
  messages: ChatMessage[];
  maxTokens: number;
}

export type { Usage };

/** What the model said, unchecked. Integers beyond 2^53 in `content` are bigints. */
export interface Answer {
  model: string;
  stopReason: string | null;
  content: Anthropic.ContentBlock[];
  usage: Usage;
}

/** The API keeps failing this one question while it answers others. `cause` is a fixed word, such as `http_400`. */
export interface Rejection {
  rejected: string;
}
