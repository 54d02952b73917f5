import { hash } from 'node:crypto';
import type { Principal } from '../../schemas/index.ts';
import { demandChecked } from '../../src/core/check/index.ts';
import { decide } from '../../src/core/decide/index.ts';
import { EMPTY_TALLY } from '../../src/core/decide/tally.ts';
import { failure, isFailure, type Failure } from '../../src/core/gate/failure.ts';
import { checkItem } from '../../src/core/item.ts';
import { canonicalJson, parseJson, stringifyJson } from '../../src/core/json.ts';
import { LIMITS } from '../../src/core/limits.ts';
import type { Infer } from '../../src/core/pipeline/definition.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { demand, isPrincipal } from '../../src/core/pipeline/validate.ts';
import { onAbort } from '../../src/core/waiting.ts';
import { answerReader } from './labels.ts';
import { MemoryIo, type ScriptedResults, type Surroundings } from './memory-io.ts';
import { openModel, type ModelOptions } from './model.ts';
import { summarize, type TryReport } from './summary.ts';
import { describeOutcome, type Tried } from './tried.ts';

export type { ScriptedResults, Tried, TryReport };

export interface TryOptions<Item = unknown> extends ModelOptions<Item> {
  /** On whose behalf the items are decided. By default, this is the principal of the first source. */
  principal?: Principal;
  /** Stand-ins for the tools. A conversation stops at the first turn that calls a tool which has none. */
  results?: ScriptedResults;
  /** The right answer for each item, in the items' order. */
  labels?: readonly (string | undefined)[];
  /** The dotted path of the decision's field to compare with the labels. The default is its only enum. */
  field?: string;
  /** Aborting it stops the run, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called as each item ends. */
  onItem?(tried: Tried): void;
}

/** Runs items through the same loop and gate as a decider, in memory. It publishes nothing and runs no handler. */
export async function tryPipeline<ItemSchema>(
  pipeline: Pipeline<ItemSchema>,
  items: readonly unknown[],
  options: TryOptions<Infer<ItemSchema>> = {},
): Promise<TryReport> {
  const { labels, signal, results = {} } = options;
  const stop = new AbortController();
  const principal = checkOptions(pipeline as Pipeline, options as TryOptions);
  const answerOf = labels && answerReader(pipeline as Pipeline, options.field);
  const model = await openModel(pipeline as Pipeline, options, (error) => stop.abort(error));
  const forget = signal && onAbort(signal, () => stop.abort(signal.reason));
  // Closing the client cancels its requests, so that stopping does not wait for their answers.
  onAbort(stop.signal, () => model.claude.close());
  const around = { pipeline: pipeline as Pipeline, claude: model.claude, signal: stop.signal, results };
  const decideItem = itemDecider(around, principal);

  const tried: Tried[] = [];
  const queue = items.entries();
  async function work(): Promise<void> {
    for (const [index, item] of queue) {
      stop.signal.throwIfAborted();
      const ended: Tried = { index, ...(await decideItem(index, item)), label: labels?.[index] };
      ended.answer = answerOf?.(ended);
      tried.push(ended);
      options.onItem?.(ended);
    }
  }
  try {
    const workers = Array.from({ length: Math.min(items.length, pipeline.settings.concurrency) }, work);
    await Promise.all(workers.map((worker) => worker.catch((error: unknown) => stop.abort(error))));
  } finally {
    forget?.();
    await model.close();
  }
  stop.signal.throwIfAborted();
  return summarize(tried, labels !== undefined);
}

/** Refuses a bad pipeline or bad options before any request is made, and returns the principal to act as. */
function checkOptions(pipeline: Pipeline, options: TryOptions): Principal {
  const { principal = pipeline.definition.sources[0]?.principal, results = {}, labels, field } = options;
  const where = `Trying ${pipeline.name}`;
  for (const note of demandChecked(pipeline)) options.onNotice?.(note);
  demand(principal, where, 'its source authenticates each record, so give a principal for the items (--principal).');
  demand(isPrincipal(principal), where, 'give the principal as { id, scopes }.');
  demand(field === undefined || labels, where, 'a field is compared with a label, so give one (--label).');
  for (const [tool, result] of Object.entries(results)) {
    const isValid = pipeline.tools.has(tool) && typeof result === 'function';
    demand(isValid, where, `results.${tool} must be a function, named after a tool.`);
  }
  return principal;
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
    const io = new MemoryIo(around, value, index);
    return { id, ...describeOutcome(await decide(around.pipeline, { value, principal }, io), io) };
  };
}

function deadLetter({ code, issues, feedback }: Failure): Omit<Tried, 'index'> {
  return { outcome: 'dead_letter', code, issues, detail: feedback, calls: [], ...EMPTY_TALLY };
}
