import { createRequire } from 'node:module';
import { sep } from 'node:path';
import type { Env } from '../../src/adapters/env.ts';
import { modelAccess } from '../../src/adapters/model-access.ts';
import { demandChecked, demandUsableTools } from '../../src/core/check/index.ts';
import { UsageError } from '../../src/core/errors.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import { modelFacts, MODELS } from '../../src/core/models.ts';
import { definePipeline, type Pipeline } from '../../src/core/pipeline/index.ts';
import type { Script } from '../../testing/simulator/index.ts';
import { loadExecutor, loadPipeline, loadScript } from '../project/load.ts';
import { packageRoot } from '../project/package.ts';
import { SERVER_SETTING, type Session } from './protocol.ts';

export interface Project {
  pipeline: Pipeline;
  executors: Executor[];
  script: Script | undefined;
  env: Env;
  /** The project's own files that were imported. */
  files: string[];
}

/** Loads and checks all that can be checked while the previous version is still running. */
export async function loadProject({ options, settings }: Session): Promise<Project> {
  const pipeline = await loadPipeline(options.pipeline);
  demandChecked(pipeline);
  const executors: Executor[] = [];
  for (const file of options.executors) {
    const executor = await loadExecutor(file);
    if (executor.pipeline.name !== pipeline.name) {
      throw new UsageError(`${file} is an executor of ${executor.pipeline.name}, and not of ${pipeline.name}.`);
    }
    demandUsableTools(executor.pipeline, executor.handlers.keys());
    executors.push(executor);
  }
  const script = options.simulate === undefined ? undefined : await loadScript(options.simulate);

  // The workers share a process, so they cannot each serve metrics on one port.
  const applies = (name: string) =>
    name !== 'INTENTGATE_METRICS_PORT' && (options.external || !SERVER_SETTING.test(name));
  const given = Object.fromEntries(Object.entries(process.env).filter(([name]) => applies(name)));
  const env = { INTENTGATE_DRAIN_MS: '5000', ...given, ...settings };
  if (options.live) modelAccess(pipeline, env);
  const files = Object.keys(createRequire(import.meta.url).cache).filter(
    (path) => !path.includes(`${sep}node_modules${sep}`) && !path.startsWith(`${packageRoot}${sep}dist${sep}`),
  );
  return { pipeline: options.live ? pipeline : simulated(pipeline), executors, script, env, files };
}

/** Drops the pipeline's own clients, which would call a real API, and gives its models the names that the simulator knows. */
function simulated({ definition }: Pipeline): Pipeline {
  const local = <Options extends { model: string }>(options: Options) => {
    const model = Object.keys(MODELS).find((name) => MODELS[name] === modelFacts(options.model)) ?? options.model;
    return { ...options, model, client: undefined };
  };
  const others = Object.entries(definition).flatMap(([name, options]) =>
    (name === 'escalate' || name === 'fallback') && options ? [[name, local(options as { model: string })]] : [],
  );
  return definePipeline({ ...local(definition), ...Object.fromEntries(others) } as never);
}
