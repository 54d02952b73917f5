import type Anthropic from '@anthropic-ai/sdk';
import type { Question, RequestPrefix } from '../../core/model.ts';
import { stringifyJson } from '../../core/json.ts';

/** A request body in two parts, so that the large one is serialised once. */
export interface Body {
  head: Head;
  question: Question;
  tail: string;
}

/** A prefix, and its JSON up to the place where a question goes. */
export class Head {
  readonly prefix: RequestPrefix;
  readonly text: string;
  readonly bytes: Buffer;

  constructor(prefix: RequestPrefix) {
    this.prefix = prefix;
    this.text = `${stringifyJson(prefix).slice(0, -1)},`;
    this.bytes = Buffer.from(this.text);
  }

  with(question: Question): Body {
    const tail = `"max_tokens":${question.maxTokens},"messages":${wellFormed(stringifyJson(question.messages))}}`;
    return { head: this, question, tail };
  }
}

/** Half of a surrogate pair, as a prompt that cuts an emoji leaves, makes the API refuse the whole request. */
function wellFormed(json: string): string {
  return json.includes('\\ud')
    ? json.replaceAll(/(\\\\)|\\ud[89a-f]\w\w/g, (_, slash?: string) => slash ?? '\ufffd')
    : json;
}

export interface ReplyHeaders {
  get(name: string): string | null;
}

export interface Reply {
  headers: ReplyHeaders;
  /** Undefined if the body was longer than `LIMITS.answerBytes`. */
  text: string | undefined;
}

/** One attempt through the SDK. It throws the SDK's errors, and `DeadlinePassed` if the body has not ended in time. */
export interface Transport {
  send(body: Body, timeoutMs: number): Promise<Reply>;
  close(): void;
}

/** The part of an SDK client that is used. The Bedrock, Vertex and Foundry clients have it too. */
export interface SdkClient {
  baseURL?: string;
  logLevel?: string | undefined;
  messages: {
    create(
      params: Anthropic.MessageCreateParamsNonStreaming,
      options: { body: string; headers: Record<string, string>; maxRetries: 0; timeout: number; signal: AbortSignal },
    ): { asResponse(): Promise<Response> };
  };
}
