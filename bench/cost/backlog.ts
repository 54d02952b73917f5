import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { reply, startSimulator } from 'intentgate/testing';
import { connect } from '../../app/connect.ts';
import { remark } from '../../app/terminal/index.ts';
import type { Decision } from '../../schemas/index.ts';
import { sleep } from '../../src/core/waiting.ts';
import { figure, quantile } from '../harness/figures.ts';
import { compiled, end, isRunning } from '../harness/processes.ts';
import { cli, startWorker, type Env, type Table } from '../interfaces/setting.ts';
import { backlogPipeline } from './backlog-pipeline.ts';
import { everyBuild, startTrial, type Build, type Builds, type Scenario } from './builds.ts';

const [SHORT_PREFIX, LONG_PREFIX, KEYS, SMALL] = [700, 5000, 5000, 3000];
const LARGE = Number(process.env.BACKLOG_ITEMS ?? 200_000);
/** Ids of one length make every item cost the same. A live item's id is the time at which it was sent. */
const FIRST_ID = 1_000_000;
/** About 300 tokens in and 150 out. */
const [TEXT, SUMMARY] = ['It broke. '.repeat(116), 'Sad. '.repeat(110)];
const script = () => reply.decision({ summary: SUMMARY });
const BATCH_MS = 2000;
const LIVE_EVERY_MS = 250;

interface Run {
  items: number;
  tokens: number;
  /** The share of a batch's requests that find the cache. */
  hitRate: number;
  partitions: number;
  /** Whether a live source gets items meanwhile, and memory is watched. */
  watched?: boolean;
}

