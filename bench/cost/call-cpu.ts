import { once } from 'node:events';
import { Health } from '../../src/core/health.ts';
import { spread } from '../harness/figures.ts';
import { end, launch } from '../harness/processes.ts';
import { cli, type Table } from '../interfaces/setting.ts';
import { basics, everyBuild, tokens, type Build, type Scenario } from './builds.ts';

const [ROUNDS, CALLS, AT_ONCE] = [9, 4000, 64];

/** Gives a function that makes one round of calls through the build's adapter, and says what each cost in µs of CPU. */
async function caller(build: Build, baseURL: string) {
  const { Claude } = (await build.load(
    'src/adapters/claude/index.js',
  )) as typeof import('../../src/adapters/claude/index.ts');
  const { claudeOptions } = (await build.load(
    'src/adapters/model-access.js',
  )) as typeof import('../../src/adapters/model-access.ts');
  const { definePipeline, Type } = build.api;
  const decision = Type.Object({ summary: Type.String() });
  const pipeline = definePipeline({
    ...basics(build),
    model: 'claude-opus-5',
    mode: 'decide',
    instructions: tokens(750),
    decision,
  });
  const ignore = () => {};
  const log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
  const claude = new Claude({
    ...claudeOptions(pipeline, { apiKey: 'simulated', baseURL }),
    log,
    health: new Health(log),
  });
  const { signal } = new AbortController();
  async function round(): Promise<number> {
    const before = process.cpuUsage();
    let order = 0;
    const ask = async () => {
      while (order++ < CALLS) {
        await claude.ask({ messages: [{ role: 'user', content: tokens(100) }], maxTokens: 8192 }, { order, signal });
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, ask));
    const { user, system } = process.cpuUsage(before);
    return (user + system) / CALLS;
  }
  return { name: build.name, round, close: () => claude.close(), figures: [] as number[] };
}

/** The CPU of a short model call. The simulator has a process of its own, and the builds' rounds alternate. */
export const callCpu: Scenario = async (env, builds) => {
  const simulator = launch(cli('simulate'), env, ['ignore', 'pipe', 'ignore']);
  const [settings] = (await once(simulator.stdout as NodeJS.ReadableStream, 'data')) as [Buffer];
  const [url] = /http:\/\/127[\d.:]+/.exec(String(settings)) as RegExpExecArray;
  const callers = await Promise.all(everyBuild(builds).map((build) => caller(build, url)));
  for (const { round } of [...callers, ...callers]) await round();
  for (let rounds = 0; rounds < ROUNDS; rounds++) for (const { round, figures } of callers) figures.push(await round());
  for (const { close } of callers) close();
  await end(simulator, 'SIGTERM');
  const table: Table = callers.map(({ name, figures }) => [name, spread(figures, 1)]);
  return [[['A SHORT CALL', 'µs of CPU'], ...table]];
};
