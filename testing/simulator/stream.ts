import type { ServerResponse } from 'node:http';
import type Anthropic from '@anthropic-ai/sdk';
import { stringifyJson } from '../../src/core/json.ts';
import { sleep } from '../../src/core/waiting.ts';

const PING_EVERY_MS = 50;
/** Short deltas cut words, numbers and escapes in two, as the API's do. */
const DELTA = /.{1,24}/gsu;

export function event(data: { type: string; [name: string]: unknown }): string {
  return `event: ${data.type}\ndata: ${stringifyJson(data)}\n\n`;
}

/** Sends the event that opens a message, and then pings for as long as the answer takes. */
export async function beginStream(
  response: ServerResponse,
  answer: Anthropic.Message,
  ms: number,
  closed: AbortSignal,
): Promise<void> {
  const usage = { ...answer.usage, output_tokens: 1 };
  const message = { ...answer, content: [], stop_reason: null, stop_details: null, usage };
  response.write(event({ type: 'message_start', message }));
  if (ms <= 0) return;
  const pings = setInterval(() => response.write(event({ type: 'ping' })), PING_EVERY_MS);
  await sleep(ms, closed).catch(() => {});
  clearInterval(pings);
}

/** The events that follow `message_start`. */
export function restOfStream({ content, stop_reason, stop_details, usage }: Anthropic.Message): string[] {
  const blocks = content.flatMap((block, index) => {
    const [content_block, deltas] = inPieces(block);
    return [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ];
  });
  const delta = { stop_reason, stop_sequence: null, stop_details };
  // Counts that have not changed since the start may come as null.
  const totals = { output_tokens: usage.output_tokens, input_tokens: null, cache_read_input_tokens: null };
  return [...blocks, { type: 'message_delta', delta, usage: totals }, { type: 'message_stop' }].map(event);
}

function inPieces(block: Anthropic.ContentBlock): [start: object, deltas: object[]] {
  const pieces = (type: string, name: string, whole = '') =>
    (whole.match(DELTA) ?? []).map((piece) => ({ type, [name]: piece }));
  switch (block.type) {
    case 'text':
      return [{ ...block, text: '' }, pieces('text_delta', 'text', block.text)];
    case 'thinking':
      return [
        { ...block, thinking: '', signature: '' },
        [
          ...pieces('thinking_delta', 'thinking', block.thinking),
          { type: 'signature_delta', signature: block.signature },
        ],
      ];
    case 'tool_use':
    case 'server_tool_use':
      return [{ ...block, input: {} }, pieces('input_json_delta', 'partial_json', stringifyJson(block.input))];
    default:
      return [block, []];
  }
}
