import type { Principal } from '../../schemas/index.ts';
import { demandChecked, demandUsableTools } from '../../src/core/check/index.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import {
  BOOLEAN,
  CHECKED_ELSEWHERE,
  demand,
  demandOptions,
  either,
  FUNCTION,
  listOf,
  mapOf,
  oneOf,
  option,
  type OptionTable,
} from '../../src/core/options.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { isPrincipal } from '../../src/core/pipeline/validate.ts';
import type { LabelOptions } from './labels.ts';
import type { ScriptedResults } from './memory-io.ts';
import type { Crash } from './memory-task.ts';
import type { ModelOptions } from './model.ts';
import type { Tried } from './tried.ts';

export interface TryOptions<Item = unknown> extends ModelOptions<Item>, LabelOptions {
  /** On whose behalf the items are decided. By default, this is the principal of the first source. */
  principal?: Principal;
  /** Stand-ins for the tools. A conversation stops at the first turn that calls a tool with no stand-in or handler. */
  results?: ScriptedResults;
  /** Runs the real handlers of one or more executors. Items are then tried one at a time, in order. */
  executor?: Executor | readonly Executor[];
  /** The executor dies once in each write, just before or just after its handler runs. This tests `reconcile`. */
  crash?: Crash;
  /** Once all the items have ended, undoes their writes, last first. This tests `compensate`. */
  undo?: boolean;
  /** Aborting it stops the run, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called as each item ends. */
  onItem?(tried: Tried): void;
}

const STRING = option('text', (value) => typeof value === 'string');
const LABELS = listOf(option('text or undefined', (value) => value === undefined || typeof value === 'string'));
const EXECUTOR = option('an executor', (value) => (value as Executor | null)?.kind === 'intentgate.executor');

const OPTIONS: OptionTable<TryOptions> = {
  env: option('an object', (value) => typeof value === 'object' && value !== null),
  script: FUNCTION,
  onNotice: FUNCTION,
  labels: either(LABELS, mapOf(LABELS)),
  field: either(STRING, mapOf(STRING)),
  principal: CHECKED_ELSEWHERE,
  results: CHECKED_ELSEWHERE,
  executor: either(EXECUTOR, listOf(EXECUTOR)),
  crash: oneOf('before', 'after'),
  undo: BOOLEAN,
  signal: option('an AbortSignal', (value) => value instanceof AbortSignal),
  onItem: FUNCTION,
};

/** Refuses a bad pipeline or bad options before any request is made. */
export function checkOptions(pipeline: Pipeline, options: TryOptions): { principal: Principal; executors: Executor[] } {
  const where = `Trying ${pipeline.name}`;
  demandOptions(options, OPTIONS, where);
  const { principal = pipeline.definition.sources[0]?.principal, results = {}, labels, field, crash, undo } = options;
  for (const note of demandChecked(pipeline)) options.onNotice?.(note);
  demand(principal, where, 'its source authenticates each record, so give a principal for the items (--principal).');
  demand(isPrincipal(principal), where, 'give the principal as { id, scopes }.');
  demand(field === undefined || labels, where, 'a field is compared with a label, so give one (--label).');
  for (const [tool, result] of Object.entries(results)) {
    const isValid = pipeline.tools.has(tool) && typeof result === 'function';
    demand(isValid, where, `results.${tool} must be a function, named after a tool.`);
  }
  const executors = [options.executor ?? []].flat();
  demand(executors.length > 0 || !(crash ?? undo), where, 'crash and undo need an executor.');
  for (const { pipeline: own, handlers } of executors) {
    demand(own.name === pipeline.name, where, `the executor is of another pipeline, ${own.name}.`);
    demandUsableTools(own, handlers.keys());
  }
  return { principal, executors };
}
