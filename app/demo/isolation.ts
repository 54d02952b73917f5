import { randomBytes } from 'node:crypto';
import { defineExecutor, type Executor } from '../../src/core/execute/definition.ts';
import { definePipeline, type Pipeline } from '../../src/core/pipeline/index.ts';

/** Copies an executor and its pipeline under a random name, so that the demo touches nothing else on shared servers. */
export function underUniqueName({ pipeline, handlers }: Executor): Executor {
  const name = `demo-${randomBytes(4).toString('hex')}`;
  const sources = pipeline.definition.sources.map((source) => ({ ...source, topic: `${name}.items` }));
  const renamed: Pipeline = definePipeline({ ...pipeline.definition, name, sources } as never);
  return defineExecutor(renamed, Object.fromEntries(handlers));
}

/** Runs the work and then its deferred clean-up steps, last first. All steps run, and the first error is thrown. */
export async function withCleanUp<Result>(
  work: (defer: (undo: () => Promise<unknown>) => void) => Promise<Result>,
): Promise<Result> {
  const undos: (() => Promise<unknown>)[] = [];
  const faults: unknown[] = [];
  const note = (error: unknown) => void faults.push(error);
  const result = await work((undo) => void undos.unshift(undo)).catch(note);
  for (const undo of undos) await undo().catch(note);
  if (faults.length > 0) throw faults[0];
  return result as Result;
}
