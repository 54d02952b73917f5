import { setTimeout as sleep } from 'node:timers/promises';
import { formatKeys, parseKeys, withNextKeys, withNextKeysActive } from '../../src/adapters/keys/format.ts';
import { reply } from '../../testing/simulator/index.ts';
import type { TcpProxy } from '../support/proxy.ts';
import { readiness, until, type Role, type Worker } from './fleet.ts';
import type { ApiFault } from './model.ts';
import { OPERATIONS } from './operations.ts';
import type { Random } from './random.ts';
import type { Brokers } from './servers.ts';
import { harming, setting, type Fault, type World } from './world.ts';

const ROLES: Role[] = ['decider', 'executor'];
const PRODUCE = 0;
const OFFSET_COMMIT = 8;
const MOST_SILENCE_MS = 30_000;

/** Some faults end within a lease, some outlast it, and some outlast a Kafka session. */
const aWhile = (random: Random) => sleep(random.pick([700, 2000, 4500, 8000]));

async function victim({ fleet }: World, random: Random, role: Role): Promise<Worker> {
  if (!(await until(() => fleet.running(role).length > 0, 90_000))) throw new Error(`No ${role} is running.`);
  return random.pick(fleet.running(role));
}

const kill = (role: Role): Fault => ({
  async inject(world, random) {
    const worker = await victim(world, random, role);
    await harming(world, 'kill', worker, () => world.fleet.end(worker, 'SIGKILL'));
  },
});

const flush = (world: World) => harming(world, 'redis lost', undefined, () => world.redis.primary.client.flushall());

const freeze = (role: Role, meanwhile = (_: World, random: Random): Promise<unknown> => aWhile(random)): Fault => ({
  of: `frozen ${role}`,
  async inject(world, random) {
    const worker = await victim(world, random, role);
    await harming(world, 'freeze', worker, async () => {
      worker.child.kill('SIGSTOP');
      await meanwhile(world, random);
      worker.child.kill('SIGCONT');
    });
  },
});

const roll = (role: Role): Fault => ({
  of: role,
  async inject({ fleet }) {
    for (const seat of fleet.seats(role)) {
      if (seat.worker) await fleet.end(seat.worker, 'SIGTERM');
      await fleet.filled(seat);
    }
  },
});

const scale = (role: Role): Fault => ({
  of: `number of ${role}s`,
  async inject({ fleet }, random) {
    await fleet.add(role);
    await aWhile(random);
    await fleet.remove(random.pick(fleet.seats(role)));
  },
});

async function through(proxies: TcpProxy[], fail: (proxy: TcpProxy) => unknown, lasting: () => Promise<unknown>) {
  for (const proxy of proxies) void fail(proxy);
  await lasting();
  await Promise.all(proxies.map((proxy) => proxy.heal()));
}

const kafkaLink = (fail: (proxy: TcpProxy) => unknown): Fault => ({
  of: 'Kafka links',
  inject(world, random) {
    const proxies = random.shuffled(world.brokers.proxies).slice(0, random.between(1, 3));
    return harming(world, 'kafka', undefined, () => through(proxies, fail, () => aWhile(random)));
  },
});

const redisLink = (fail: (proxy: TcpProxy) => unknown): Fault => ({
  of: 'Redis links',
  async inject(world, random) {
    const worker = await victim(world, random, random.pick(ROLES));
    await harming(world, 'redis away', worker, () => through([worker.redis], fail, () => aWhile(random)));
  },
});

async function answering({ model }: World, fault: ApiFault, lasting: () => Promise<unknown>) {
  model.faults.add(fault);
  await lasting();
  model.faults.delete(fault);
}

/** For all requests, or for half. */
const api = (fault: ApiFault): Fault => ({
  inject(world, random) {
    const share = random.pick([0.5, 1]);
    const some: ApiFault = (each) => (each.next() < share ? fault(each) : undefined);
    return answering(world, some, () => aWhile(random));
  },
});

