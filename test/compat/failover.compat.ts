import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { openDesk } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { signVerdict } from '../../producers/verdicts.ts';
import { Kafka, kafkaSettings, Publisher } from '../../src/adapters/kafka/index.ts';
import { Health } from '../../src/core/health.ts';
import { parseJsonBytes } from '../../src/core/json.ts';
import { startKafka } from '../../testing/stack/index.ts';
import { Workspace } from '../../testing/stack/workspace.ts';
import { SECRET, startTarget } from '../fixtures/executor/target.ts';
import { FILE, ME, range } from '../support/desk-rig.ts';
import { wipeKeys, withOtherClient } from '../support/mirror.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';
import { startMirrorMaker, VERSION } from './mirror-maker.ts';

const EXECUTOR = fileURLToPath(new URL('../fixtures/executor/support.ts', import.meta.url));
const PARTITIONS = 3;
const WAVE = 100;
const LAST_WAVE = 500;

const workspace = new Workspace();
let first, second, mirror;

beforeAll(async () => {
  [first, second] = await Promise.all([startKafka(), startKafka()]);
  mirror = await startMirrorMaker(workspace, first.brokers.join(), second.brokers.join());
});
afterAll(() => Promise.all([workspace.clear(), first?.stop(), second?.stop()]));

const numberOf = (id) => Number(id.slice(1));
const script = ({ item }) => reply.decision(refund(numberOf(item?.ticket_id ?? 'T1') % 20 === 0 ? 20_000 : 500));
const recordOf = (id) => ({ key: `K${id % 200}`, value: ticket(id) });

/** A mirror copies from the oldest record, so records that were deleted before it began make its offsets differ. */
const shiftOffsets = (rig) =>
  withOtherClient(rig, async ({ producer, admin }) => {
    const partitions = range(PARTITIONS).map((partition) => ({ partition, offset: '7' }));
    for (const topic of Object.values(rig.topics)) {
      const messages = partitions.flatMap(({ partition }) => range(7).map(() => ({ partition, value: '' })));
      await producer.send({ topic, messages });
      await admin.fetchTopicOffsets(topic);
      await admin.deleteTopicRecords({ topic, partitions });
    }
  });

const openHolds = async (desk, queue) => {
  const ids = [];
  let after;
  do {
    const page = await desk.list(ME, queue, { after });
    ids.push(...page.holds.map(({ id }) => id));
    after = page.next;
  } while (after);
  return Promise.all(ids.map(async (id) => (await desk.runtime.holds.get(id)).hold));
};

/** Approves, or replays. A write in doubt is settled as a person would, by looking at the target. */
function rule({ runtime }, target, holds) {
  const verdicts = holds.map((hold) => {
    const wasMade = target.effects.some(({ idempotencyKey }) => idempotencyKey === hold.intent?.idempotencyKey);
    const resolution = hold.code === 'unknown' ? (wasMade ? 'done' : 'not_done') : undefined;
    const action = hold.callsHash ? 'approve' : 'replay';
    const ruling = { action, resolution, callsHash: hold.callsHash, actor: 'on-call', reason: 'a test' };
    return signVerdict(runtime, hold, ruling).message;
  });
  return runtime.publisher.send(verdicts);
}

