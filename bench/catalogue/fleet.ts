import { fork, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { setup, type McpTool } from '../../app/index.ts';
import { createLog } from '../../app/settings.ts';
import { startSimulator, testKeys, type Stack } from '../../app/testing.ts';
import { Publisher, Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { Health } from '../../src/core/health.ts';
import { cataloguePipeline } from './define.ts';
import type { Reading } from './worker.ts';

const WORKERS = 2;
const PATIENCE_MS = 300_000;

interface Load {
  tools: readonly McpTool[];
  items: readonly { case: string; request: string }[];
  deferredToolsCount: boolean;
}

async function reading(worker: ChildProcess): Promise<Reading> {
  return (await once(worker, 'message', { signal: AbortSignal.timeout(PATIENCE_MS) }))[0] as Reading;
}

/** Runs the items through two fresh workers, and then again under new ids, when every tool met has been compiled. */
export async function runFleet(stack: Stack, { tools, items, deferredToolsCount }: Load) {
  const pipeline = cataloguePipeline(`catalogue-${randomBytes(4).toString('hex')}`, tools);
  const source = `${pipeline.name}.items`;
  const simulator = await startSimulator({ deferredToolsCount, log: false, latency: 20 });
  const env = { ...process.env, ...stack.env, ...simulator.env, INTENTGATE_KEYS: testKeys(), INTENTGATE_LOG: 'error' };
  const log = createLog(env, 'error');
  const kafka = new Kafka(kafkaSettings(env), log);
  const publisher = new Publisher(kafka, new Health(log));
  const folder = mkdtempSync(join(tmpdir(), 'intentgate-catalogue-'));
  const workers: ChildProcess[] = [];

  const count = async (topic: string) =>
    [...(await kafka.endOffsets(topic)).values()].reduce((sum, offset) => sum + Number(offset), 0);
  const readAll = () => Promise.all(workers.map((worker) => (worker.send('read'), reading(worker))));

  async function pass(prefix: string) {
    const before = await readAll();
    const values = items.map((item) => Buffer.from(JSON.stringify({ ...item, case: prefix + item.case })));
    await publisher.send(
      values.map((value, index) => ({ topic: source, key: Buffer.from(`${index}`), value, headers: {} })),
    );
    const signal = AbortSignal.timeout(PATIENCE_MS);
    while ((await kafka.lag(pipeline.groups.decider, [source])) > 0) await sleep(100, undefined, { signal });
    const after = await readAll();
    const used = (field: keyof Reading) => after.map((one, index) => one[field] - (before[index]?.[field] ?? 0));
    return { cpuMsPerItem: used('cpuMs').reduce((sum, ms) => sum + ms) / items.length, callsByWorker: used('calls') };
  }

  try {
    await setup(pipeline, { env, log });
    const file = join(folder, 'tools.json');
    writeFileSync(file, JSON.stringify(tools));
    const startedAt = performance.now();
    for (let started = 0; started < WORKERS; started++) {
      workers.push(fork(new URL('worker.js', import.meta.url), [pipeline.name, file], { env }));
    }
    const atStart = await Promise.all(workers.map(reading));
    const startMs = performance.now() - startedAt;

    const first = await pass('first-');
    const stats = structuredClone(simulator.stats);
    const [decisions, deadLetters] = [await count(pipeline.topics.decisions), await count(pipeline.topics.deadLetters)];
    const startCpuMs = Math.max(...atStart.map(({ cpuMs }) => cpuMs));
    return { workers: WORKERS, startMs, startCpuMs, first, stats, decisions, deadLetters, again: await pass('again-') };
  } finally {
    const living = workers.filter((worker) => worker.connected);
    await Promise.all(living.map((worker) => (worker.kill(), once(worker, 'exit'))));
    await Promise.all([simulator.close(), publisher.close()]);
    await kafka.deleteTopics([source, ...Object.values(pipeline.topics)]).finally(() => kafka.close());
    rmSync(folder, { recursive: true });
  }
}
