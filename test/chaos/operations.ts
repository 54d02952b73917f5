import { setTimeout as sleep } from 'node:timers/promises';
import { Kafka as KafkaJs, logLevel } from 'kafkajs';
import type { Stall } from './checker/evidence.ts';
import { harming, setting, type Fault, type World } from './world.ts';
import { until, type Role } from './fleet.ts';
import { MARKER } from './workload.ts';

/** How long other work may take beside something that is stuck, on a busy machine. */
const MOST_BESIDE_MS = 45_000;
/** More than the executors together keep in memory for a tool that is down. */
const STUCK_ITEMS = 200;

const operation = (inject: Fault['inject']): Fault => ({ of: 'everything', inject });
const ownKey = (index: number) => `${MARKER}-own-key-${index}`;

function allMade({ target }: World, refs: string[]): Promise<boolean> {
  const isMade = () => {
    const made = new Set(target.effects.map(({ input }) => input.ref));
    return refs.every((ref) => made.has(ref));
  };
  return until(isMade, MOST_BESIDE_MS);
}

/** Sends items that get stuck, and then others. It lasts until the others' writes are made, or it is clear that they wait. */
const stall = (what: Stall['what'], during: (world: World, lasting: () => Promise<void>) => Promise<unknown>) =>
  operation((world) =>
    during(world, async () => {
      const stuck = await world.send(STUCK_ITEMS, {
        label: `stuck-${what}`,
        source: what === 'source' ? 'extra' : 'items',
        tool: what === 'tool' ? 'grant' : 'pay',
        keyOf: (index) => `${MARKER}-stuck-${what}-${what === 'key' ? 0 : index}`,
      });
      await sleep(3000);
      const others = await world.send(40, { label: 'beside', keyOf: (index) => `${ownKey(index)}-${what}` });
      await allMade(world, others);
      world.stalls.push({ what, stuck, others, to: Date.now() });
    }),
  );

/** Gives every item another id from now on, so that only their offsets say which are finished. */
function withNewIds(world: World, deploy: (settings: Record<string, string>) => Promise<unknown>) {
  return harming(world, 'new ids', undefined, () => deploy({ CHAOS_ID_SUFFIX: `@${world.harms.length}` }));
}

/** Stops a role, since Kafka resets only an empty group, and moves it to the start of the topic. */
async function resetOffsets(world: World, role: Role, groupId: string, topic: string, settings = {}): Promise<void> {
  const { fleet, brokers, kafka } = world;
  const seats = fleet.seats(role);
  await Promise.all(seats.map((seat) => fleet.remove(seat)));
  const admin = new KafkaJs({ brokers: brokers.env.KAFKA_BROKERS.split(','), logLevel: logLevel.NOTHING }).admin();
  const partitions = [...(await kafka.endOffsets(topic)).keys()].map((partition) => ({ partition, offset: '0' }));
  await admin.connect();
  await admin.setOffsets({ groupId, topic, partitions }).finally(() => admin.disconnect());
  await fleet.roll(role, settings);
  await Promise.all(seats.map(() => fleet.add(role)));
}

/** What people do to a running pipeline, and dependencies that fail for only some of its work. */
export const OPERATIONS = {
  'deploy that changes id': operation((world) =>
    // Items finish behind the stuck ones, where the committed offset does not cover them.
    setting(world.database.faults, { stuck: 'stuck-deploy' }, async () => {
      await world.send(16, { label: 'stuck-deploy', keyOf: (index) => `${MARKER}-stuck-deploy-${index}` });
      await allMade(world, await world.send(40, { label: 'behind', keyOf: ownKey }));
      await withNewIds(world, (settings) => world.fleet.roll('decider', settings));
    }),
  ),
  'new executor group': operation(({ fleet, pipeline }, random) =>
    fleet.roll('executor', { CHAOS_GROUP: `${pipeline.groups.executor}.${random.between(1, 1e6)}` }),
  ),
  'offset reset of the deciders': operation((world) =>
    withNewIds(world, (settings) =>
      resetOffsets(world, 'decider', world.pipeline.groups.decider, world.sources.items, settings),
    ),
  ),
  'offset reset of the executors': operation((world) =>
    resetOffsets(world, 'executor', world.executorGroup(), world.pipeline.topics.intents),
  ),
  're-created source': operation(async (world) => {
    const { kafka, pipeline, sources } = world;
    await world.send(100, { label: 'old-topic', source: 'extra', keyOf: (index) => `${MARKER}-extra-${index % 20}` });
    // Records that are unfinished when their topic is deleted are gone, as they would be for any consumer.
    await until(async () => (await kafka.lag(pipeline.groups.decider, [sources.extra])) === 0, 2 * MOST_BESIDE_MS);
    await world.keepRecordsOf(sources.extra);
    await kafka.deleteTopics([sources.extra]);
    await kafka.createTopics([{ name: sources.extra, partitions: 4, config: { 'retention.ms': '86400000' } }]);
    await world.send(150, { label: 'new-topic', source: 'extra', keyOf: (index) => `${MARKER}-extra-${index % 20}` });
  }),
  'stuck tool': stall('tool', ({ target }, lasting) => setting(target.faults, { downFor: 'grant' }, lasting)),
  'stuck key': stall('key', ({ database }, lasting) => setting(database.faults, { stuck: 'stuck-key' }, lasting)),
  'stuck source': stall('source', ({ database }, lasting) => setting(database.faults, { stuck: 'login' }, lasting)),
};
