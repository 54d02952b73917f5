import { hash } from 'node:crypto';
import type { Principal } from '../../schemas/index.ts';
import { demandChecked } from '../../src/core/check/index.ts';
import { decide } from '../../src/core/decide/index.ts';
import { EMPTY_TALLY } from '../../src/core/decide/tally.ts';
import { UsageError } from '../../src/core/errors.ts';
import { failure, isFailure, type Failure } from '../../src/core/gate/failure.ts';
import { checkItem } from '../../src/core/item.ts';
import { canonicalJson, isObject, parseJson, stringifyJson } from '../../src/core/json.ts';
import { LIMITS } from '../../src/core/limits.ts';
import type { Infer } from '../../src/core/pipeline/definition.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { demand, demandPositiveInteger, isPrincipal } from '../../src/core/pipeline/validate.ts';
import { onAbort } from '../../src/core/waiting.ts';
import { answerReader, splitLabel } from './labels.ts';
import { MemoryIo, type ScriptedResults, type Surroundings } from './memory-io.ts';
import { openModel, type ModelOptions } from './model.ts';
import { summarize, type TryReport } from './summary.ts';
import { describeOutcome, type Tried } from './tried.ts';

export type { ScriptedResults, Tried, TryReport };

export interface TryOptions<Item = unknown> extends ModelOptions<Item> {
  /** Default: that of the first source. */
  principal?: Principal;
  /** Without one for each of its calls, a conversation stops at that turn. */
  results?: ScriptedResults;
  /** A property of each row that holds the right answer. It is taken out of the item. */
  label?: string;
  /** The dotted path, in the decision, of what is compared. Default: the label's name, else the only enum. */
  field?: string;
  /** The most rows to take. Default: all. */
  limit?: number;
  /** Rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called as each item ends. */
  onItem?(tried: Tried): void;
}

/** Runs items through the same loop and gate as a decider, in memory. It publishes nothing and runs no handler. */
export async function tryPipeline<ItemSchema>(
  pipeline: Pipeline<ItemSchema>,
  rows: Iterable<unknown> | AsyncIterable<unknown>,
  options: TryOptions<Infer<ItemSchema>> = {},
): Promise<TryReport> {
  const { label, limit, signal } = options;
  const stop = new AbortController();
  const trial = new Trial(pipeline as Pipeline, options as TryOptions);
  const model = await openModel(pipeline as Pipeline, options, (error) => stop.abort(error));
  const forget = signal && onAbort(signal, () => stop.abort(signal.reason));
  // Requests in flight would otherwise be waited for.
  onAbort(stop.signal, () => model.claude.close());
  const around = {
    pipeline: pipeline as Pipeline,
    claude: model.claude,
    signal: stop.signal,
    results: options.results ?? {},
  };

  const tried: Tried[] = [];
  const queue = numbered(rows, limit, label);
  async function work(): Promise<void> {
    for (let next = await queue.next(); !next.done && !stop.signal.aborted; next = await queue.next()) {
      const item = await trial.take(around, ...next.value);
      tried.push(item);
      options.onItem?.(item);
    }
  }
  try {
    const workers = Array.from({ length: pipeline.settings.concurrency }, work);
    await Promise.all(workers.map((worker) => worker.catch((error: unknown) => stop.abort(error))));
  } finally {
    forget?.();
    await queue.return(undefined);
    await model.close();
  }
  stop.signal.throwIfAborted();
  return summarize(tried, label !== undefined);
}

async function* numbered(rows: Iterable<unknown> | AsyncIterable<unknown>, limit = Infinity, label?: string) {
  let count = 0;
  for await (const row of rows) {
    if (count === 0 && label !== undefined && isObject(row) && !Object.hasOwn(row, label)) {
      throw new UsageError(`The first row has no ${label}. Give the column that holds the labels.`);
    }
    yield [++count, row] as const;
    if (count === limit) return;
  }
}

/** Takes each row to its outcome. Its constructor refuses what is wrong before any request is made. */
class Trial {
  readonly #principal: Principal;
  readonly #column: string | undefined;
  readonly #answerOf: ((tried: Tried) => string | undefined) | undefined;
  /** A hash of the content of each id so far. */
  readonly #seen = new Map<string, string>();

  constructor(pipeline: Pipeline, options: TryOptions) {
    const { principal = pipeline.definition.sources[0]?.principal, results = {}, label, field, limit } = options;
    const where = `Trying ${pipeline.name}`;
    demandChecked(pipeline);
    demandPositiveInteger(limit, 'limit', where);
    demand(principal, where, 'its source authenticates each record, so give a principal for the items (--principal).');
    demand(isPrincipal(principal), where, 'give the principal as { id, scopes }.');
    demand(
      field === undefined || label !== undefined,
      where,
      'a field is compared with a label, so give one (--label).',
    );
    for (const [tool, result] of Object.entries(results)) {
      demand(
        pipeline.tools.has(tool) && typeof result === 'function',
        where,
        `results.${tool} must be a function, named after a tool.`,
      );
    }
    this.#principal = principal;
    this.#column = label;
    this.#answerOf = label === undefined ? undefined : answerReader(pipeline, label, field);
  }

  async take(around: Surroundings, row: number, given: unknown): Promise<Tried> {
    const { value, label } = this.#column === undefined ? { value: given } : splitLabel(given, this.#column);
    const tried = { row, ...(await this.#decide(around, row, value)), label };
    return { ...tried, answer: this.#answerOf?.(tried) };
  }

  async #decide(around: Surroundings, row: number, given: unknown): Promise<Omit<Tried, 'row'>> {
    const json = stringifyJson(given ?? null);
    const tooLarge = Buffer.byteLength(json) > LIMITS.itemBytes;
    const item = tooLarge ? failure('item_too_large', 'bytes') : checkItem(around.pipeline, parseJson(json));
    if (isFailure(item)) return deadLetter(item);

    const { value, id } = item;
    if (id !== undefined) {
      const [content, earlier] = [hash('sha256', canonicalJson(value)), this.#seen.get(id)];
      if (earlier === content) return { id, outcome: 'duplicate', calls: [], ...EMPTY_TALLY };
      if (earlier) return { id, ...deadLetter(failure('id_reused')) };
      this.#seen.set(id, content);
    }
    const io = new MemoryIo(around, value, row);
    return { id, ...describeOutcome(await decide(around.pipeline, { value, principal: this.#principal }, io), io) };
  }
}

function deadLetter({ code, issues, feedback }: Failure): Omit<Tried, 'row'> {
  return { outcome: 'dead_letter', code, issues, detail: feedback, calls: [], ...EMPTY_TALLY };
}
