import { CsvError, Parser, type Options } from 'csv-parse';
import { LIMITS } from '../../src/core/limits.ts';
import type { Shape } from '../../src/core/schema/shape.ts';
import { rowReader } from './columns.ts';
import { findHeader, type Header } from './header.ts';
import { Unreadable, type ReadOptions, type Rows } from './rows.ts';
import { countLineEnds } from './text.ts';

const MISPLACED_QUOTE = 'a cell has a stray quote. Put the whole cell in quotes, and double each quote inside it';
const PROBLEMS: Partial<Record<string, string>> = {
  CSV_QUOTE_NOT_CLOSED: 'a quote is opened and never closed. Close it, and double each quote inside the cell',
  CSV_MAX_RECORD_SIZE: 'the row is over 1 MiB, or a quote in it is never closed',
};

/** Passes each record straight to a callback. Read as a stream, the parser would drop buffered records on an error. */
class RecordParser extends Parser {
  readonly #onRecord: (cells: string[]) => void;

  constructor(options: Options, onRecord: (cells: string[]) => void) {
    super(options);
    this.#onRecord = onRecord;
    this.on('error', () => {});
  }

  override push(cells: string[] | null): boolean {
    if (cells) this.#onRecord(cells);
    return true;
  }

  /** Parses a chunk of text. Call it with no argument to end the input. */
  feed(text?: string): Promise<void> {
    return new Promise((resolve, reject) => {
      const done = (error?: Error | null) => (error ? reject(error) : resolve());
      if (text === undefined) this.end(done);
      else this.write(text, done);
    });
  }
}

/** Returns a check for rows whose cells do not line up with the headings, as happens after an unquoted delimiter. */
function alignmentCheck({ headings }: Header): (cells: string[]) => string | undefined {
  // Unnamed columns on the left are allowed, because spreadsheets use them for margins and row numbers.
  const [first, named] = [headings.findIndex(Boolean), headings.findLastIndex(Boolean) + 1];
  const lacksHeading = (cell: string, index: number) => cell !== '' && index > first && !headings[index];
  // The first good row sets the width, because some programs add a trailing delimiter to only the rows or the header.
  let width: number | undefined;
  return (cells) => {
    const unnamed = cells.findIndex(lacksHeading);
    if (unnamed < 0 && cells.length >= named && cells.length === (width ??= cells.length)) return undefined;
    const expected = width ?? headings.length;
    if (cells.length === expected) return `column ${unnamed + 1} has a value and no heading. Name it or empty it`;
    const mend =
      cells.length > expected ? 'Put quotes around a cell that holds the delimiter' : 'Complete or remove it';
    return `the row has ${cells.length} ${cells.length === 1 ? 'cell' : 'cells'} where the table has ${expected}. ${mend}`;
  };
}

/** The rows of a CSV or TSV file that starts with `head`. */
export async function* tableRows(
  head: string,
  rest: AsyncIterable<string>,
  shape: Shape,
  options: ReadOptions,
): AsyncIterable<Rows> {
  const header = findHeader(head, shape);
  const { above, headings, delimiter } = header;
  const headerLine = above.length + 1;
  if (above.some((line) => /[\p{L}\p{N}]/u.test(line))) {
    options.onNote?.(`The header is on line ${headerLine}. What is above it is left out.`);
  }
  const [read, misalignment] = [rowReader(shape, header, options), alignmentCheck(header)];
  // Files that were joined end to end repeat their header.
  const isHeader = (cells: string[]) => headings.length > 1 && headings.every((name, index) => name === cells[index]);

  const rows: Rows = [];
  let nextLine = headerLine;
  const parser = new RecordParser(
    { delimiter, record_delimiter: '\n', trim: true, relax_column_count: true, max_record_size: LIMITS.itemBytes },
    (written) => {
      const line = nextLine;
      for (const cell of written) nextLine += countLineEnds(cell);
      nextLine++;
      // Quoted cells are trimmed too, so that an item does not depend on whether the saving program chose to quote.
      const cells = written.map((cell) => cell.trim());
      if (line === headerLine || !cells.some(Boolean) || isHeader(cells)) return;
      const problem = misalignment(cells);
      rows.push(problem ? { line, problem } : read(cells, line));
    },
  );
  try {
    await parser.feed(head.slice(above.reduce((length, line) => length + line.length + 1, 0)));
    for await (const text of rest) {
      yield rows.splice(0);
      await parser.feed(text);
    }
    await parser.feed();
  } catch (error) {
    throw error instanceof CsvError ? new Unreadable(nextLine, PROBLEMS[error.code] ?? MISPLACED_QUOTE) : error;
  } finally {
    if (rows.length > 0) yield rows;
  }
}
