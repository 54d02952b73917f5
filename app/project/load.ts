import { existsSync, statSync } from 'node:fs';
import { UsageError } from '../../src/core/errors.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import { isObject } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import type { Script } from '../../testing/simulator/index.ts';
import type { ScriptedResults } from '../try/index.ts';
import { loadDotEnv } from './dot-env.ts';

const A_PIPELINE = 'Give the path of a pipeline, or make one with `intentgate init`.';

async function defaultExport(file: string, mend: string): Promise<unknown> {
  loadDotEnv();
  if (!existsSync(file)) throw new UsageError(`There is no file ${file}. ${mend}`);
  if (statSync(file).isDirectory()) throw new UsageError(`${file} is a folder. ${mend}`);
  // A file of items passed here by mistake is refused early, because the parser's error would quote its data.
  if (!/\.[cm]?[jt]sx?$/.test(file)) throw new UsageError(`${file} is not TypeScript or JavaScript. ${mend}`);
  return (await import('./import-file.ts')).importDefault(file);
}

export async function loadScript(file: string): Promise<Script> {
  const loaded = await defaultExport(file, 'Give the path of a script for the simulator.');
  if (typeof loaded === 'function') return loaded as Script;
  throw new UsageError(`${file} exports no script. It needs \`export default (request) => reply.decision({ ... })\`.`);
}

export async function loadResults(file: string): Promise<ScriptedResults> {
  const loaded = await defaultExport(file, 'Give the path of a file that exports the results.');
  if (isObject(loaded)) return loaded as ScriptedResults;
  throw new UsageError(`${file} exports no results. It needs \`export default { tool_name: ({ input }) => ... }\`.`);
}

async function loadDefinition(file: string): Promise<Pipeline | Executor> {
  const loaded = (await defaultExport(file, A_PIPELINE)) as Pipeline | Executor | undefined;
  if (loaded?.kind === 'intentgate.pipeline' || loaded?.kind === 'intentgate.executor') return loaded;
  throw new UsageError(`${file} exports no pipeline. It needs \`export default definePipeline({ ... })\`.`);
}

/** Loads a pipeline's file. Given an executor's file, it returns that executor's pipeline. */
export async function loadPipeline(file: string): Promise<Pipeline> {
  const loaded = await loadDefinition(file);
  return loaded.kind === 'intentgate.executor' ? loaded.pipeline : loaded;
}

export async function loadExecutor(file: string): Promise<Executor> {
  const loaded = await loadDefinition(file);
  if (loaded.kind === 'intentgate.executor') return loaded;
  throw new UsageError(
    `${file} is a pipeline. Give the file that has \`export default defineExecutor(pipeline, { ... })\`.`,
  );
}
