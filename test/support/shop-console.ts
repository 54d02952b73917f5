import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { ToolError } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { startConsoleRig } from './console-rig.ts';
import { ME } from './desk-rig.ts';
import { until } from './rig.ts';
import { MARKERS, SHOP } from './shop-pipeline.ts';
import { refund } from './support-pipeline.ts';

/**
 * One pipeline, decider, executor and console for all the tests of a suite. A word in a ticket's id says what happens:
 * the model asks for a `review`, or `refuses` until `shop.isMended`; the target is `locked`, or leaves a `doubt`.
 */
export function useShop(options = {}) {
  const cleanUps = [];
  const shop = { isMended: false, refunds: [] } as Record<string, any>;
  function script({ item: { ticket_id, paid_cents } }) {
    if (ticket_id.includes('refuses') && !shop.isMended) return reply.refusal();
    const decision = ticket_id.includes('review') ? refund(0, { action: 'review' }) : refund(paid_cents);
    return reply.decision({ ...decision, reason: MARKERS.answer });
  }
  function run({ input }) {
    if (input.order_id.includes('locked')) throw new ToolError(MARKERS.handler);
    if (input.order_id.includes('doubt')) throw new Error('the connection broke');
    return { refund_id: `R${shop.refunds.push(input)}` };
  }

  beforeAll(async () => {
    const onFinished = (cleanUp) => cleanUps.unshift(cleanUp);
    Object.assign(shop, await startConsoleRig({ script, overrides: SHOP, onFinished, ...options }));
    [shop.decider, shop.executor] = await Promise.all([
      shop.rig.run(),
      shop.rig.execute({ refund_order: { run }, ...options.handlers }),
    ]);
  });
  afterEach(async () => {
    const { desk, rig } = shop;
    await desk.discard(ME, { filter: {}, reason: 'the test is over' });
    for (const { id } of (await desk.list(ME, 'approvals')).holds) await desk.reject(ME, id, 'the test is over');
    await rig.drained(rig.pipeline.groups.executor, 'intents');
    Object.assign(shop, { isMended: false, refunds: [] });
  });
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });

  /** Pauses a stage, and gives a function that resumes it. */
  shop.pause = async (stage) => {
    await shop.desk.pause(ME, { stage, reason: 'a deploy' });
    await until(() => expect(shop[stage].troubles()).toHaveProperty('pause'));
    return () => shop.desk.resume(ME, { stage, reason: 'deployed' });
  };

  /** Sends tickets, and gives their holds in the same order. */
  shop.hold = async (queue, ...tickets) => {
    const before = (await shop.desk.list(ME, queue)).total;
    await shop.rig.send(...tickets);
    await shop.listed(queue, before + tickets.length);
    const { holds } = await shop.desk.list(ME, queue, { limit: 100, newestFirst: true });
    return tickets.map(({ ticket_id }) => holds.find(({ shown }) => JSON.parse(shown).ticket_id === ticket_id));
  };
  return shop;
}