export const FAULTS = {
  'kill -9 of a decider': kill('decider'),
  'kill -9 of an executor': kill('executor'),
  'SIGSTOP of a decider': freeze('decider'),
  'SIGSTOP of an executor': freeze('executor'),
  'rolling restart of deciders': roll('decider'),
  'rolling restart of executors': roll('executor'),
  'scaling of deciders': scale('decider'),
  'scaling of executors': scale('executor'),
  'bad deploy': {
    of: 'decider',
    async inject({ fleet }) {
      await fleet.replace({ CHAOS_DEPLOY: 'bad' }, 'decider');
      // It is rolled back when a decider says that it has slowed to a trickle.
      const said = () => Promise.all(fleet.running('decider').map(readiness));
      await until(async () => (await said()).some(({ text }) => text.includes('trickle')), 15_000);
      await fleet.replace({ CHAOS_DEPLOY: 'good' }, 'decider');
    },
  },
  'key rotation': {
    of: 'decider',
    async inject({ fleet, onCall }) {
      const added = withNextKeys(parseKeys(fleet.settings.INTENTGATE_KEYS));
      for (const keys of [added, withNextKeysActive(added)]) {
        await Promise.all(ROLES.map((role) => fleet.roll(role, { INTENTGATE_KEYS: formatKeys(keys) })));
        onCall.use(keys);
      }
    },
  },
  undo: { of: 'undo', inject: (world, random) => world.onCall.undoSome(world.executorGroup(), random) },

  'broker restart': {
    of: 'brokers',
    inject(world, random) {
      const node = random.pick(world.brokers.nodes);
      return harming(world, 'kafka', undefined, () => node.kill('SIGTERM').then(node.restart));
    },
  },
  'kill -9 of a leader': {
    of: 'brokers',
    async inject(world) {
      let node: Brokers['nodes'][number] | undefined;
      const findLeader = async () => {
        const port = await world.leaderPort();
        return (node = world.brokers.nodes.find(({ address }) => address.endsWith(`:${port}`)));
      };
      if (!(await until(findLeader, 90_000))) throw new Error('The intents topic has no leader.');
      // Longer than the broker's session, so that another is elected.
      await harming(world, 'kafka', undefined, async () =>
        node
          ?.kill()
          .then(() => sleep(3500))
          .then(node.restart),
      );
    },
  },
  'lost Kafka acknowledgements': kafkaLink((proxy) =>
    proxy.swallowReplies((request) => request.length > 6 && [PRODUCE, OFFSET_COMMIT].includes(request.readInt16BE(4))),
  ),
  'stalled Kafka connections': kafkaLink((proxy) => proxy.stall()),

  'lost Redis replies': redisLink((proxy) => proxy.swallowReplies()),
  'stalled Redis connection': redisLink((proxy) => proxy.stall()),
  'Redis restart': {
    of: 'Redis',
    inject(world, random) {
      const { primary } = world.redis;
      const downMs = random.between(100, 3000);
      return harming(world, 'redis away', undefined, () =>
        primary
          .kill()
          .then(() => sleep(downMs))
          .then(primary.restart),
      );
    },
  },
  'Redis failover': {
    of: 'Redis',
    async inject({ redis, harms }, random) {
      harms.push({ what: 'redis lost', ...(await redis.failOver(random.between(200, 1500))) });
    },
  },
  'Redis flush': { of: 'Redis', inject: flush },
  // The freeze outlasts a Kafka session, so another decider answers the same items with no journal to stop it.
  'Redis flush under a frozen decider': {
    ...freeze('decider', (world) => flush(world).then(() => sleep(10_000))),
    of: 'Redis',
  },

  'API storm': api((random) =>
    random.pick([reply.error(429, { retryAfter: 1 }), reply.error(529), reply.error(500), reply.error(503)]),
  ),
  'API hang': api(() => reply.hang()),
  'API cut body': api(() => reply.cutBody()),
  'API HTML 200': api(() => reply.html()),

  'hook database down': {
    of: 'database',
    inject: ({ database }, random) =>
      setting(database.faults, { down: random.pick(['errors', 'resets'] as const) }, () =>
        sleep(random.between(3000, 8000)),
      ),
  },
  'target down': {
    of: 'target',
    inject: (world, random) =>
      harming(world, 'target', undefined, () => setting(world.target.faults, { down: true }, () => aWhile(random))),
  },
  'lost target replies': {
    of: 'target',
    inject: (world) =>
      harming(world, 'target', undefined, () =>
        setting(world.target.faults, { losingReplies: true }, () => sleep(2000)),
      ),
  },
} satisfies Record<string, Fault>;

/** Lasts until every worker that it stops has failed its readiness check, naming the cause. */
const outage = (
  role: Role | undefined,
  cause: RegExp,
  during: (world: World, lasting: () => Promise<unknown>) => Promise<unknown>,
): Fault => ({
  of: 'everything',
  async inject(world) {
    const { fleet } = world;
    const expectAll = (
      workers: Worker[],
      passes: (said: { status: number; text: string }) => boolean,
      otherwise: string,
    ) =>
      Promise.all(
        workers.map(async (worker) => {
          if (await until(async () => passes(await readiness(worker)), MOST_SILENCE_MS)) return;
          fleet.complaints.push(`${worker.name} ${otherwise}: ${(await readiness(worker)).text}`);
        }),
      );
    const saysWhy = ({ status, text }: { status: number; text: string }) => status === 503 && cause.test(text);
    await during(world, () => expectAll(fleet.running(role), saysWhy, `idled without naming ${cause}`));
    await expectAll(fleet.running(), ({ status }) => status === 200, 'did not recover');
  },
});

export const OUTAGES = {
  'long Kafka outage': outage(undefined, /Kafka/, (world, lasting) =>
    harming(world, 'kafka', undefined, () => through(world.brokers.proxies, (proxy) => proxy.stall(), lasting)),
  ),
  'long Redis outage': outage(undefined, /Redis/, (world, lasting) =>
    harming(world, 'redis away', undefined, () => through([...world.redis.proxies], (proxy) => proxy.stall(), lasting)),
  ),
  'long API outage': outage('decider', /model API/, (world, lasting) => answering(world, () => reply.hang(), lasting)),
  'long database outage': outage('decider', /hook/, ({ database }, lasting) =>
    setting(database.faults, { down: 'errors' }, lasting),
  ),
  'long target outage': outage('executor', /handler/, (world, lasting) =>
    harming(world, 'target', undefined, () => setting(world.target.faults, { down: true }, lasting)),
  ),
};

export const ALL_FAULTS: Record<string, Fault> = { ...FAULTS, ...OUTAGES, ...OPERATIONS };
export type FaultName = keyof typeof FAULTS | keyof typeof OUTAGES | keyof typeof OPERATIONS;
