import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { modelAccess } from '../../src/adapters/model-access.ts';
import { UsageError } from '../../src/core/errors.ts';
import { parseJson } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { sleep } from '../../src/core/waiting.ts';
import { eraseState } from '../../src/state/erase.ts';
import { loadExecutor } from '../project/load.ts';
import { startProgress } from '../terminal/progress.ts';
import { remark } from '../terminal/index.ts';
import { itemsOfFile, withCheckedItems } from '../files/checked-items.ts';
import { tableOptionsOf, type TableOptions } from '../files/index.ts';
import { countLineEnds } from '../files/text.ts';
import { packageRoot } from '../project/package.ts';
import { publish } from '../publish.ts';
import { execute, run, type Running } from '../run.ts';
import { createLog } from '../settings.ts';
import { setup } from '../setup.ts';
import { startSimulator, startStack, testKeys } from '../testing.ts';
import { causes, check, count, since, takeSnapshot } from './audit.ts';
import type { Report } from './report.ts';
import { demoScript } from './script.ts';
import { underUniqueName, withCleanUp } from './isolation.ts';

const EXAMPLE = join(packageRoot, 'examples', 'support');

/** How long the demo waits without progress. Workers would wait for ever, but a person is watching the demo. */
const PATIENCE_MS = { inTrouble: 15_000, otherwise: 180_000 };

export interface DemoOptions extends TableOptions {
  /** The path of a file of items. By default, the example's own file is used. */
  items?: string;
  live?: boolean;
  docker?: boolean;
  signal: AbortSignal;
}

/** Takes a file of items through the example pipeline twice, and reports what the topics then hold. */
export async function runDemo(options: DemoOptions): Promise<Report> {
  const { items: file, live = false, docker, signal } = options;
  const executor = underUniqueName(await loadExecutor(join(EXAMPLE, 'executor.ts')));
  const { pipeline } = executor;
  if (live) modelAccess(pipeline, process.env);
  const items = await readAll(pipeline, file ?? join(EXAMPLE, 'items.jsonl'), { ...tableOptionsOf(options), signal });

  return withCleanUp(async (defer) => {
    const stack = await startStack({ docker, signal, onProgress: remark });
    defer(() => stack.stop());
    const folder = await mkdtemp(join(tmpdir(), 'intentgate-demo-'));
    defer(() => rm(folder, { recursive: true }));
    const refundsFile = (process.env.REFUNDS_FILE = join(folder, 'refunds.jsonl'));
    const simulator = live ? undefined : await startSimulator({ script: demoScript(!file), log: false });
    if (simulator) defer(() => simulator.close());

    // The drain time is short because the demo deletes everything after Ctrl-C, so late answers are of no use.
    const own = { INTENTGATE_KEYS: testKeys(), INTENTGATE_DRAIN_MS: '500' };
    const env = { ...process.env, ...stack.env, ...simulator?.env, ...own };
    const log = createLog(env, 'silent');
    const kafka = new Kafka(kafkaSettings(env), log);
    defer(() => kafka.close());
    const sources = pipeline.definition.sources.map(({ topic }) => topic);
    defer(() => kafka.deleteTopics([...sources, ...(Object.values(pipeline.topics) as string[])]));
    defer(() => eraseState(pipeline.name, env));
    const where = stack.kind === 'external' ? ', on the servers of KAFKA_BROKERS and REDIS_URL' : '';
    remark(`Running examples/support as ${pipeline.name}${where}`);
    await setup(pipeline, { env, log, partitions: 3 });

    const workers: Running[] = [];
    defer(() => Promise.all(workers.map((worker) => worker.stop())));
    workers.push(await run(pipeline, { env, log }));
    workers.push(await execute(executor, { env, log }));

    async function pass(label: string) {
      const { topic } = await publish(pipeline, items, { env, log, signal });
      const bar = startProgress(label, items.length);
      async function itemsLeft(): Promise<number> {
        const lag = await kafka.lag(pipeline.groups.decider, [topic]);
        bar.update(items.length - lag);
        return lag;
      }
      try {
        await untilNoLag(itemsLeft, workers, signal);
        await untilNoLag(() => kafka.lag(pipeline.groups.executor, [pipeline.topics.intents]), workers, signal);
      } finally {
        bar.end();
      }
      const snapshot = await takeSnapshot(kafka, pipeline);
      const effects = countLineEnds(await readFile(refundsFile, { encoding: 'utf8', flag: 'a+' }));
      return { snapshot, counts: count(snapshot, { modelCalls: simulator?.stats.requests, effects }) };
    }
    const first = await pass('Deciding');
    const { snapshot, counts } = await pass('Publishing again');
    const again = since(first.counts, counts);
    return {
      model: pipeline.definition.model,
      simulated: !live,
      first: first.counts,
      again,
      causes: causes(snapshot),
      checks: check(items.length, snapshot, first.counts, again),
    };
  });
}

/** Reads and checks every item. Doing so before Kafka and Redis start lets a bad file be refused at once. */
async function readAll(pipeline: Pipeline, file: string, options: TableOptions & { signal: AbortSignal }) {
  const items: unknown[] = [];
  const input = itemsOfFile(pipeline, file, { ...options, onNote: remark });
  await withCheckedItems(pipeline, input, options, async ({ batches }) => {
    for await (const records of batches) for (const [json] of records) items.push(parseJson(json));
  });
  if (items.length === 0) throw new UsageError(`${file} holds no items. Each needs a text field or column.`);
  return items;
}

/** Polls until the lag is zero, and gives up if it stops falling. */
async function untilNoLag(readLag: () => Promise<number>, workers: Running[], signal: AbortSignal): Promise<void> {
  let [least, movedAt] = [Infinity, 0];
  for (let left = await readLag(); left > 0; left = await readLag()) {
    if (left < least) [least, movedAt] = [left, performance.now()];
    const [trouble] = workers.flatMap((worker) => Object.values(worker.troubles()));
    if (performance.now() - movedAt > PATIENCE_MS[trouble ? 'inTrouble' : 'otherwise']) {
      throw new UsageError(`The demo is stuck. ${trouble ?? 'Run it with INTENTGATE_LOG=debug to see where.'}`);
    }
    await sleep(100, signal);
  }
}
