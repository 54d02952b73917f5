import type { Intent, Principal } from '../../../schemas/index.ts';
import { isObject } from '../json.ts';
import { BOOLEAN, COUNT, demand, demandOptions, FUNCTION, POSITIVE, TIMER_MS, type OptionTable } from '../options.ts';
import type { Awaitable, Infer, ToolShape } from '../pipeline/definition.ts';
import type { InferInput } from '../pipeline/inference.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { KAFKA_NAME } from '../pipeline/option-tables.ts';

export const DEFAULT_TIMEOUT_MS = 30_000;
/** A write that has timed out may still land. Its key's next write waits for news of it, for this many timeouts in all. */
export const LATE_WRITE_TIMEOUTS = 10;

export interface HandlerArguments<Input> {
  input: Input;
  principal: Principal;
  /** The same on every run of one write. Pass it to a target that dedupes. */
  idempotencyKey: string;
  intent: Intent;
  /** Aborts at the handler's deadline. */
  signal: AbortSignal;
}

export interface CompensationArguments<Input, Result> extends HandlerArguments<Input> {
  /** What the write returned. One that a person closed as done may have no result. */
  result: Result | undefined;
  /** Names the write being undone. The `idempotencyKey` and `intent.id` beside this belong to the compensation. */
  undoes: { intentId: string; idempotencyKey: string };
}

export interface Handler<Input = unknown, Result = unknown, Published = Result> {
  /** In a write, throwing anything other than `Unavailable` and `ToolError` leaves the outcome unknown. */
  run(args: HandlerArguments<Input>): Awaitable<Result>;
  /** Asks the target about a write whose outcome is unknown. Return its result if it happened, or else `undefined`. */
  reconcile?(args: HandlerArguments<Input>): Awaitable<Result | undefined>;
  /** Reverses a finished write, for `intentgate undo`. */
  compensate?(args: CompensationArguments<Input, Published>): Awaitable<unknown>;
  /** The target dedupes on `idempotencyKey`, so a write in doubt may run again. Default: false. */
  retrySafe?: boolean;
  /** Default: 30 seconds. */
  timeoutMs?: number;
  /** How many of this tool's calls may run at once in one process. Default: the executor's `concurrency`, or 64. */
  concurrency?: number;
  /** How many of this tool's calls may start each second in one process. Default: no limit. */
  perSecond?: number;
}

const HANDLER_OPTIONS: OptionTable<Handler> = {
  run: FUNCTION,
  reconcile: FUNCTION,
  compensate: FUNCTION,
  retrySafe: BOOLEAN,
  timeoutMs: TIMER_MS,
  concurrency: COUNT,
  perSecond: POSITIVE,
};

export type Handlers<Tools extends ToolShape> = {
  [Tool in Tools as Tool['name']]?: Handler<
    Infer<Tool['input']>,
    InferInput<NonNullable<Tool['result']>>,
    Infer<NonNullable<Tool['result']>>
  >;
};

export interface ExecutorOptions {
  /** How many handlers of all tools together may run at once in one process. Default: only each tool's own limit. */
  concurrency?: number;
  /** Default: the pipeline's executor group, with a suffix for the set of tools if it is not all of them. */
  group?: string;
}

const EXECUTOR_OPTIONS: OptionTable<ExecutorOptions> = { concurrency: COUNT, group: KAFKA_NAME };

export interface Executor {
  readonly kind: 'intentgate.executor';
  readonly pipeline: Pipeline;
  readonly handlers: ReadonlyMap<string, Handler>;
  readonly options: ExecutorOptions;
}

/** Says how some or all of a pipeline's tools are carried out. */
export function defineExecutor<Tools extends ToolShape>(
  pipeline: Pipeline<object, Tools>,
  handlers: NoInfer<Handlers<Tools>>,
  options: ExecutorOptions = {},
): Executor {
  demand(pipeline?.kind === 'intentgate.pipeline', 'Executor', 'the first argument must come from definePipeline.');
  const where = `Executor of ${pipeline.name}`;
  demandOptions(options, EXECUTOR_OPTIONS, where);
  const served = new Map(Object.entries(handlers ?? {}) as [string, Handler][]);
  demand(served.size > 0, where, 'give a handler for at least one tool.');
  for (const [tool, handler] of served) {
    const at = `${where}, handler ${tool}`;
    demand(pipeline.tools.has(tool), at, 'the pipeline has no tool of that name.');
    demand(isObject(handler) && handler.run !== undefined, at, 'give it as { run }.');
    demandOptions(handler, HANDLER_OPTIONS, at);
  }
  return { kind: 'intentgate.executor', pipeline, handlers: served, options };
}
