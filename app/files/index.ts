import { UsageError } from '../../src/core/errors.ts';
import { isObject, stringifyJson } from '../../src/core/json.ts';
import { shapeOf } from '../../src/core/schema/shape.ts';
import { readRoot } from '../../src/core/schema/tree.ts';
import { typesOf } from './cells.ts';
import { fold } from './fields.ts';
import { jsonRows } from './json-rows.ts';
import { Unreadable, type BadRow, type ReadOptions, type Row, type Rows } from './rows.ts';
import { tableRows } from './table-rows.ts';
import { readText, STANDARD_INPUT } from './text.ts';

export { tableOptionsOf, type ReadOptions, type Row, type Rows, type TableOptions } from './rows.ts';

/** How much of a file is read to tell its format and find its header. */
const HEAD_CHARACTERS = 32 * 1024;

/** Names a line for a message. */
export function placeIn(file: string, line: number): string {
  return `${file === STANDARD_INPUT ? 'standard input' : file}, line ${line}`;
}

/**
 * The items of a JSON Lines, JSON, CSV or TSV file, or of standard input if the file is `-`.
 * Throws a `UsageError` at the first row that cannot be read.
 */
export async function* readItems(file: string, options: ReadOptions): AsyncIterable<Row> {
  for await (const rows of readRows(file, options)) {
    for (const row of rows) {
      if ('problem' in row) throw new UsageError(`${placeIn(file, row.line)}: ${row.problem}.`);
      yield row;
    }
  }
}

/** Like `readItems`, but yields batches that include the bad rows. It stops only if the rest cannot be read. */
export async function* readRows(file: string, options: ReadOptions): AsyncIterable<Rows> {
  const shape = shapeOf(readRoot(options.schema), false);
  const pieces = readText(file, options);
  try {
    const head = await readHead(pieces);
    if (!/\S/.test(head)) return;
    const takesObjects = shape.some(({ types }) => types?.includes('object') ?? true);
    const isJson = /\.(jsonl?|ndjson)$/i.test(file) || (/^\s*[{[]/.test(head) && !/\.[ct]sv$/i.test(file));
    if (takesObjects && !isJson) return yield* tableRows(head, pieces, shape, options);

    const { labels } = options;
    for await (const rows of jsonRows(startingWith(head, pieces), typesOf(shape).includes('array'))) {
      yield labels ? rows.map((row) => withLabels(row, labels)) : rows;
    }
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    yield [{ line: error.line, problem: error.message }];
  } finally {
    await pieces.return(undefined);
  }
}

async function readHead(pieces: AsyncIterator<string>): Promise<string> {
  let [head, blank] = ['', true];
  while (blank || head.length < HEAD_CHARACTERS) {
    const piece = await pieces.next();
    if (piece.done) break;
    head += piece.value;
    blank &&= !/\S/.test(piece.value);
  }
  return head;
}

async function* startingWith(head: string, rest: AsyncIterable<string>): AsyncIterable<string> {
  yield head;
  yield* rest;
}

function withLabels(row: Row | BadRow, names: readonly string[]): Row | BadRow {
  if ('problem' in row || !isObject(row.value)) return row;
  const [entries, folded] = [Object.entries(row.value), names.map(fold)];
  const labels = folded.map((name) => {
    const label = entries.find(([key]) => fold(key) === name)?.[1] ?? '';
    return (typeof label === 'string' ? label : stringifyJson(label)) || undefined;
  });
  return { line: row.line, value: Object.fromEntries(entries.filter(([key]) => !folded.includes(fold(key)))), labels };
}
