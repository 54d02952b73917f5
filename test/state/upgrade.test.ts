import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { definePipeline, ToolError, Unavailable } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { deferred } from '../support/deferred.ts';
import { loadRelease } from '../support/release.ts';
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

let release;
let remove;
beforeAll(async () => void ({ release, remove } = await loadRelease()));
afterAll(() => remove());

const sorted = (texts) => texts.toSorted((a, b) => a.localeCompare(b));

/** A pipeline that either version can run, with a target that keeps its own record of effects. */
async function start({ onTestFinished }, changes, script) {
  const define = (name) => definePipeline({ ...support(name), ...changes });
  const rig = await startRig({ define, script, env: { INTENTGATE_LEASE_MS: '2000' }, onFinished: onTestFinished });
  const [old, options] = [release.definePipeline({ ...support(rig.name), ...changes }), { env: rig.env, log: rig.log }];
  const redis = new Redis(rig.env.REDIS_URL);
  onTestFinished(() => redis.disconnect());
  const effects = [];
  const write = ({ input }) => ({ refund_id: `R${effects.push(input.order_id)}` });
  const started = (running) => (onTestFinished(() => running.stop()), running);
  return Object.assign(rig, {
    effects,
    write,
    runOld: () => release.run(old, options).then(started),
    executeOld: (handlers) => release.execute(release.defineExecutor(old, handlers), options).then(started),
    redisKeys: () => redis.keys(`intentgate:{${rig.name}}:*`),
    wipe: async () => redis.del(await rig.redisKeys()),
    executed: () => rig.drained(rig.pipeline.groups.executor, 'intents'),
    askedAbout: () => sorted(rig.asked.map(({ item }) => item.ticket_id)),
  });
}

