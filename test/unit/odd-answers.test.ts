import { expect, test } from 'vitest';
import { readReply } from '../../src/adapters/claude/outcome.ts';
import { Receiver } from '../../src/adapters/claude/receiver.ts';
import { readAnswer } from '../../src/core/gate/read.ts';
import { copyJson } from '../../src/core/json.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { callMode, support } from '../support/support-pipeline.ts';

function replyOf(block) {
  const receiver = new Receiver(1000);
  receiver.begin(new Headers());
  receiver.add(Buffer.from(`{"type":"message","stop_reason":"tool_use","content":[${block}]}`));
  receiver.end();
  return readReply(receiver, 'm');
}

/** Reads a stream of one call, a byte at a time. */
function streamOf(json, stop_reason) {
  const events = [
    { type: 'message_start', message: { type: 'message', usage: { input_tokens: 7 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'tool_use', id: 'u', name: 'n', input: {} } },
    { type: 'content_block_delta', index: 0, delta: { type: 'input_json_delta', partial_json: json } },
    { type: 'an_event_of_the_future' },
    { type: 'message_delta', delta: { stop_reason }, usage: { input_tokens: null, output_tokens: 3 } },
    { type: 'message_stop' },
  ];
  const receiver = new Receiver(1000);
  receiver.begin(new Headers({ 'content-type': 'text/event-stream; charset=utf-8' }));
  const text = events.map((event) => `data: ${JSON.stringify(event)}\r\n\r\n`).join('');
  for (const byte of Buffer.from(text)) receiver.add(Uint8Array.of(byte));
  receiver.end();
  return readReply(receiver, 'm');
}

test('a streamed call is whole or absent, and never a part that looks whole', () => {
  const usage = { inputTokens: 7, outputTokens: 3 };
  expect(streamOf('{"to":"Zoë 🙂"}', 'tool_use').answer).toMatchObject({
    content: [{ input: { to: 'Zoë 🙂' } }],
    usage,
  });
  expect(streamOf('{"cents":12', 'max_tokens').answer).toMatchObject({ stopReason: 'max_tokens', content: [] });
  expect(streamOf('{"cents":12', 'tool_use').failure.cause).toBe('not_a_message');
});

test('a call too deep to be written as JSON can still be journaled, and names the limit', () => {
  const input = '['.repeat(50_000) + ']'.repeat(50_000);
  const { answer } = replyOf(`{"type":"tool_use","id":"u","name":"refund_order","input":${input}}`);
  const read = readAnswer(definePipeline({ ...support('p'), ...callMode }), copyJson(answer));
  expect(read).toMatchObject({ code: 'answer_too_large', issues: [{ code: 'nesting' }] });
});

test('a text block without text is a broken reply, and no answer', () => {
  expect(replyOf('{"type":"text","text":null}').failure?.cause).toBe('not_a_message');
});
