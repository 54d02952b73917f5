import type Anthropic from '@anthropic-ai/sdk';
import type { Question, RequestPrefix } from '../../core/model.ts';
import { stringifyJson } from '../../core/json.ts';

/** A request body in two parts: the large prefix, which is serialised once, and the question's JSON in `tail`. */
export interface Body {
  prefix: SerialisedPrefix;
  question: Question;
  tail: string;
}

/** A prefix, and its JSON up to the place where a question goes. */
export class SerialisedPrefix {
  readonly params: RequestPrefix;
  readonly text: string;
  readonly bytes: Buffer;

  constructor(params: RequestPrefix) {
    this.params = params;
    this.text = `${stringifyJson(params).slice(0, -1)},`;
    this.bytes = Buffer.from(this.text);
  }

  with(question: Question): Body {
    const tail = `"max_tokens":${question.maxTokens},"messages":${wellFormed(stringifyJson(question.messages))}}`;
    return { prefix: this, question, tail };
  }
}

/** Replaces lone surrogates, which appear when text is cut inside an emoji. The API refuses a request with one. */
function wellFormed(json: string): string {
  return json.includes('\\ud')
    ? json.replaceAll(/(\\\\)|\\ud[89a-f]\w\w/g, (_, slash?: string) => slash ?? '\ufffd')
    : json;
}

export type ReplyHeaders = Pick<Headers, 'get'>;

export interface Reply {
  headers: ReplyHeaders;
  /** Undefined if the body was longer than `LIMITS.answerBytes`. */
  text: string | undefined;
}

/** Sends one request, with no retry. It throws the SDK's errors, or `DeadlinePassed` if the response is too slow. */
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
