import { Claude } from '../../src/adapters/claude/index.ts';
import type { Env } from '../../src/adapters/env.ts';
import { claudeOptions, modelAccess } from '../../src/adapters/model-access.ts';
import { UsageError } from '../../src/core/errors.ts';
import { Health, type Log } from '../../src/core/health.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { startSimulator, type Script } from '../../testing/simulator/index.ts';

export interface ModelOptions<Item> {
  /** Pass settings such as `process.env` to call the real API, which costs money. By default a simulator answers. */
  env?: Env;
  /** Chooses the simulator's answers. */
  script?: Script<Item>;
  /** Called with each message that a worker would log as a warning. */
  onNotice?(text: string): void;
}

/** Opens a client that calls `giveUp` on a bad key or an outage. A worker would wait, but here a person is watching. */
export async function openModel<Item>(
  pipeline: Pipeline,
  { env, script, onNotice }: ModelOptions<Item>,
  giveUp: (error: UsageError) => void,
) {
  if (env && script) throw new UsageError('Give either env, to ask the API, or script, to ask a simulator.');
  const simulator = env ? undefined : await startSimulator({ script, log: false });
  const access = env
    ? modelAccess(pipeline, env)
    : { apiKey: simulator?.env.ANTHROPIC_API_KEY, baseURL: simulator?.url, simulated: true };
  const options = claudeOptions(pipeline, access);

  let throttled = false;
  const ignore = () => {};
  const log: Log = { debug: ignore, info: ignore, error: ignore, warn: (_, text) => onNotice?.(text) };
  const health = new Health({
    ...log,
    warn: (_, why) =>
      throttled ? onNotice?.(why) : giveUp(new UsageError(why.replace(' Work resumes by itself.', ''))),
  });
  const claude = new Claude({
    ...options,
    dailySpendCap: simulator ? undefined : options.dailySpendCap,
    log,
    health,
    onRequest: ({ outcome }) => (throttled = outcome === 'throttled'),
  });
  return {
    claude,
    async close() {
      claude.close();
      await simulator?.close();
    },
  };
}
