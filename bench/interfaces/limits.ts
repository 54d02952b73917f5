import { join } from 'node:path';
import { openDesk, setup } from 'intentgate';
import { reply, startSimulator } from 'intentgate/testing';
import { Redis } from 'ioredis';
import { figure, median, spread } from '../harness/figures.ts';
import { cpuSeconds, end } from '../harness/processes.ts';
import { writeItems } from './publish.ts';
import { cli, startWorker, subject, time, until, type Env, type Part, type Table } from './setting.ts';
import { guarded } from './subjects/guarded.ts';

/** With a model that answers at once, CPU sets the rate. With a real one, the calls in flight do. */
const CASES = [
  { latency: 0, items: 12_000, rounds: 6 },
  { latency: 300, items: 4000, rounds: 1 },
].filter(({ latency }) => [undefined, String(latency)].includes(process.env.MODEL_MS));

/** The rate of a decider and an executor with no limit, one and two. `MODEL_MS` picks one of the cases. */
export const limits: Part = async (setting) => {
  const table: Table = [['MODEL MS', 'LIMITS', 'WRITES A SECOND', 'SHARE', 'µS IN THE WORKERS', 'µS IN REDIS']];
  for (const { latency, items, rounds } of CASES) {
    const simulator = await startSimulator({ script: () => reply.decision({ cents: 500 }), latency, log: false });
    const file = join(setting.folder, 'items');
    await writeItems(file, items);
    const runs: Measured[][] = [[], [], []];
    for (let round = 0; round < rounds; round++) {
      // The order rotates, so that a machine which speeds up or slows down favours none of them.
      for (const count of [round % 3, (round + 1) % 3, (round + 2) % 3]) {
        const own = { PIPELINE_NAME: `limits-${latency}-${count}-${round}`, PIPELINE_LIMITS: String(count) };
        runs[count]?.push(await measure({ ...setting.env, ...simulator.env, ...own }, file, items));
      }
    }
    await simulator.close();
    const of = (count: number, name: keyof Measured) => runs[count]?.map((run) => run[name]) ?? [];
    for (const count of runs.keys()) {
      const share = `${figure((100 * median(of(count, 'rate'))) / median(of(0, 'rate')), 1)}%`;
      const microseconds = [of(count, 'workersUs'), of(count, 'redisUs')].map((each) => figure(median(each)));
      table.push([latency, count, spread(of(count, 'rate')), share, ...microseconds]);
    }
  }
  return table;
};

type Measured = Record<'rate' | 'workersUs' | 'redisUs', number>;

async function measure(env: Env, file: string, items: number): Promise<Measured> {
  const pipeline = guarded(env.PIPELINE_NAME ?? '', 0);
  await setup(pipeline, { env });
  await time(cli('publish', subject('guarded'), file, '--key', 'ticket_id'), env);
  const [desk, redis] = [await openDesk(pipeline, { env }), new Redis(env.REDIS_URL ?? '')];
  const workers = [cli('run', subject('guarded')), cli('execute', subject('guarded-executor'))].map((command) =>
    startWorker(command, env),
  );
  async function readingAt(least: number) {
    let writes = 0;
    await until(`${least} writes`, async () => {
      const ends = await desk.runtime.kafka.offsets([pipeline.topics.results], 'end');
      // A write has two results: its start and its end.
      return (writes = ends.reduce((sum, { offset }) => sum + offset, 0) / 2) >= least;
    });
    const spent = [...(await redis.info('cpu')).matchAll(/^used_cpu_(?:sys|user):(.*)/gm)];
    return {
      writes,
      seconds: performance.now() / 1000,
      inWorkers: workers.reduce((sum, worker) => sum + cpuSeconds(worker), 0),
      inRedis: spent.reduce((sum, [, seconds]) => sum + Number(seconds), 0),
    };
  }
  const [first, last] = [await readingAt(items / 4), await readingAt(items - 21)];
  await Promise.all([...workers.map((worker) => end(worker, 'SIGTERM')), desk.close(), redis.quit()]);
  const each = (name: keyof typeof first) => (last[name] - first[name]) / (last.writes - first.writes);
  return { rate: 1 / each('seconds'), workersUs: 1e6 * each('inWorkers'), redisUs: 1e6 * each('inRedis') };
}
