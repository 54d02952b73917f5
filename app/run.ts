import { startDecider } from '../consumers/decider/index.ts';
import { startExecutor } from '../consumers/executor/index.ts';
import { startIndexer } from '../consumers/indexer/index.ts';
import type { Runtime, Worker } from '../consumers/runtime.ts';
import { startTogether } from '../consumers/workers.ts';
import { modelAccess } from '../src/adapters/model-access.ts';
import { Telemetry, type OutcomeEvent } from '../src/adapters/telemetry/index.ts';
import { demandChecked } from '../src/core/check/index.ts';
import type { Executor } from '../src/core/execute/definition.ts';
import { lazy } from '../src/core/lazy.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { connect } from './connect.ts';
import { milliseconds, type ConnectOptions } from './settings.ts';

/** Within the 30 seconds that Kubernetes allows by default. */
const DEFAULT_DRAIN_MS = 25_000;

export interface RunOptions extends ConnectOptions {
  /** Called as each delivery of a record ends. */
  onOutcome?(event: OutcomeEvent): void;
}

export interface Running {
  /** Why the process is not making progress, by part. Empty when all is well. */
  troubles(): Record<string, string>;
  /** Starts nothing new, journals the answers and finishes the handlers under way, commits, and disconnects. */
  stop(): Promise<void>;
}

/** Runs a pipeline's decider. Resolves once it is consuming. */
export async function run(pipeline: Pipeline, options: RunOptions = {}): Promise<Running> {
  demandChecked(pipeline);
  const access = modelAccess(pipeline, options.env ?? process.env);
  return serve(pipeline, 'decider', options, (runtime) =>
    startTogether(() => [startDecider(runtime, access), startIndexer(runtime)]),
  );
}

/** Runs an executor. Resolves once it is consuming. */
export function execute(executor: Executor, options: RunOptions = {}): Promise<Running> {
  return serve(executor.pipeline, 'executor', options, (runtime) => startExecutor(runtime, executor));
}

async function serve(
  pipeline: Pipeline,
  role: 'decider' | 'executor',
  options: RunOptions,
  start: (runtime: Runtime) => Promise<Worker>,
): Promise<Running> {
  const drainMs = milliseconds(options.env ?? process.env, 'INTENTGATE_DRAIN_MS', DEFAULT_DRAIN_MS, 0);
  const runtime = await connect(pipeline, role, { ...options, telemetry: new Telemetry(options.onOutcome) });
  try {
    const worker = await start(runtime);
    runtime.log.info({ pipeline: pipeline.name, role, worker: runtime.worker }, 'running');
    return {
      troubles: () => runtime.health.troubles,
      stop: lazy(() => {
        runtime.log.info({ drainMs }, 'draining');
        return worker.stop(drainMs).finally(() => runtime.close());
      }),
    };
  } catch (error) {
    await runtime.close();
    throw error;
  }
}
