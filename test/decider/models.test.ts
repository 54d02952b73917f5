import { expect, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { startRig, until } from '../support/rig.ts';
import {
  converseMode,
  lookUpTool,
  refund,
  refundCall,
  refundTool,
  support,
  ticket,
} from '../support/support-pipeline.ts';

const [CHEAP, STRONG, SPARE] = ['claude-haiku-5-5', 'claude-opus-5-5', 'claude-sonnet-5-5'];
const lookUp = { tool: 'look_up_order', input: { order_id: 'O1' } };
const handlers = {
  refund_order: { run: () => ({ refund_id: 'R1' }) },
  look_up_order: { run: () => ({ total_cents: 500 }) },
};
const thinkingIn = ({ body }) =>
  body.messages.flatMap(({ content }) => content).filter(({ type }) => type === 'thinking');

test.concurrent('a conversation outlives a deploy that changes its instructions and tools', async (context) => {
  const turns = [
    reply.calls(lookUp),
    reply.calls(refundCall('O1', 20_000)),
    reply.calls(refundCall('O1')),
    reply.text('Done.'),
  ];
  const before = { ...converseMode, model: STRONG, tools: () => [refundTool, { ...lookUpTool, defer: true }] };
  const rig = await startRig({
    overrides: before,
    script: ({ turn }) => turns[turn],
    onFinished: context.onTestFinished,
  });
  const [first] = await Promise.all([rig.run(), rig.execute(handlers)]);
  await rig.send(ticket(1));
  const [hold] = await rig.waitFor('approvals');
  await first.stop();

  const after = {
    ...before,
    instructions: 'Decide with care.',
    tools: () => [refundTool, { ...lookUpTool, name: 'find', defer: true }],
  };
  await rig.run({}, definePipeline({ ...support(rig.name), ...after }));
  await rig.verdict(hold, 'approve');
  context.expect(await rig.waitFor('decisions')).toMatchObject([{ text: 'Done.', attempts: 4, failures: [] }]);
  // The old thinking is refused once and dropped. The thinking that comes after the deploy is kept.
  const sent = rig.asked.map((request) => [request.status, thinkingIn(request).length]);
  context.expect(sent).toEqual([
    [200, 0],
    [200, 1],
    [400, 2],
    [200, 0],
    [200, 1],
  ]);
});

test.concurrent('each turn of a conversation reads the turns before it from the cache', async (context) => {
  const script = ({ turn }) => (turn < 3 ? reply.calls(lookUp) : reply.text('Done.'));
  const rig = await startRig({ overrides: converseMode, script, onFinished: context.onTestFinished });
  await Promise.all([rig.run(), rig.execute(handlers)]);
  await rig.send(ticket(1, { text: 'Word'.repeat(2000) }));
  const [{ usage, cost }] = await rig.waitFor('decisions');
  context.expect(usage.inputTokens).toBe(0);
  context.expect(usage.cacheReadTokens).toBeGreaterThan(3 * 2000);
  context.expect(cost).toBeCloseTo(rig.simulator.stats.dollars, 8);
});

test.concurrent('records say which model answered and why, and status what it all cost', async (context) => {
  let isDown = false;
  const rig = await startRig({
    overrides: {
      model: CHEAP,
      instructions: 'Follow the policy. '.repeat(200),
      request: { inferenceGeo: 'us' },
      escalate: { model: STRONG, when: ({ item }) => item.text === 'hard' },
      fallback: { model: SPARE, afterMs: 3000 },
    },
    script: ({ body, item }) =>
      isDown && body.model === CHEAP ? reply.error(529) : reply.decision(refund(item?.text === 'hard' ? 20_000 : 500)),
    onFinished: context.onTestFinished,
  });
  const worker = await rig.run();
  const decided = async (id, rest?) => {
    await rig.send(ticket(id, rest));
    return (await rig.waitFor('decisions', 1, ({ itemId }) => itemId === `T${id}`))[0];
  };
  const why = ({ model, escalated, fallback }) => ({ model, escalated, fallback });

  const hard = decided(1, { text: 'hard' });
  const [hold] = await rig.waitFor('approvals');
  await rig.verdict(hold, 'approve');
  context.expect([hold, await hard].map(why)).toEqual(Array(2).fill({ model: STRONG, escalated: 'when' }));
  isDown = true;
  context.expect(why(await decided(2))).toEqual({ model: SPARE, fallback: true });
  isDown = false;
  await until(() => expect(worker.troubles()).toEqual({}));
  context.expect(why(await decided(3))).toEqual({ model: CHEAP });

  await worker.stop();
  const { spendToday, costToday } = await readStatus(await rig.oncall());
  const { dollars, usage } = rig.simulator.stats;
  const prompt = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  context.expect(spendToday.dollars).toBeCloseTo(dollars, 7);
  context.expect(costToday).toEqual({
    dollarsPerThousand: expect.closeTo((1000 * dollars) / 3, 4),
    cacheShare: expect.closeTo(usage.cacheReadTokens / prompt, 6),
    escalatedAnswers: 1,
    fallbackAnswers: 1,
    abandonedRequests: 0,
  });
});

test.concurrent('a dead letter has the API’s code and request id, and the cost of abandoned tries', async (context) => {
  const faults = { image: reply.error(400, { errorCode: 'media_download_failed' }), cut: reply.cutBody() };
  const rig = await startRig({ script: ({ item }) => faults[item?.text], onFinished: context.onTestFinished });
  await rig.run();
  await rig.send(ticket(1, { text: 'image' }), ticket(2, { text: 'cut' }));
  const [image, cut] = (await rig.waitFor('deadLetters', 2)).sort((a, b) => a.origin.offset - b.origin.offset);
  const issues = [{ code: 'http_400' }, { code: 'media_download_failed' }];
  context
    .expect(image)
    .toMatchObject({ code: 'model_rejected', issues, requestId: expect.stringMatching(/^req_/), cost: 0 });
  context.expect(cut.cost).toBeGreaterThan(0);
});
