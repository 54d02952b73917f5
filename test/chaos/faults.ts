import { setTimeout as sleep } from 'node:timers/promises';
import { reply } from '../../testing/simulator/index.ts';
import type { TcpProxy } from '../support/proxy.ts';
import type { Harm } from './checker/evidence.ts';
import { readiness, until, type Fleet, type Role, type Worker } from './fleet.ts';
import type { ApiFault, Model } from './model.ts';
import type { Random } from './random.ts';
import type { Brokers, RedisPair } from './servers.ts';
import type { Database, Target } from './target.ts';

export interface World {
  fleet: Fleet;
  model: Model;
  brokers: Brokers;
  redis: RedisPair;
  target: Target;
  database: Database;
  /** What was done, to whom and when, by which the checker tells a cost of a fault from a defect. */
  harms: Harm[];
  /** The port of the broker that leads a partition of the intents. */
  leaderPort(): Promise<number | undefined>;
}

export interface Fault {
  /** Faults of the same thing wait for each other. All others overlap. */
  of?: string;
  /** Resolves once it has healed. */
  inject(world: World, random: Random): Promise<unknown>;
}

const ROLES: Role[] = ['decider', 'executor'];
const PRODUCE = 0;
const OFFSET_COMMIT = 8;
const MOST_SILENCE_MS = 30_000;

/** Some faults end within a lease, some outlast it, and some outlast a Kafka session. */
const aWhile = (random: Random) => sleep(random.pick([700, 2000, 4500, 8000]));

async function harming({ harms }: World, what: Harm['what'], worker: Worker | undefined, act: () => Promise<unknown>) {
  const from = Date.now();
  await act();
  harms.push({ what, worker: worker?.name, from, to: Date.now() });
}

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

const freeze = (role: Role): Fault => ({
  of: `frozen ${role}`,
  async inject(world, random) {
    const worker = await victim(world, random, role);
    await harming(world, 'freeze', worker, async () => {
      worker.child.kill('SIGSTOP');
      await aWhile(random);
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

async function deploy(fleet: Fleet, version: Fleet['deploy']): Promise<void> {
  fleet.deploy = version;
  await Promise.all(
    fleet.seats('decider').map(async (seat) => {
      if (seat.worker && seat.worker.deploy !== version) await fleet.end(seat.worker, 'SIGTERM');
      await fleet.filled(seat);
    }),
  );
}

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

async function setting<T extends object>(faults: T, fault: Partial<T>, lasting: () => Promise<unknown>) {
  Object.assign(faults, fault);
  await lasting();
  for (const name of Object.keys(fault)) Reflect.deleteProperty(faults, name);
}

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
      await deploy(fleet, 'bad');
      // It is rolled back when a decider says that it has slowed to a trickle.
      const said = () => Promise.all(fleet.running('decider').map(readiness));
      await until(async () => (await said()).some(({ text }) => text.includes('trickle')), 15_000);
      await deploy(fleet, 'good');
    },
  },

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
  'Redis flush': {
    of: 'Redis',
    inject: (world) => harming(world, 'redis lost', undefined, () => world.redis.primary.client.flushall()),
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

export const ALL_FAULTS: Record<string, Fault> = { ...FAULTS, ...OUTAGES };
export type FaultName = keyof typeof FAULTS | keyof typeof OUTAGES;
