import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { pino } from 'pino';
import { Workspace } from '../../testing/stack/workspace.ts';
import { Publisher, Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { formatKeys, generateKeys } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { Health } from '../../src/core/health.ts';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { support } from '../support/support-pipeline.ts';
import { copyBuild, type Patch } from './build.ts';
import type { Evidence, Raw } from './checker/evidence.ts';
import { check, type Report } from './checker/index.ts';
import { findMarker } from './checker/leaks.ts';
import { ALL_FAULTS, type FaultName } from './faults.ts';
import { Fleet, readiness, until } from './fleet.ts';
import { Model, type Mode } from './model.ts';
import { OnCall } from './on-call.ts';
import { seeded } from './random.ts';
import { startRedisPair, type Brokers } from './servers.ts';
import { startDatabase, startTarget } from './target.ts';
import { extraItems, workload, type Shape } from './workload.ts';
import type { Fault, World } from './world.ts';

export interface Plan extends Shape {
  seed: number;
  mode: Mode;
  items: number;
  /** Default: 2. */
  deciders?: number;
  /** How long the items take to arrive, at the least. */
  seconds: number;
  faults: number;
  /** Every one of these is used once before any is used again. */
  kinds: FaultName[];
  patch?: Patch;
}

export interface Ran extends Report {
  plan: Plan;
  injected: FaultName[];
  /** Effects made before the last fault had healed. */
  effectsInStorm: number;
  seconds: number;
}

const CONCURRENCY = 16;
const LEASE_MS = 3000;
const MOST_LULL_MS = 30_000;
const MOST_IDLE_MS = 45_000;
const MOST_DRAIN_MS = 900_000;
/** Added to the offsets of a re-created source. */
const GENERATION = 1_000_000;

/** One seed: a new pipeline, Redis, model and target, on the given brokers. */
export async function runPlan(plan: Plan, brokers: Brokers, built: string, say: (line: string) => void): Promise<Ran> {
  const startedAt = Date.now();
  const { seed, mode } = plan;
  const workspace = new Workspace();
  const build = copyBuild(join(workspace.dir, 'build'), built, plan.patch);
  // Only its names are used: the workers run deployed/pipeline.js.
  const pipeline = definePipeline(support(`chaos${randomBytes(4).toString('hex')}`));
  const sources = { items: `${pipeline.name}.items`, extra: `${pipeline.name}.extra` };
  const topics = { ...sources, ...pipeline.topics };
  const [redis, target, database] = await Promise.all([startRedisPair(), startTarget(seed), startDatabase()]);
  const [model, keys, log] = [new Model(seed, mode), generateKeys(), pino({ level: 'silent' })];
  const env = {
    ...brokers.env,
    INTENTGATE_KEYS: formatKeys(keys),
    INTENTGATE_LEASE_MS: String(LEASE_MS),
    INTENTGATE_LOG: 'debug',
    CHAOS_NAME: pipeline.name,
    CHAOS_MODE: mode,
    CHAOS_DEPLOY: 'good',
    CHAOS_LIMITED: plan.limited ? 'yes' : '',
    CHAOS_CONCURRENCY: String(CONCURRENCY),
    CHAOS_TARGET: target.url,
    CHAOS_DATABASE: database.url,
  };
  const kafka = new Kafka(kafkaSettings(env), log);
  const publisher = new Publisher(kafka, new Health(log));
  const fleet = new Fleet({ workspace, build, env, model, redis });
  const signer = { pipeline, keys: new Keyring(keys) };
  const onCall = new OnCall({ seed, signer, publisher, kafka, redis, target, attention: plan.limited ? 0.02 : 1 });
  const cluster = kafka.connect();
  const leaderPort = () =>
    cluster
      .layout([topics.intents])
      .then((layout) => layout.leader({ topic: topics.intents, partition: 0 }).port)
      .catch(() => undefined);
  const kept: Raw[] = [];
  let [generation, sendings] = [0, 0];
  const world: World = {
    fleet,
    model,
    brokers,
    redis,
    target,
    database,
    kafka,
    onCall,
    pipeline,
    sources,
    leaderPort,
    harms: [],
    stalls: [],
    executorGroup: () => fleet.settings.CHAOS_GROUP ?? pipeline.groups.executor,
    async send(count, { source = 'items', label, ...extra }) {
      const items = extraItems(sources[source], count, { ...extra, label: `${label}-${sendings++}` });
      await publisher.send(items.map(({ record }) => record));
      return items.map(({ ref }) => ref);
    },
    async keepRecordsOf(topic) {
      const first = GENERATION * generation++;
      kept.push(...(await readAll(kafka, topic)).map((raw) => ({ ...raw, offset: first + raw.offset })));
    },
  };

  try {
    const setup = [join(build, 'dist/app/cli/main.js'), 'setup', join(build, 'pipeline.js'), '--partitions', '4'];
    await promisify(execFile)(process.execPath, setup, { env: { ...process.env, ...env } });
    const roles = [...Array<'decider'>(plan.deciders ?? 2).fill('decider'), 'executor', 'executor'] as const;
    await Promise.all(roles.map((role) => fleet.add(role)));

    const storm = startFaults(plan, world, say);
    const unsent = workload(seed, plan.items, topics.items, plan);
    const sends: Promise<unknown>[] = [];
    for (let tick = 0, due = 0; unsent.length > 0; tick++) {
      // Items slow down for faults that are running late, so that none meets an idle pipeline.
      const ahead = 1 - unsent.length / plan.items > (storm.begun() + 2) / (plan.faults + 2.5);
      due += (plan.items / plan.seconds / 10) * (ahead && plan.faults > 0 ? 0.25 : 1);
      sends.push(publisher.send(unsent.splice(0, Math.floor(due)).flat()));
      due %= 1;
      if (tick % 20 === 0) sends.push(onCall.answerApprovals());
      await sleep(100);
    }
    const [injected] = await Promise.all([storm.over, Promise.all(sends)]);
    const effectsInStorm = target.effects.length;
    say(`the faults are over, after ${effectsInStorm} effects`);

    // No process is restarted from here on: those that lived through the faults must finish the work.
    await Promise.all(fleet.seats().map((seat) => fleet.filled(seat)));
    await drain(world);
    const served = await Promise.all(
      fleet.running().map(({ url }) => fetch(`${url}/metrics`).then((page) => page.text(), String)),
    );
    const openInRedis = [...(await onCall.open('approvals')), ...(await onCall.open('deadLetters'))];
    await Promise.all(fleet.seats().map((seat) => fleet.remove(seat)));

    await world.keepRecordsOf(sources.extra);
    const read = Object.entries(pipeline.topics).map(async ([use, topic]) => [use, await readAll(kafka, topic)]);
    const evidence: Evidence = {
      topics: {
        ...Object.fromEntries(await Promise.all(read)),
        items: [...(await readAll(kafka, sources.items)), ...kept],
      },
      paid: model.paid(),
      effects: target.effects,
      reversals: target.reversals,
      harms: world.harms,
      stalls: world.stalls,
      chargedInRedis: await redis.charged(),
      concurrency: CONCURRENCY,
      openInRedis,
      complaints: fleet.complaints,
      leaks: [
        ...(await redis.searchForLeaks()),
        ...findMarker('the metrics', served.join()),
        ...fleet.everyone.flatMap((worker) => findMarker(`the log of ${worker.name}`, worker.log())),
      ],
    };
    const report = check(evidence);
    if (!plan.patch && Object.values(report.violations).flat().length > 0) {
      const folder = mkdtempSync(join(tmpdir(), `intentgate-chaos-${seed}-`));
      writeFileSync(join(folder, 'evidence.json'), JSON.stringify(evidence));
      for (const worker of fleet.everyone) writeFileSync(join(folder, `${worker.name}.log`), worker.log());
      say(`the evidence and the logs are in ${folder}`);
    }
    return { ...report, plan, injected, effectsInStorm, seconds: Math.round((Date.now() - startedAt) / 1000) };
  } finally {
    await Promise.all(fleet.seats().map((seat) => fleet.remove(seat)));
    for (const server of [target, database]) server.close();
    await Promise.all([model.close(), redis.stop(), publisher.close(), workspace.clear()]);
    await kafka.deleteTopics(Object.values(topics)).catch(() => say('the topics could not be deleted'));
    await kafka.close();
  }
}

/**
 * Faults come in bursts of one to four. A burst waits until its share of the work has reached the target, or else on
 * a slow machine most items would be handled after the last fault.
 */
function startFaults({ seed, items, faults, kinds, limited }: Plan, world: World, say: (line: string) => void) {
  const random = seeded(seed, 'faults');
  const names: FaultName[] = [];
  while (names.length < faults) names.push(...random.shuffled(kinds).slice(0, faults - names.length));
  const queues = new Map<string | number, Promise<unknown>>();
  // A limit lets about half of the items through.
  const effects = limited ? items / 2 : items;
  let begun = 0;

  async function strike(name: FaultName, index: number, afterMs: number): Promise<void> {
    const { of = index, inject } = ALL_FAULTS[name] as Fault;
    await sleep(afterMs);
    const healed = Promise.resolve(queues.get(of)).then(() => {
      say(`fault ${++begun} of ${faults}, after ${world.target.effects.length} effects: ${name}`);
      return inject(world, seeded(seed, 'fault', index));
    });
    queues.set(of, healed);
    await healed;
  }

  async function inBursts(): Promise<FaultName[]> {
    const strikes: Promise<void>[] = [];
    while (strikes.length < faults) {
      await until(() => world.target.effects.length >= (effects * (strikes.length + 1)) / (faults + 1), MOST_LULL_MS);
      for (const name of names.slice(strikes.length, strikes.length + random.between(1, 4))) {
        strikes.push(strike(name, strikes.length, random.between(0, 3000)));
      }
    }
    await Promise.all(strikes);
    return names;
  }
  return { begun: () => begun, over: inBursts() };
}

/** Waits until every group has committed everything and on-call has nothing left to do, or until nothing moves. */
async function drain(world: World): Promise<void> {
  const { kafka, fleet, onCall, sources } = world;
  const { groups, topics } = world.pipeline;
  // Each comes before those that it feeds.
  const readers = [
    [`${groups.decider}.verdicts`, topics.verdicts],
    [groups.decider, sources.items],
    [groups.decider, sources.extra],
    [world.executorGroup(), topics.intents],
    [`${world.executorGroup()}.verdicts`, topics.verdicts],
  ] as const;
  let [last, movedAt, calm] = ['', Date.now(), 0];

  async function isOver(): Promise<boolean> {
    const lags = [];
    for (const [group, topic] of readers) lags.push(await kafka.lag(group, [topic]));
    const ends = await Promise.all([topics.decisions, topics.results].map((topic) => kafka.endOffsets(topic)));
    const state = JSON.stringify([lags, ends.map((each) => [...each])]);
    if (state !== last) [last, movedAt] = [state, Date.now()];
    const isReady = async () =>
      (await Promise.all(fleet.running().map(readiness))).every((said) => said.status === 200);
    const isIdle = lags.every((lag) => lag === 0) && (await isReady());
    calm = isIdle && (await onCall.answerApprovals()) + (await onCall.clearUp()) === 0 ? calm + 1 : 0;
    return calm === 2;
  }

  await until(async () => (await isOver().catch(() => false)) || Date.now() - movedAt > MOST_IDLE_MS, MOST_DRAIN_MS);
  if (calm === 2) return;
  const said = await Promise.all(fleet.running().map(async (each) => `${each.name} ${(await readiness(each)).text}`));
  fleet.complaints.push(`the workers did not recover (lags and ends ${last}): ${said.join('; ')}`);
}

async function readAll(kafka: Kafka, topic: string): Promise<Raw[]> {
  const all: Raw[] = [];
  for await (const batch of kafka.read(topic)) {
    for (const { partition, offset, timestamp: at, key, value, headers } of batch) {
      const texts = { key: key?.toString() ?? null, value: value?.toString() ?? null, headers: headers.join() };
      all.push({ topic, partition, offset: Number(offset), at, ...texts });
    }
  }
  return all;
}
