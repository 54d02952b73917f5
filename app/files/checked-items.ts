import { ItemRecorder, type Destination, type ItemRecord, type RecorderOptions } from '../../producers/items.ts';
import { UsageError } from '../../src/core/errors.ts';
import type { BadItem } from '../../src/core/item.ts';
import { valueAt } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { issuesText } from '../wording/index.ts';
import { placeIn, readRows, type ReadOptions, type Rows } from './index.ts';
import { Spool } from './spool.ts';

const PROBLEMS_SHOWN = 10;
const BATCH_CHARACTERS = 256 * 1024;

/** Items from a file or a program, with the functions that word the error messages for that kind of input. */
export interface ItemInput extends Pick<RecorderOptions, 'unit' | 'parsed' | 'explain'> {
  rows: AsyncIterable<Rows>;
  place(line: number): string;
}

export function itemsOfFile(pipeline: Pipeline, file: string, options: Omit<ReadOptions, 'schema'>): ItemInput {
  return {
    rows: readRows(file, { ...options, schema: pipeline.definition.item }),
    unit: 'line',
    parsed: true,
    place: (line) => placeIn(file, line),
    explain: ({ feedback }) => feedback ?? 'it does not fit the item schema',
  };
}

export function itemsOfProgram(items: Iterable<unknown> | AsyncIterable<unknown>): ItemInput {
  if (typeof items !== 'object' || !items || !(Symbol.iterator in items || Symbol.asyncIterator in items)) {
    throw new UsageError('publish takes an array or another iterable of items. For one item, pass [item].');
  }
  async function* rows(): AsyncIterable<Rows> {
    let line = 0;
    // Each item is checked before the next is taken, because a generator may change an object after yielding it.
    for await (const value of items) yield [{ line: ++line, value }];
  }
  // A program may log this error, so it names only paths from the schema, and no property names from the item.
  const explain = ({ issues }: BadItem) => `it does not fit the item schema (${issuesText(issues)})`;
  return { rows: rows(), unit: 'item', parsed: false, place: (line) => `Item ${line}`, explain };
}

export interface CheckOptions {
  destination?: Destination;
  key?: string | ((item: never) => unknown);
  onChecked?(count: number): void;
  signal?: AbortSignal;
}

export interface CheckedItems {
  count: number;
  repeats: number;
  batches: AsyncIterable<ItemRecord[]>;
}

function keyReader(key: CheckOptions['key']): ((item: unknown) => unknown) | undefined {
  if (typeof key !== 'string') return key as ((item: unknown) => unknown) | undefined;
  const path = key.split('.');
  return (item) => valueAt(item, path);
}

/**
 * Checks the whole input, and only then passes its records to `use`. They are kept in a temporary file meanwhile,
 * because standard input cannot be read twice.
 */
export async function withCheckedItems<Result>(
  pipeline: Pipeline,
  input: ItemInput,
  { destination, key, onChecked, signal }: CheckOptions,
  use: (items: CheckedItems) => Promise<Result>,
): Promise<Result> {
  const recorder = new ItemRecorder(pipeline, { ...input, destination, key: keyReader(key) });
  const problems: string[] = [];
  const waiting: ItemRecord[] = [];
  let [count, characters] = [0, 0];
  let spool: Spool<ItemRecord[]> | undefined;
  try {
    for await (const rows of input.rows) {
      signal?.throwIfAborted();
      for (const row of rows) {
        const record = 'problem' in row ? row.problem : recorder.record(row.value, row.line);
        if (typeof record === 'string') {
          problems.push(`${input.place(row.line)}: ${record}.`);
          continue;
        }
        waiting.push(record);
        if ((characters += record[0].length) < BATCH_CHARACTERS) continue;
        await (spool ??= await Spool.open()).append(waiting.splice(0));
        characters = 0;
      }
      if (problems.length > PROBLEMS_SHOWN) break;
      count += rows.length;
      onChecked?.(count);
    }
    if (problems.length > 0) {
      const more = problems.length > PROBLEMS_SHOWN ? ' There are more faults.' : '';
      throw new UsageError(`${problems.slice(0, PROBLEMS_SHOWN).join('\n')}${more} Nothing was sent.`);
    }
    async function* batches(): AsyncIterable<ItemRecord[]> {
      if (spool) yield* spool;
      yield waiting;
    }
    return await use({ count, repeats: recorder.repeats, batches: batches() });
  } finally {
    await spool?.close();
  }
}
