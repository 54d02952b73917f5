import { expect, test } from 'vitest';
import { readReply } from '../../src/adapters/claude/outcome.ts';
import { readAnswer } from '../../src/core/gate/read.ts';
import { copyJson } from '../../src/core/json.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { callMode, support } from '../support/support-pipeline.ts';

const replyOf = (block) =>
  readReply({ headers: new Headers(), text: `{"type":"message","stop_reason":"tool_use","content":[${block}]}` }, 'm');

test('a call too deep to be written as JSON can still be journaled, and names the limit', () => {
  const input = '['.repeat(50_000) + ']'.repeat(50_000);
  const { answer } = replyOf(`{"type":"tool_use","id":"u","name":"refund_order","input":${input}}`);
  const read = readAnswer(definePipeline({ ...support('p'), ...callMode }), copyJson(answer));
  expect(read).toMatchObject({ code: 'answer_too_large', issues: [{ code: 'nesting' }] });
});

test('a text block without text is a broken reply, and no answer', () => {
  expect(replyOf('{"type":"text","text":null}').failure?.cause).toBe('not_a_message');
});