// Each list of topics stops being copied one wave of items after the list before it.
test.each([
  ['results', false, [['results'], ['verdicts', 'digests'], ['intents'], ['decisions', 'deadLetters'], ['approvals']]],
  ['decisions', true, [['decisions', 'approvals'], ['deadLetters', 'intents'], ['results'], ['digests'], ['verdicts']]],
])(
  `MirrorMaker ${VERSION}, furthest behind on %s (reconcile: %s): after kill -9, each write is made once`,
  async (_, reconciles, fallingBehind) => {
    const target = await startTarget(onTestFinished);
    const handler = {
      TARGET_URL: target.url,
      WEBHOOK_SECRET: SECRET,
      ...(reconciles && { RECONCILE_URL: target.url }),
    };
    const rig = await startRig({
      script,
      partitions: PARTITIONS,
      env: { KAFKA_BROKERS: first.brokers.join(), ...handler },
    });
    const startWorkers = (env = {}) =>
      Promise.all([rig.spawn(['run', FILE], env), rig.spawn(['execute', EXECUTOR], env)]);
    const prefixed = { KAFKA_BROKERS: second.brokers.join(), INTENTGATE_MIRROR_PREFIX: 'primary.' };
    const copies = new Kafka(kafkaSettings(prefixed), rig.log);
    onTestFinished(() => copies.close());
    async function copied(use) {
      const records = [];
      for await (const batch of copies.read(rig.topics[use]))
        records.push(...batch.map(({ value }) => parseJsonBytes(value)));
      return records;
    }
    const caughtUp = (use) =>
      until(async () => expect((await copied(use)).length).toBe((await rig.messages(use)).length));
    await shiftOffsets(rig);
    for (const topic of Object.values(rig.topics)) await mirror.copyTopic(topic);

    // On the first cluster, some writes are refused, and a person deals with half of the holds.
    target.intercept = ({ action, input }) =>
      action !== 'reconcile' && numberOf(input.order_id) % 20 === 7 && !isMended.has(input.order_id)
        ? (isMended.add(input.order_id), { status: 422, body: { message: 'not yet' } })
        : undefined;
    const isMended = new Set();
    const firstWorkers = await startWorkers();
    const firstDesk = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
    let sent = 0;
    const send = (count) => rig.sendRecords(range(count).map(() => recordOf(sent++)));
    async function wave() {
      await send(WAVE);
      await rig.drained();
      await rig.drained(rig.pipeline.groups.executor, 'intents');
      const holds = [...(await openHolds(firstDesk, 'approvals')), ...(await openHolds(firstDesk, 'deadLetters'))];
      const ruledOn = holds.filter((_, index) => index % 2 === 0);
      const made = target.effects.length + ruledOn.length;
      await rule(firstDesk, target, ruledOn);
      await until(() => expect(target.effects).toHaveLength(made));
    }
    await wave();
    await mirror.copyOffsets(rig.name);
    for (const uses of fallingBehind) {
      for (const use of uses) await caughtUp(use).then(() => mirror.pause(rig.topics[use]));
      await wave();
    }
    // The deciders' offsets are now far past the last decision that was copied.
    await until(async () =>
      expect(await copies.lag(rig.pipeline.groups.decider, [rig.topics.items])).toBeLessThan(WAVE * 1.5),
    );

    const stillOpen = [...(await openHolds(firstDesk, 'approvals')), ...(await openHolds(firstDesk, 'deadLetters'))];
    await firstDesk.close();
    await caughtUp('items');
    const madeBefore = target.effects.length;
    // After 20 more writes the target stops answering, so most of this wave is unfinished at the kill.
    const killed = Promise.all(firstWorkers.map(({ finished }) => finished));
    target.afterEffect = () => (target.effects.length > madeBefore + 20 ? killed : undefined);
    await send(LAST_WAVE - WAVE);
    await mirror.pause(rig.topics.items);
    await send(WAVE);
    await until(() => expect(target.effects.length).toBeGreaterThan(madeBefore + 20));
    for (const { child } of firstWorkers) child.kill('SIGKILL');
    await killed;
    target.afterEffect = () => undefined;
    for (const name of [rig.name, ...Object.values(rig.topics)]) await mirror.remove(name);

    const [items, intents, results, decisions] = await Promise.all(
      ['items', 'intents', 'results', 'decisions'].map(copied),
    );
    const idsOf = (records, field) => new Set(records.map((record) => record[field]));
    const [withResult, withIntent] = [idsOf(results, 'itemId'), idsOf(intents, 'itemId')];
    const seen = {
      sent,
      inFlight: LAST_WAVE - (target.effects.length - madeBefore),
      madeWithoutRecord: target.effects.filter(({ itemId }) => !withResult.has(itemId)).length,
      decidedWithoutIntent: decisions.filter(({ itemId }) => !withIntent.has(itemId)).length,
      itemsLeftBehind: sent - items.length,
    };
    expect(seen.inFlight).toBeGreaterThan(200);
    expect(seen.madeWithoutRecord).toBeGreaterThan(200);
    expect(seen.itemsLeftBehind).toBeGreaterThan(0);

    // The failover, as the manual has it. Upstream sends again whatever the mirror may have missed.
    await wipeKeys(rig);
    const upstream = new Publisher(copies, new Health(rig.log));
    const asSent = ({ key, value }) => ({ key: Buffer.from(key), value: Buffer.from(JSON.stringify(value)) });
    const sendAgain = (ids) =>
      upstream.send(ids.map((id) => ({ topic: rig.topics.items, headers: {}, ...asSent(recordOf(id)) })));
    await sendAgain(range(sent).slice(-LAST_WAVE));
    const env = { ...prefixed, INTENTGATE_FAILOVER_AT: new Date().toISOString() };
    await expect(rig.run({ KAFKA_BROKERS: prefixed.KAFKA_BROKERS })).rejects.toThrow('Kafka has no topic');
    const desk = await openDesk(rig.pipeline, { env: { ...rig.env, ...env }, log: rig.log });
    onTestFinished(() => desk.close());
    const copiedHolds = idsOf([...(await copied('approvals')), ...(await copied('deadLetters'))], 'id');
    const expected = stillOpen.map(({ id }) => id).filter((id) => copiedHolds.has(id));
    const open = async () => [...(await openHolds(desk, 'approvals')), ...(await openHolds(desk, 'deadLetters'))];
    expect(expected.length).toBeGreaterThan(0);
    expect((await open()).map(({ id }) => id)).toEqual(expect.arrayContaining(expected));

    await startWorkers(env);
    await sendAgain(range(WAVE).map(() => sent++));
    await upstream.close();
    const codes = new Map();
    const { decider, executor } = rig.pipeline.groups;
    await until(async () => {
      const holds = (await open()).filter(({ id }) => !codes.has(id));
      for (const { id, code } of holds) codes.set(id, code);
      await rule(desk, target, holds);
      const reading = [
        [decider, 'items'],
        [`${decider}.verdicts`, 'verdicts'],
        [executor, 'intents'],
        [`${executor}.verdicts`, 'verdicts'],
      ];
      for (const [group, use] of reading)
        expect(await copies.lag(group, [rig.topics[use]]), `${group} on ${use}`).toBe(0);
      expect(await open()).toEqual([]);
      expect(new Set(target.log).size).toBe(sent);
    }, 240_000);

    expect(target.log).toHaveLength(sent);
    const inDoubt = [...codes.values()].filter((code) => code === 'unknown').length;
    console.log({ ...seen, holdsStillOpen: expected.length, inDoubt, effects: target.effects.length });
    expect(new Set(codes.values())).toEqual(new Set(['needs_approval', 'tool_failed', 'unknown']));
  },
);