/** Works off a backlog with one `intentgate run`, and gives what the simulator billed for each of its items. */
async function workOff(base: Env, { api }: Build, { items, tokens, hitRate, partitions, watched }: Run) {
  const simulator = await startSimulator({
    script,
    batches: { latency: BATCH_MS, cacheHitRate: hitRate },
    log: false,
  });
  const options = { name: `backlog${Date.now()}`, batch: true, tokens };
  const env = { ...base, ...simulator.env, BACKLOG: JSON.stringify(options) };
  const pipeline = backlogPipeline(api, options);
  const [source, live] = pipeline.definition.sources.map(({ topic }) => topic) as [string, string];
  const topics = await api.setup(pipeline, { env, partitions });
  const runtime = await connect(pipeline, 'reader', { env });
  const { kafka, publisher } = runtime;
  const record = (topic: string, key: number, id: number) => {
    return { topic, key: Buffer.from(`K${key}`), value: Buffer.from(JSON.stringify({ id, text: TEXT })), headers: {} };
  };
  for (let from = 0; from < items; from += 1000) {
    const ids = Array.from({ length: Math.min(1000, items - from) }, (_, index) => from + index);
    await publisher.send(ids.map((id) => record(source, id % KEYS, FIRST_ID + id)));
  }

  const worker = startWorker(cli('run', compiled('bench/cost/backlog-pipeline.ts')), env);
  /** The most memory that the worker had in each quarter of the backlog. */
  const megabytes = [0, 0, 0, 0];
  for (let lag, sent = 0; (lag = await kafka.lag(pipeline.groups.decider, [source])) > 0; await sleep(LIVE_EVERY_MS)) {
    assert(isRunning(worker), 'The worker has ended.');
    if (!watched || simulator.batches.length === 0) continue;
    const quarter = Math.floor((4 * (items - lag)) / items);
    const kilobytes = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${worker.pid}/status`, 'utf8'))?.[1]);
    if (sent % 100 === 0) remark(`${figure(lag)} items are left. The worker has ${figure(kilobytes / 1000)} MB.`);
    megabytes[quarter] = Math.max(megabytes[quarter] ?? 0, (kilobytes * 1024) / 1e6);
    await publisher.send([record(live, sent++, Date.now())]);
  }
  while ((await kafka.lag(pipeline.groups.decider, [live])) > 0) await sleep(LIVE_EVERY_MS);
  await end(worker, 'SIGTERM');

  const found = { decided: 0, outOfOrder: 0, liveDollars: 0, liveMs: [] as number[] };
  const lastOfKey = new Map<string, number>();
  for await (const messages of kafka.read(pipeline.topics.decisions)) {
    for (const { key, value } of messages) {
      const { itemId, time, cost = NaN } = JSON.parse(String(value)) as Decision;
      if (Number(itemId) >= FIRST_ID + items) {
        found.liveDollars += cost;
        found.liveMs.push(Date.parse(time) - Number(itemId));
        continue;
      }
      found.decided++;
      if (Number(itemId) <= (lastOfKey.get(String(key)) ?? -1)) found.outOfOrder++;
      lastOfKey.set(String(key), Number(itemId));
    }
  }
  assert.deepEqual(
    [found.decided, found.outOfOrder],
    [items, 0],
    'Every item is decided once, in the order of its key.',
  );
  const batched = simulator.batches.reduce((sum, { counts }) => sum + counts.succeeded, 0);
  const dollarsEach = (simulator.stats.dollars - found.liveDollars) / items;
  await kafka.deleteTopics(topics);
  await Promise.all([runtime.close(), simulator.close()]);
  return { dollarsEach, batched, megabytes, liveMs: found.liveMs };
}

/** What an item costs in real time at its cheapest, once the cache is warm. */
async function inRealTime(env: Env, build: Build, tokens: number): Promise<number> {
  const pipeline = backlogPipeline(build.api, { name: `real-time${Date.now()}`, batch: false, tokens });
  const trial = await startTrial(build, env, pipeline, { script });
  await trial.send(1, TEXT, FIRST_ID);
  await trial.finished(1);
  const cold = trial.simulator.stats.dollars;
  await trial.send(100, TEXT, FIRST_ID + 1);
  await trial.finished(101);
  return ((await trial.end()).billed - cold) / 100;
}

/** The ratio is to the release in real time if one is given, and otherwise to this build. */
async function compare(env: Env, builds: Builds, tokens: number, runs: Omit<Run, 'tokens'>[]) {
  const realTime = [];
  for (const build of everyBuild(builds)) realTime.push(await inRealTime(env, build, tokens));
  const table: Table = [
    [`A prefix of ${figure(tokens)} tokens`, 'Answered in batches', '$ for 1,000 items', 'Ratio'],
    ...realTime.map((dollars, index) => [`Real time, ${builds[index]?.name}`, '', figure(1000 * dollars, 3), '']),
  ];
  const results = [];
  for (const run of runs) {
    const result = await workOff(env, builds[0], { ...run, tokens });
    const { batched, dollarsEach } = result;
    const name = `${figure(run.items)} items, ${Math.round(100 * run.hitRate)}% cache hits`;
    table.push([
      name,
      figure(batched),
      figure(1000 * dollarsEach, 3),
      figure(dollarsEach / (realTime.at(-1) ?? NaN), 3),
    ]);
    results.push(result);
  }
  return { table, results };
}

/** A large backlog through batches, beside a live source. `BACKLOG_ITEMS` sets its size. */
export const backlog: Scenario = async (env, builds) => {
  const run = { items: LARGE, hitRate: 0.95, partitions: 6, watched: true };
  const { table, results } = await compare(env, builds, SHORT_PREFIX, [run]);
  const watched = results.flatMap(({ megabytes, liveMs }) => [
    ['Peak MB in each quarter of the backlog', megabytes.map((each) => figure(each)).join(', ')],
    [
      `Ms for ${liveMs.length} live items: median, 99th percentile, slowest`,
      [0.5, 0.99, 1].map((share) => figure(quantile(liveMs, share))).join(', '),
    ],
  ]);
  return [table, watched];
};

/** Small backlogs at other rates of cache hits. */
export const hitRates: Scenario = async (env, builds) => {
  const runs = (...rates: number[]) => rates.map((hitRate) => ({ items: SMALL, hitRate, partitions: 1 }));
  const short = await compare(env, builds, SHORT_PREFIX, runs(0.98, 0.9, 0.3));
  const long = await compare(env, builds, LONG_PREFIX, runs(0.98, 0.3));
  return [short.table, long.table];
};
