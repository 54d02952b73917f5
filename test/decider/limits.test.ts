import { expect, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { LIMITS } from '../../src/core/limits.ts';
import { startRig, uniqueName } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const answerOf = (text) => reply.message({ content: [{ type: 'text', text }], stop_reason: 'end_turn' });

function ticketOfBytes(id, bytes) {
  return ticket(id, { text: 'x'.repeat(bytes - JSON.stringify(ticket(id, { text: '' })).length) });
}

test('in a small heap, input at a limit passes and input past it is a dead letter that names the limit', async () => {
  const answers = { Thuge: answerOf('x'.repeat(100 * LIMITS.answerBytes)), Tdeep: answerOf(nested(200_000)) };
  const rig = await startRig({ script: ({ item }) => answers[item?.ticket_id] ?? reply.decision(refund()) });
  const name = uniqueName();
  const source = `${name}.items`;
  const config = { 'max.message.bytes': String(12 * LIMITS.itemBytes) };
  await rig.kafka.createTopics([{ name: source, partitions: 1, config }]);
  const roomy = await startRig({
    define: () => definePipeline(support(name)),
    env: { ...rig.env, PIPELINE_NAME: name },
  });

  const atLimit = Array.from({ length: 60 }, (_, index) => ticketOfBytes(index, LIMITS.itemBytes));
  await roomy.send(
    ticketOfBytes('over', LIMITS.itemBytes + 1),
    ticketOfBytes('far', 10 * LIMITS.itemBytes),
    ticket('nested', { more: JSON.parse(nested(LIMITS.nesting)) }),
    ticket('huge'),
    ticket('deep'),
    ticket('fits', { more: JSON.parse(nested(LIMITS.nesting - 1)) }),
    ...atLimit,
  );
  const { child } = await roomy.spawn(['run', 'test/fixtures/support.ts'], {
    NODE_OPTIONS: '--max-old-space-size=256',
  });
  await roomy.drained();

  const { deadLetters, intents } = await roomy.everything();
  const causes = deadLetters.map(({ origin, code, issues }) => `${origin.offset} ${code} ${issues[0].code}`);
  expect(causes.toSorted((a, b) => a.localeCompare(b))).toEqual([
    '0 item_too_large bytes',
    '1 item_too_large bytes',
    '2 item_too_large nesting',
    '3 answer_too_large bytes',
    '4 answer_too_large nesting',
  ]);
  expect(deadLetters.filter(({ dropped }) => dropped)).toEqual([]);
  expect(intents).toHaveLength(atLimit.length + 1);
  expect(child.exitCode).toBeNull();
});
