import { join } from 'node:path';
import { openDesk, setup } from 'intentgate';
import { reply, startSimulator } from 'intentgate/testing';
import { Redis } from 'ioredis';
import { figure, median, spread } from '../harness/figures.ts';
import { cpuSeconds, end } from '../harness/processes.ts';
import { writeItems } from './publish.ts';
import { cli, startWorker, subject, time, until, type Env, type Part } from './setting.ts';
import { guarded } from './subjects/guarded.ts';

const [ITEMS, WARM_UP, ROUNDS] = [12_000, 3000, 6];

/** The rate of a decider and an executor with no limit, one and two. The model answers at once, so CPU sets it. */
export const limits: Part = async (setting) => {
  const simulator = await startSimulator({ script: () => reply.decision({ cents: 500 }), log: false });
  const file = join(setting.folder, 'items');
  await writeItems(file, ITEMS);
  const runs: Measured[][] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    // The order rotates, so that a machine which speeds up or slows down favours none of them.
    for (const count of [round % 3, (round + 1) % 3, (round + 2) % 3]) {
      const own = { PIPELINE_NAME: `limits-${count}-${round}`, PIPELINE_LIMITS: String(count) };
      runs[count]?.push(await measure({ ...setting.env, ...simulator.env, ...own }, file));
    }
  }
  await simulator.close();
  const rates = (each: Measured[]) => each.map(({ rate }) => rate);
  return [
    ['LIMITS', 'WRITES A SECOND', 'SHARE', 'µS IN THE WORKERS', 'µS IN REDIS'],
    ...runs.map((each, count) => [
      count,
      spread(rates(each)),
      `${figure((100 * median(rates(each))) / median(rates(runs[0] ?? [])), 1)}%`,
      figure(median(each.map(({ workersUs }) => workersUs))),
      figure(median(each.map(({ redisUs }) => redisUs))),
    ]),
  ];
};

type Measured = Record<'rate' | 'workersUs' | 'redisUs', number>;

async function measure(env: Env, file: string): Promise<Measured> {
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
  const [first, last] = [await readingAt(WARM_UP), await readingAt(ITEMS - 21)];
  await Promise.all([...workers.map((worker) => end(worker, 'SIGTERM')), desk.close(), redis.quit()]);
  const each = (name: keyof typeof first) => (last[name] - first[name]) / (last.writes - first.writes);
  return { rate: 1 / each('seconds'), workersUs: 1e6 * each('inWorkers'), redisUs: 1e6 * each('inRedis') };
}
