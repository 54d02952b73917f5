import { hash } from 'node:crypto';
import type { Principal } from '../../schemas/index.ts';
import { decide } from '../../src/core/decide/index.ts';
import { EMPTY_TALLY } from '../../src/core/decide/tally.ts';
import { failure, isFailure, type Failure } from '../../src/core/gate/failure.ts';
import { checkItem } from '../../src/core/item.ts';
import { canonicalJson, parseJson, stringifyJson } from '../../src/core/json.ts';
import { LIMITS } from '../../src/core/limits.ts';
import type { Infer } from '../../src/core/pipeline/definition.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { labelComparer } from './labels.ts';
import { MemoryExecutor } from './memory-executor.ts';
import { MemoryLimits } from '../../src/core/gate/limits.ts';
import { MemoryIo, type ScriptedResults, type Surroundings } from './memory-io.ts';
import { checkOptions, type TryOptions } from './options.ts';
import { summarize, type TryReport } from './summary.ts';
import { describeOutcome, type Tried } from './tried.ts';
import { workThrough, type Asking } from './workers.ts';

export type { Executed } from './memory-executor.ts';
export type { ScriptedResults, Tried, TryOptions, TryReport };

/** Runs items through the same loop and gate as a decider, in memory. Handlers run only if it is given an executor. */
export async function tryPipeline<ItemSchema>(
  pipeline: Pipeline<ItemSchema>,
  items: readonly unknown[],
  options: TryOptions<Infer<ItemSchema>> = {},
): Promise<TryReport> {
  const { results = {} } = options;
  const { principal, executors } = checkOptions(pipeline as Pipeline, options as TryOptions);
  const compare = labelComparer(pipeline as Pipeline, options, items.length);
  const executor =
    executors.length > 0 ? new MemoryExecutor(pipeline as Pipeline, executors, options.crash) : undefined;
  const decideItem = itemDecider(
    { pipeline: pipeline as Pipeline, results, executor, limits: new MemoryLimits() },
    principal,
  );

  const tried: Tried[] = [];
  const concurrency = executor ? 1 : pipeline.settings.concurrency;
  await workThrough(pipeline as Pipeline, items, { ...options, concurrency }, async (item, index, asking) => {
    const ended: Tried = { index, ...(await decideItem(index, item, asking)) };
    if (compare) Object.assign(ended, compare(ended));
    if (executor) ended.executed = executor.executed(index);
    tried.push(ended);
    options.onItem?.(ended);
  });
  for (const each of options.undo ? tried.toReversed() : []) each.undone = await executor?.undo(each.index);
  return summarize(tried, compare?.names);
}

/** Returns a function that takes one item to its outcome. It remembers ids, to find duplicates as a decider would. */
function itemDecider(around: Omit<Surroundings, keyof Asking>, principal: Principal) {
  const contentById = new Map<string, string>();
  return async (index: number, given: unknown, asking: Asking): Promise<Omit<Tried, 'index'>> => {
    const json = stringifyJson(given ?? null);
    const tooLarge = Buffer.byteLength(json) > LIMITS.itemBytes;
    const item = tooLarge ? failure('item_too_large', 'bytes') : checkItem(around.pipeline, parseJson(json));
    if (isFailure(item)) return deadLetter(item);

    const { value, id } = item;
    if (id !== undefined) {
      const [content, earlier] = [hash('sha256', canonicalJson(parseJson(json))), contentById.get(id)];
      if (earlier === content) return { id, outcome: 'duplicate', calls: [], ...EMPTY_TALLY };
      if (earlier) return { id, ...deadLetter(failure('id_reused')) };
      contentById.set(id, content);
    }
    const io = new MemoryIo({ ...around, ...asking }, { value, index, id, principal });
    return { id, ...describeOutcome(await decide(around.pipeline, { value, principal }, io), io) };
  };
}

function deadLetter({ code, issues, feedback }: Failure): Omit<Tried, 'index'> {
  return { outcome: 'dead_letter', code, issues, detail: feedback, calls: [], ...EMPTY_TALLY };
}
