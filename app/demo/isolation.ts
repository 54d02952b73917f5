import { randomBytes } from 'node:crypto';
import { defineExecutor, type Executor } from '../../src/core/execute/definition.ts';
import { definePipeline, type Pipeline } from '../../src/core/pipeline/index.ts';

/** The same pipeline and handlers with topics, groups and keys of their own, so that a shared stack is left alone. */
export function underUniqueName({ pipeline, handlers }: Executor): Executor {
  const name = `demo-${randomBytes(4).toString('hex')}`;
  const sources = pipeline.definition.sources.map((source) => ({ ...source, topic: `${name}.items` }));
  const renamed: Pipeline = definePipeline({ ...pipeline.definition, name, sources } as never);
  return defineExecutor(renamed, Object.fromEntries(handlers));
}

/** Runs the work, then undoes what it deferred, last first. Every step is tried, and the first fault is thrown. */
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
