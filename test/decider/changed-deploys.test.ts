import { hash } from 'node:crypto';
import { describe, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { startDesk } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { refund, refundTool, support, ticket } from '../support/support-pipeline.ts';

const HOUR = 3_600_000;
const customer = {
  name: 'customer',
  per: ({ item }) => item.text,
  amount: ({ input }) => input.cents,
  max: 2000,
  windowMs: HOUR,
};
const limited = (limits) => ({ tools: () => [{ ...refundTool, limits }] });

/** A decider has let one refund through under these limits, and has stopped. */
async function afterOneRefund(context, limits, { isMade = true } = {}) {
  const set = await startDesk(context, { script: () => reply.decision(refund(1500)), overrides: limited(limits) });
  const { rig, execute, executed } = set;
  const [decider] = await Promise.all([rig.run(), isMade && execute()]);
  await rig.send(ticket(1));
  await rig.drained();
  if (isMade) await executed();
  await decider.stop();
  const deploy = (others, env = {}) => rig.run(env, definePipeline({ ...support(rig.name), ...limited(others) }));
  return { ...set, deploy };
}

describe.concurrent('a deploy that would start a limit from 0', () => {
  test('is refused, even after a wipe, unless the limit is kept or named', async (context) => {
    const { expect } = context;
    const { rig, deploy, wipeRedis } = await afterOneRefund(context, [customer]);
    await wipeRedis();
    for (const change of [
      { name: 'renamed' },
      { per: ({ item }) => item.text.toLowerCase() },
      { per: ({ item }) => item.order_id },
      { per: undefined },
      { amount: ({ input }) => input.cents * 100 },
    ])
      await expect(deploy([{ ...customer, ...change }])).rejects.toThrow(/“customer”.*INTENTGATE_RESET_LIMITS=/);

    const rewritten = { ...customer, per: (args) => `${args.item.text}`, max: 2500 };
    const renamed = { ...customer, name: 'renamed' };
    const both = await deploy([rewritten, renamed]);
    await rig.send(ticket(2));
    expect(await rig.waitFor('approvals')).toMatchObject([{ code: 'limit_exceeded' }]);
    await both.stop();
    await expect(deploy([renamed])).rejects.toThrow('INTENTGATE_RESET_LIMITS=renamed');
    await (await deploy([renamed], { INTENTGATE_RESET_LIMITS: 'renamed' })).stop();
    await deploy([renamed]);
  });

  test('is refused for as long as a write is queued or counts', async (context) => {
    const brief = { ...customer, windowMs: 1000 };
    const { deploy, execute } = await afterOneRefund(context, [brief], { isMade: false });
    const renamed = [{ ...brief, name: 'renamed' }];
    await context.expect(deploy(renamed)).rejects.toThrow('“customer”');
    await execute();
    await until(() => deploy(renamed));
  });

  test.for([
    ['is async', async ({ item }) => item.text, async ({ item }) => item.order_id, async ({ item: e }) => e.text],
    [
      'needs real text',
      ({ item }) => hash('sha256', item.text),
      ({ item }) => hash('sha512', item.text),
      ({ item: e }) => hash('sha256', e.text),
    ],
  ])('is refused if the per %s, and a rewording that is let through keeps its sums', async (row, context) => {
    const [first, changed, reworded] = row.slice(1).map((per) => [{ ...customer, per }]);
    const { rig, deploy } = await afterOneRefund(context, first);
    await (await deploy(first)).stop();
    await context.expect(deploy(changed)).rejects.toThrow('INTENTGATE_RESET_LIMITS=customer');
    await deploy(reworded, { INTENTGATE_RESET_LIMITS: 'customer' });
    await rig.send(ticket(2));
    context.expect(await rig.waitFor('approvals')).toMatchObject([{ code: 'limit_exceeded' }]);
  });

  test('is not a restart, a new bundle or a rollback', async (context) => {
    let rate = 1;
    const amount = ({ input }) => input.cents * rate;
    const first = { ...customer, amount, per: ({ item }) => item.text.trim() };
    const { rig, deploy } = await afterOneRefund(context, [first]);
    rate = 1.1;
    await (await deploy([first])).stop();
    await (await deploy([{ ...first, per: ({ item: e }) => e.text.trim() }])).stop();

    const renamed = await deploy([{ ...first, name: 'renamed' }], { INTENTGATE_RESET_LIMITS: 'renamed' });
    await rig.send(ticket(2));
    await rig.waitFor('intents', 2);
    await renamed.stop();
    await context.expect(deploy([first])).resolves.toBeDefined();
  });

  test('is not one that only removes a limit', async (context) => {
    const count = { name: 'count', max: 10, windowMs: HOUR };
    const { deploy } = await afterOneRefund(context, [customer, count]);
    await context.expect(deploy([count])).resolves.toBeDefined();
  });
});

test.concurrent('a copy under another group is refused until the first has stopped', async (context) => {
  const { rig } = await startDesk(context);
  const copy = definePipeline({ ...support(rig.name), group: `${rig.name}.copy`, id: (item) => item.order_id });
  const first = await rig.run();
  await rig.send(ticket(1));
  await rig.drained();
  await context.expect(rig.run({}, copy)).rejects.toThrow(`group ${rig.pipeline.groups.decider}`);
  await first.stop();
  await rig.run({}, copy);
  await rig.send(ticket(2));
  await rig.drained(copy.groups.decider);
  context.expect(await rig.records('decisions')).toMatchObject([{ itemId: 'T1' }, { itemId: 'O2' }]);
});

test.concurrent('what an exited decider spent today counts after a wipe', async (context) => {
  const { rig, wipeRedis } = await startDesk(context, { overrides: { dailySpendCap: 1e-6 } });
  const first = await rig.run();
  await rig.send(ticket(1));
  await rig.drained();
  await first.stop();
  await wipeRedis();
  const second = await rig.run();
  await rig.send(ticket(2));
  await until(() => context.expect(second.troubles().spend ?? rig.asked[1]).toBeDefined());
  context.expect(rig.asked).toHaveLength(1);
});
