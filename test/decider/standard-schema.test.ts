import { expect, test } from 'vitest';
import { z } from 'zod';
import { definePipeline } from '../../app/index.ts';
import { reply, tryPipeline } from '../../app/testing.ts';
import { startRig } from '../support/rig.ts';
import { callMode, refundTool, support, ticket } from '../support/support-pipeline.ts';

const SECRET = 'zq9secret';

const input = z.object({
  order_id: z
    .string()
    .trim()
    .refine((id) => id.startsWith('O'), { error: (issue) => `${String(issue.input)} is no order` }),
  cents: z.int().default(500).meta({ unit: 'cents' }),
});
const zodPipeline = (name, language = 'en') =>
  definePipeline({
    ...support(name),
    ...callMode,
    item: z.object({ ticket_id: z.string(), order_id: z.string(), language: z.string().default(language) }),
    tools: () => [{ ...refundTool, input, result: z.object({ refund_id: z.string() }) }],
  });
const script = ({ item }) =>
  reply.calls({ tool: 'refund_order', input: { order_id: item.ticket_id === 'T1' ? ' O1 ' : SECRET } });

test('Zod schemas are enforced from the source to the result, and a new default makes no new item', async () => {
  const rig = await startRig({ define: zodPipeline, script });
  await rig.send(ticket(1), ticket(2), { wrong: 1 });
  const inputs = [];
  const run = (given) => (inputs.push(given.input), { refund_id: 'R1', card: SECRET });
  const [decider] = await Promise.all([rig.run(), rig.execute({ refund_order: { run } })]);

  const [done] = await rig.waitFor('results', 1, ({ status }) => status === 'ok');
  expect(done.result).toEqual({ refund_id: 'R1' });
  const held = await rig.waitFor('deadLetters', 2);
  expect(held.find(({ code }) => code === 'schema_invalid').issues).toEqual([
    { path: '/order_id', code: 'refinement' },
  ]);
  expect(held.find(({ code }) => code === 'item_invalid').issues).toContainEqual({
    path: '/order_id',
    code: 'required',
  });
  expect(JSON.stringify(rig.asked)).toContain(`${SECRET} is no order`);
  expect(rig.logLines.join()).toContain('tool refund_order at /cents: unit is not');

  await rig.drained();
  await decider.stop();
  await rig.send(ticket(1));
  await rig.run({}, zodPipeline(rig.name, 'fr'));
  await rig.drained();
  const topics = await rig.everything();
  expect(topics.deadLetters).toHaveLength(2);
  expect([inputs, topics.intents.map((intent) => intent.input)]).toEqual(
    Array(2).fill([{ order_id: 'O1', cents: 500 }]),
  );
  expect(JSON.stringify([topics, rig.logLines, await rig.redisDump()])).not.toContain(SECRET);
});

test('try gives the notes about what has no effect', async () => {
  const notices = [];
  await tryPipeline(zodPipeline('shop'), [ticket(1)], { script, onNotice: (text) => notices.push(text) });
  expect(notices).toEqual([expect.stringContaining('at /cents: unit is not')]);
});
