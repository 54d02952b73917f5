import { stringifyJson } from '../../src/core/json.ts';
import type { ErrorDetails } from './api-error.ts';

export interface Call {
  tool: string;
  input: unknown;
}

/** The model's output. The simulator adds thinking and tool search blocks, and truncates it at `max_tokens`. */
export type Output =
  | { kind: 'text'; text: string }
  | { kind: 'calls'; calls: Call[] }
  | { kind: 'truncated'; partial?: string }
  | { kind: 'pauseTurn' };

export interface RawMessage {
  content: readonly object[];
  stop_reason: string | null;
  stop_details?: object;
}

export type Reply =
  | Output
  | { kind: 'message'; message: RawMessage }
  | { kind: 'error'; status: number; details?: ErrorDetails }
  | { kind: 'hang' }
  | { kind: 'cutBody' }
  | { kind: 'html' };

/** What a script can answer. Nothing here is checked against the request's schemas. */
export const reply = {
  /** The value as JSON text, as structured output arrives. Bigints are written exactly. */
  decision: (value: unknown): Reply => ({ kind: 'text', text: stringifyJson(value) }),

  text: (text: string): Reply => ({ kind: 'text', text }),

  calls: (...calls: Call[]): Reply => ({ kind: 'calls', calls }),

  /** A refusal before any output. The API bills only `bio`, `frontier_llm` and `reasoning_extraction`. */
  refusal: (category = 'general_harms'): Reply =>
    reply.message({
      content: [],
      stop_reason: 'refusal',
      stop_details: { type: 'refusal', category, explanation: null },
    }),

  /** Stops with `max_tokens` after this text, or halfway through the default answer. */
  truncated: (partial?: string): Reply => ({ kind: 'truncated', partial }),

  /** Exactly these blocks, however long. Only a missing tool call id or thinking signature is filled in. */
  message: (message: RawMessage): Reply => ({ kind: 'message', message }),

  /** Stops in the middle of a tool search. The client is expected to send the turn back. */
  pauseTurn: (): Reply => ({ kind: 'pauseTurn' }),

  error: (status: number, details?: ErrorDetails): Reply => ({ kind: 'error', status, details }),

  /** The account is out of credit, which the API reports as an ordinary 400. */
  noCredit: (): Reply =>
    reply.error(400, {
      message:
        'Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits.',
    }),

  /** No response, until the client gives up. */
  hang: (): Reply => ({ kind: 'hang' }),

  /** A 200 whose connection closes halfway through the body. */
  cutBody: (): Reply => ({ kind: 'cutBody' }),

  /** A 200 with a web page, as from a proxy. */
  html: (): Reply => ({ kind: 'html' }),
};
