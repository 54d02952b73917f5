import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { startRedis } from '../../testing/stack/index.ts';
import { openHold, toMessage } from '../../producers/holds.ts';
import { verifyRecord } from '../../producers/records.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';
import { captureSample, restoreRedis, storedPipeline, tickets } from './capture.ts';

// A released sample is never changed. A new format gets a new one: CAPTURE_SAMPLE=v2.json npm test -- stored
const FOLDER = 'test/stored/samples';

async function storedRig({ onTestFinished }, env = {}) {
  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  return startRig({
    define: storedPipeline,
    script: () => reply.decision(refund(1)),
    env: { REDIS_URL: redis.url, ...env },
  });
}

test.for(process.env.CAPTURE_SAMPLE ? [process.env.CAPTURE_SAMPLE] : [])('%s is captured', async (file, context) => {
  const sample = await captureSample(await storedRig(context));
  expect(Object.values(sample.topics).every((records) => records.length > 0)).toBe(true);
  writeFileSync(`${FOLDER}/${file}`, `${JSON.stringify(sample, null, 2)}\n`, { flag: 'wx' });
});

const cases = readdirSync(FOLDER).flatMap((file) =>
  ['Redis and the topics', 'the topics'].map((source) => [file, source]),
);

test.for(cases)('what %s stored still opens, from %s', async ([file, source], context) => {
  const sample = JSON.parse(readFileSync(`${FOLDER}/${file}`, 'utf8'));
  const rig = await storedRig(context, { INTENTGATE_KEYS: sample.keys });
  // An answer that was never published is only in Redis.
  const journaled = source !== 'the topics';
  if (journaled) await restoreRedis(rig.env.REDIS_URL, sample.redis);
  const messages = Object.entries(sample.topics).flatMap(([use, originals]) =>
    originals.map((each) => toMessage({ topic: rig.topics[use] }, each)),
  );
  for (const { topic, key, value, headers } of messages) {
    await rig.sendRecords([{ key, value, headers: Object.fromEntries(headers) }], topic);
  }

  const oncall = await rig.oncall();
  const records = messages.map((message) => verifyRecord(oncall, message));
  expect(new Set(records.map((each) => each?.kind))).toEqual(
    new Set(['intent', 'result', 'decision', 'hold', 'verdict', 'notice']),
  );
  const holds = records.filter(({ kind }) => kind === 'hold').map(({ record }) => record);
  const originalOf = (hold) => toMessage(hold.origin, openHold(oncall.keys, hold).original).value.toString();
  const holdOf = (text) => holds.find((hold) => originalOf(hold).includes(text));
  expect(holdOf('not JSON').code).toBe('item_unreadable');
  expect((await oncall.holds.get(holdOf('Tdiscarded').id)).verdict.action).toBe('discard');

  const refunds = [];
  const run = ({ input }) => (refunds.push(`${input.order_id} ${input.cents}`), { refund_id: 'R2' });
  await Promise.all([rig.run(), rig.execute({ refund_order: { run } })]);
  await rig.sendRecords([
    ...tickets('done', 'approval', 'discarded', 'journaled'),
    { value: ticket('again', { order_id: 'Odone' }) },
  ]);
  await rig.verdict(holdOf('Tapproval'), 'approve');
  await rig.verdict(holdOf('Trefused'), 'replay');
  await rig.verdict(holdOf('Odoubt'), 'replay', { resolution: 'not_done' });

  const expected = ['Oapproval 20000', 'Odoubt 700', `Ojournaled ${journaled ? 700 : 1}`, 'Orefused 1'];
  await until(() => expect(refunds.toSorted((a, b) => a.localeCompare(b))).toEqual(expected));
  await rig.waitFor('deadLetters', 1, ({ code }) => code === 'key_conflict');
  await rig.drained();
  expect(rig.asked.map(({ item }) => item.ticket_id).toSorted((a, b) => a.localeCompare(b))).toEqual([
    'Tagain',
    ...(journaled ? [] : ['Tjournaled']),
    'Trefused',
  ]);
});
