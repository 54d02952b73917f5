import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { signNotice } from '../../producers/verdicts.ts';
import { batched } from './batched-pipeline.ts';
import { startRig, until } from './rig.ts';
import { refund, ticket } from './support-pipeline.ts';

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

/** A rig whose batches end only when the test ends them, unless `batches.latency` says otherwise. */
export async function startBatchRig(onFinished, options = {}) {
  const { batch, overrides, script = () => reply.decision(refund()), ...rest } = options;
  const batches = { latency: Infinity, ...options.batches };
  const define = (name) => definePipeline({ ...batched(name, batch), ...overrides });
  const rig = await startRig({ ...rest, define, script, simulator: { batches }, onFinished });
  rig.topics.live = `${rig.name}.live`;
  const idsOf = (isBatched) =>
    rig.asked.filter((request) => Boolean(request.batched) === isBatched).map(({ item }) => item.ticket_id);

  return Object.assign(rig, {
    /** The simulator's options for batches, which may be changed. */
    batchOptions: batches,
    inBatches: () => idsOf(true),
    inRealTime: () => idsOf(false),
    sendTickets: (ids, keys = 7) => rig.sendRecords(ids.map((id) => ({ key: `K${id % keys}`, value: ticket(id) }))),
    /** The pipeline after a deploy. */
    changed: (changes, batchOption = batch) => definePipeline({ ...batched(rig.name, batchOption), ...changes }),
    status: async () => (await readStatus(await rig.oncall())).batches,
    /** Waits until the deciders have recorded that this many requests are in running batches. */
    running: (requests) => until(async () => expect(await rig.status()).toMatchObject({ requests })),
    endAll: () => Promise.all(rig.simulator.batches.map((each) => each.end())),

    async control(action) {
      const oncall = await rig.oncall();
      await oncall.publisher.send([signNotice(oncall, { action, stage: 'decider', actor: 'me', reason: 'a test' })]);
    },

    /** The other tests' keys stay, as this Redis is shared. */
    async wipeRedis() {
      const redis = new Redis(rig.env.REDIS_URL);
      await redis.eval(
        `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end`,
        0,
        `*${rig.name}*`,
      );
      redis.disconnect();
    },
  });
}
