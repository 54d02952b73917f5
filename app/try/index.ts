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
import { onAbort } from '../../src/core/waiting.ts';
import { labelComparer } from './labels.ts';
import { MemoryExecutor } from './memory-executor.ts';
import { MemoryLimits } from '../../src/core/gate/limits.ts';
import { MemoryIo, type ScriptedResults, type Surroundings } from './memory-io.ts';
import { openModel } from './model.ts';
import { checkOptions, type TryOptions } from './options.ts';
import { summarize, type TryReport } from './summary.ts';
import { describeOutcome, type Tried } from './tried.ts';

export type { Executed } from './memory-executor.ts';
export type { ScriptedResults, Tried, TryOptions, TryReport };

/** Runs items through the same loop and gate as a decider, in memory. Handlers run only if it is given an executor. */
export async function tryPipeline<ItemSchema>(
  pipeline: Pipeline<ItemSchema>,
  items: readonly unknown[],
  options: TryOptions<Infer<ItemSchema>> = {},
): Promise<TryReport> {
  const { signal, results = {} } = options;
  const stop = new AbortController();
  const { principal, executors } = checkOptions(pipeline as Pipeline, options as TryOptions);
  const compare = labelComparer(pipeline as Pipeline, options, items.length);
  const executor =
    executors.length > 0 ? new MemoryExecutor(pipeline as Pipeline, executors, options.crash) : undefined;
  const model = await openModel(pipeline as Pipeline, options, (error) => stop.abort(error));
  const forget = signal && onAbort(signal, () => stop.abort(signal.reason));
  // Closing the client cancels its requests, so that stopping does not wait for their answers.
  onAbort(stop.signal, () => model.claude.close());
  const around = {
    pipeline: pipeline as Pipeline,
    claude: model.claude,
    signal: stop.signal,
    results,
    executor,
    limits: new MemoryLimits(),
  };
  const decideItem = itemDecider(around, principal);

  const tried: Tried[] = [];
  const queue = items.entries();
  async function work(): Promise<void> {
    for (const [index, item] of queue) {
      stop.signal.throwIfAborted();
      const ended: Tried = { index, ...(await decideItem(index, item)) };
      if (compare) Object.assign(ended, compare(ended));
      if (executor) ended.executed = executor.executed(index);
      tried.push(ended);
      options.onItem?.(ended);
    }
  }
  try {
    const concurrency = executor ? 1 : pipeline.settings.concurrency;
    const workers = Array.from({ length: Math.min(items.length, concurrency) }, work);
    await Promise.all(workers.map((worker) => worker.catch((error: unknown) => stop.abort(error))));
  } finally {
    forget?.();
    await model.close();
  }
  stop.signal.throwIfAborted();
  for (const each of options.undo ? tried.toReversed() : []) each.undone = await executor?.undo(each.index);
  return summarize(tried, compare?.names);
}

/** Returns a function that takes one item to its outcome. It remembers ids, to find duplicates as a decider would. */
function itemDecider(around: Surroundings, principal: Principal) {
  const contentById = new Map<string, string>();
  return async (index: number, given: unknown): Promise<Omit<Tried, 'index'>> => {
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
    const io = new MemoryIo(around, { value, index, id, principal });
    return { id, ...describeOutcome(await decide(around.pipeline, { value, principal }, io), io) };
  };
}

function deadLetter({ code, issues, feedback }: Failure): Omit<Tried, 'index'> {
  return { outcome: 'dead_letter', code, issues, detail: feedback, calls: [], ...EMPTY_TALLY };
}
