import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { toOriginal } from '../../producers/holds.ts';
import { signNotice } from '../../producers/verdicts.ts';
import { deferred } from '../support/deferred.ts';
import { until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const CENTURY_MS = 100 * 365 * 86_400_000;

/** Nothing in a sample may expire, however old the sample gets. */
export const storedPipeline = () =>
  definePipeline({
    ...support('stored'),
    intentTtlMs: CENTURY_MS,
    approvalTtlMs: CENTURY_MS,
    dedupeWindowMs: CENTURY_MS,
  });

export const tickets = (...names) =>
  names.map((name) => ({ key: name === 'journaled' ? 'slow' : name, value: ticket(name) }));

/** Leaves one of each kind of record and Redis entry, and gives them as JSON. */
export async function captureSample(rig) {
  const slow = deferred();
  const answers = { Tapproval: reply.decision(refund(20_000)), Trefused: reply.refusal(), Tdiscarded: reply.refusal() };
  rig.simulator.script(async ({ item }) => {
    if (item?.ticket_id === 'Tslow') await slow.promise;
    return answers[item?.ticket_id] ?? reply.decision(refund(700));
  });
  const run = ({ input }) => (input.order_id === 'Odoubt' ? JSON.parse('') : { refund_id: 'R1' });
  const workers = await Promise.all([rig.run(), rig.execute({ refund_order: { run } })]);
  await rig.sendRecords([
    ...tickets('done', 'doubt', 'approval', 'refused', 'discarded', 'slow', 'journaled'),
    { value: 'not JSON' },
  ]);
  const holds = await rig.waitFor('deadLetters', 4);
  await Promise.all([rig.waitFor('approvals'), rig.waitFor('results', 4)]);
  await rig.verdict(
    holds.find(({ origin, stage }) => stage === 'decider' && origin.offset === '4'),
    'discard',
  );
  const oncall = await rig.oncall();
  const notices = ['pause', 'resume'].map((action, index) => ({
    action,
    time: new Date(Date.now() + index).toISOString(),
  }));
  await oncall.publisher.send(
    notices.map((notice) => signNotice(oncall, { ...notice, stage: 'executor', actor: 'on-call', reason: 'a sample' })),
  );
  await rig.drained(`${rig.pipeline.groups.decider}.verdicts`, 'verdicts');
  await until(async () => expect(await rig.redisDump()).toContain('0:answer0'));

  const sample = {
    about: 'Made by this test, with test keys.',
    keys: rig.env.INTENTGATE_KEYS,
    topics: {},
    redis: await dumpRedis(rig),
  };
  for (const use of Object.keys(rig.pipeline.topics)) sample.topics[use] = (await rig.messages(use)).map(toOriginal);
  slow.resolve();
  await Promise.all(workers.map((worker) => worker.stop()));
  return sample;
}

const LASTING = /}:(item|intent|calls|d|digests|checkpoints|ahead|ready|pauses|hold|open|causes?|expiring)\b/;

async function dumpRedis(rig) {
  const redis = new Redis(rig.env.REDIS_URL);
  const dump = {};
  for (const key of (await redis.keys('*')).filter((each) => LASTING.test(each)).toSorted()) {
    dump[key] =
      (await redis.type(key)) === 'hash' ? await redis.hgetall(key) : await redis.zrange(key, 0, -1, 'WITHSCORES');
  }
  redis.disconnect();
  return dump;
}

export async function restoreRedis(url, dump) {
  const redis = new Redis(url);
  for (const [key, value] of Object.entries(dump)) {
    await (Array.isArray(value) ? redis.zadd(key, ...value.toReversed()) : redis.hset(key, value));
  }
  redis.disconnect();
}