describe.concurrent.for([
  ['with', false],
  ['without', true],
])('what the release left is taken over, %s its Redis', ([, wipes]) => {
  test('finished items, queued intents, holds and a write in doubt', async (context) => {
    const { expect } = context;
    const answers = {
      Tapproval: reply.decision(refund(20_000)),
      Treview: reply.decision({ action: 'review', cents: 0, reason: 'unsure' }),
      Trefused: reply.refusal(),
    };
    const rig = await start(context, {}, ({ item }) => answers[item?.ticket_id] ?? reply.decision(refund()));
    const run = (call) => {
      if (call.input.order_id === 'Ofailed') throw new ToolError('Not now.');
      if (call.input.order_id === 'Owaiting') throw new Unavailable();
      const result = rig.write(call);
      return call.input.order_id === 'Odoubt' ? JSON.parse('') : result;
    };
    const [decider, executor] = await Promise.all([rig.runOld(), rig.executeOld({ refund_order: { run } })]);
    const first = ['done', 'approval', 'review', 'refused', 'failed', 'doubt'].map((id) => ticket(id));
    await rig.send(...first, 'not JSON', ticket('waiting'));
    const dead = await rig.waitFor('deadLetters', 4);
    const approvals = await rig.waitFor('approvals', 2);
    await until(() => expect(executor.troubles()).toHaveProperty(['tool refund_order']));
    await executor.stop();
    await rig.send(ticket('queued'));
    await rig.drained();
    await decider.stop();
    if (wipes) await rig.wipe();
    const askedBefore = rig.askedAbout();

    await Promise.all([rig.run(), rig.execute({ refund_order: { run: rig.write } })]);
    await rig.send(...first, ticket('again', { order_id: 'Odone' }));
    const held = (code) => [...dead, ...approvals].find((hold) => hold.code === code);
    delete answers.Trefused;
    await rig.verdict(held('needs_approval'), 'approve');
    await rig.verdict(held('needs_review'), 'approve', { supplied: refund() });
    await rig.verdict(held('refused'), 'replay');
    await rig.verdict(held('tool_failed'), 'replay');
    await rig.verdict(held('unknown'), 'replay', { resolution: 'done' });
    await rig.verdict(held('item_unreadable'), 'replay', { supplied: ticket('corrected') });
    // Only the release's Redis knows that the target was down, and so that this start had no effect.
    if (wipes) {
      const [doubt] = await rig.waitFor('deadLetters', 1, ({ id }) => dead.every((hold) => hold.id !== id));
      await rig.verdict(doubt, 'replay', { resolution: 'not_done' });
    }

    const orders = ['approval', 'corrected', 'done', 'doubt', 'failed', 'queued', 'refused', 'review', 'waiting'];
    await rig.waitFor('results', orders.length + 1, ({ status }) => status === 'ok');
    await rig.drained();
    await rig.executed();
    expect(sorted(rig.effects)).toEqual(orders.map((id) => `O${id}`));
    expect(rig.askedAbout()).toEqual(sorted([...askedBefore, 'Tagain', 'Tcorrected', 'Trefused']));
    expect(await rig.records('deadLetters')).toHaveLength(wipes ? 5 : 4);
    await until(async () =>
      expect((await rig.redisKeys()).filter((key) => /}:(item|intent|effect|lane):/.test(key))).toEqual([]),
    );
  });

  test('a conversation under way', async (context) => {
    const { expect } = context;
    const lookUp = { tool: 'look_up_order', input: { order_id: 'O1' } };
    const turns = [reply.calls(lookUp), reply.calls(refundCall('O1')), reply.text('Refunded.')];
    const allow = ({ history }) => history[0]?.result.total_cents === 500;
    const changes = { ...converseMode, tools: () => [lookUpTool, { ...refundTool, allow }] };
    const rig = await start(context, changes, ({ item, turn }) => item && turns[turn]);
    const reads = { look_up_order: { run: () => ({ total_cents: 500 }) } };
    const stopped = deferred();
    const paused = { ...reads, refund_order: { run: async (call) => (await stopped.promise, rig.write(call)) } };
    const [decider, executor] = await Promise.all([rig.runOld(), rig.executeOld(paused)]);
    await rig.send(ticket(1));
    await rig.waitFor('results', 1, ({ status }) => status === 'started');
    await decider.stop();
    stopped.resolve();
    await executor.stop();
    if (wipes) await rig.wipe();

    await Promise.all([rig.run(), rig.execute({ ...reads, refund_order: { run: rig.write } })]);
    expect(await rig.waitFor('decisions')).toMatchObject([{ text: 'Refunded.', attempts: 3 }]);
    expect(rig.asked).toHaveLength(3);
    expect(rig.asked[2].toolResults).toMatchObject([{ content: '{"refund_id":"R1"}' }]);
    expect(rig.effects).toEqual(['O1']);
  });
});

test('the two versions never work at the same time, and a rollback repeats nothing', async (context) => {
  const { expect } = context;
  const rig = await start(context, {}, () => reply.decision(refund()));
  const handlers = { refund_order: { run: rig.write } };
  const work = async (...ids) => {
    await rig.send(...ids.map((id) => ticket(id)));
    await rig.drained();
    await rig.executed();
  };
  const old = await Promise.all([rig.runOld(), rig.executeOld(handlers)]);
  const starting = Promise.all([rig.run(), rig.execute(handlers)]);
  await until(() => expect(rig.logLines.join()).toContain('intentgate 0.1 is still using this Redis'));
  await work(1);
  expect(rig.outcomes).toEqual([]);

  await Promise.all(old.map((worker) => worker.stop()));
  const current = await starting;
  const late = Promise.all([rig.runOld(), rig.executeOld(handlers)]);
  await until(() => expect(rig.logLines.join()).toContain('Redis is failing (WRONGTYPE)'));
  await work(1, 2);
  expect(
    rig.outcomes
      .filter(({ stage }) => stage === 'decider')
      .map(({ outcome }) => outcome)
      .toSorted((a, b) => a.localeCompare(b)),
  ).toEqual(['accepted', 'duplicate']);

  await Promise.all(current.map((worker) => worker.stop()));
  await rig.wipe();
  await late;
  await rig.send(ticket('again', { order_id: 'O2' }));
  await work(1, 2, 3);
  expect(sorted(rig.effects)).toEqual(['O1', 'O2', 'O3']);
  expect(rig.askedAbout()).toEqual(['T1', 'T2', 'T3', 'Tagain']);
});
