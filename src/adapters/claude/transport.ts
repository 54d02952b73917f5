import type Anthropic from '@anthropic-ai/sdk';
import type { Question, RequestPrefix } from '../../core/model.ts';
import { stringifyJson } from '../../core/json.ts';
import type { Receiver } from './receiver.ts';

/** A request body in two parts: the large prefix, which is serialised once, and the question's JSON in `tail`. */
export interface Body {
  prefix: SerialisedPrefix;
  question: Question;
  stream: boolean;
  /** As bytes, so that a large item is not kept as text too while its answer is awaited. */
  tail: Buffer;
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

  with(question: Question, stream = false, stringify?: Transport['stringify']): Body {
    return { prefix: this, question, stream, tail: Buffer.from(tailOf(question, stream, stringify)) };
  }
}

/** The rest of a request's JSON, after a prefix's `text`. */
export function tailOf(question: Question, stream = false, stringify: Transport['stringify'] = stringifyJson): string {
  const messages = wellFormed(stringify(question.messages));
  return `${stream ? '"stream":true,' : ''}"max_tokens":${question.maxTokens},"messages":${messages}}`;
}

/** Replaces lone surrogates, which appear when text is cut inside an emoji. The API refuses a request with one. */
function wellFormed(json: string): string {
  return json.includes('\\ud')
    ? json.replaceAll(/(\\\\)|\\ud[89a-f]\w\w/g, (_, slash?: string) => slash ?? '\ufffd')
    : json;
}

/** Sends one request, with no retry, and feeds the response to the receiver. An error status becomes the SDK's error. */
export interface Transport {
  readonly baseURL: string;
  /** Writes a question's messages as JSON, if the usual way would not do. */
  readonly stringify?: (value: unknown) => string;
  send(body: Body, receiver: Receiver): void;
  close?(): void;
}

export const betaHeader = (betas: readonly string[] = []): Record<string, string> =>
  betas.length > 0 ? { 'anthropic-beta': betas.join() } : {};

/** The part of an SDK client that is used. The Bedrock, Vertex and Foundry clients have it too. */
export interface SdkClient {
  baseURL?: string;
  logLevel?: string | undefined;
  readonly openTelemetry?: { traces?: { contentMode?: string } };
  withOptions?(options: { openTelemetry: object }): SdkClient;
  fetchOptions?: { dispatcher?: unknown };
  messages: {
    create(
      params: Anthropic.MessageCreateParams,
      options: {
        body: string;
        headers: Record<string, string>;
        maxRetries: 0;
        timeout: number;
        signal: AbortSignal;
        fetchOptions: object;
      },
    ): { asResponse(): Promise<Response> };
  };
}
