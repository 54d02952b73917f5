import { ToolError } from '../../src/core/errors.ts';
import type { Executor, Handler } from '../../src/core/execute/definition.ts';
import { remark } from '../terminal/index.ts';

/** A worker never logs an error's message, as it may quote an item. Here the author needs to read it. */
export function showingErrors(executor: Executor): Executor {
  const handlers = [...executor.handlers].map(([tool, handler]): [string, Handler] => {
    const steps = (['run', 'reconcile', 'compensate'] as const).filter((step) => handler[step]);
    const shown = (step: (typeof steps)[number]) => async (args: never) => {
      try {
        return await handler[step]?.(args);
      } catch (error) {
        if (!(error instanceof ToolError)) remark(`${tool}.${step} threw ${String(error)}`);
        throw error;
      }
    };
    return [tool, { ...handler, ...Object.fromEntries(steps.map((step) => [step, shown(step)])) }];
  });
  return { ...executor, handlers: new Map(handlers) };
}
