import { CsvError, Parser, type Options } from 'csv-parse';
import { parse } from 'csv-parse/sync';
import { LIMITS } from '../../src/core/limits.ts';
import { Unreadable, type Quotes } from './rows.ts';
import { countLineEnds } from './text.ts';

const QUOTE = 34;
const OR_TEXT = 'If quotes in this file are only text, give --quotes text';
const STRAY_QUOTE = `a cell has a stray quote. Put the whole cell in quotes, and double each quote inside it. ${OR_TEXT}`;
const MERGED_ROWS = `a quote opens a cell that takes in what look like further rows. ${OR_TEXT}. If it is one cell, give --quotes enclose`;
const PROBLEMS: Partial<Record<string, string>> = {
  CSV_QUOTE_NOT_CLOSED: `a quote is opened and never closed. Close it, and double each quote inside the cell. ${OR_TEXT}`,
  CSV_MAX_RECORD_SIZE: 'the row is over 1 MiB, or a quote in it is never closed',
};

/** A quote in the middle of a cell, as in `a 27" screen`, is text. Tab-separated files often quote nothing at all. */
export const parserOptions = (delimiter: string, quotes: Quotes | undefined): Options => ({
  delimiter,
  record_delimiter: '\n',
  quote: quotes === 'text' ? null : '"',
  relax_quotes: true,
  relax_column_count: true,
  ltrim: true,
  rtrim: delimiter !== '\t',
  max_record_size: LIMITS.itemBytes,
});

/**
 * Splits a table's text into records, and refuses those in which a stray quote has joined cells or rows. It passes
 * each record straight to a callback. Read as a stream, the parser would drop buffered records on an error.
 */
export class RecordParser extends Parser {
  readonly #delimiter: string;
  readonly #quotes: Quotes | undefined;
  readonly #onRecord: (cells: string[], line: number) => void;
  #line: number;
  /** The input from `#keptFrom` on. It includes the current record, which starts at `#recordStart`. */
  #kept = Buffer.alloc(0);
  #keptFrom = 0;
  #recordStart = 0;
  #fault: Unreadable | undefined;

  constructor(
    { delimiter, quotes, line }: { delimiter: string; quotes: Quotes | undefined; line: number },
    onRecord: (cells: string[], line: number) => void,
  ) {
    super(parserOptions(delimiter, quotes));
    [this.#delimiter, this.#quotes, this.#line, this.#onRecord] = [delimiter, quotes, line, onRecord];
    this.on('error', () => {});
  }

  override push(cells: string[] | null): boolean {
    if (!cells || this.#fault) return true;
    let [lineEnds, hasLeadingQuote] = [0, false];
    for (const cell of cells) {
      lineEnds += countLineEnds(cell);
      hasLeadingQuote ||= cell.charCodeAt(0) === QUOTE;
    }
    try {
      if (lineEnds > 0 || hasLeadingQuote) this.#checkQuotes(cells.length, lineEnds > 0, hasLeadingQuote);
      this.#onRecord(cells, this.#line);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      this.#fault = error;
    }
    this.#line += lineEnds + 1;
    this.#recordStart = this.info.bytes;
    return true;
  }

  /** Parses a chunk of text. Call it with no argument to end the input. */
  async feed(text?: string): Promise<void> {
    const bytes = Buffer.from(text ?? '');
    this.#kept = Buffer.concat([this.#kept.subarray(this.#recordStart - this.#keptFrom), bytes]);
    this.#keptFrom = this.#recordStart;
    const error = await new Promise<Error | null | undefined>((done: (error?: Error | null) => void) =>
      text === undefined ? this.end(done) : this.write(bytes, done),
    );
    if (this.#fault) throw this.#fault;
    if (error)
      throw error instanceof CsvError ? new Unreadable(this.#line, PROBLEMS[error.code] ?? STRAY_QUOTE) : error;
  }

  #checkQuotes(width: number, spansLines: boolean, hasLeadingQuote: boolean): void {
    const delimiter = this.#delimiter;
    if (this.#quotes === 'text') return;
    const text = this.#kept.toString('utf8', this.#recordStart - this.#keptFrom, this.info.bytes - this.#keptFrom);
    // The lenient parser leaves the opening quote in a cell that was closed too early. A strict one tells if this was.
    if (hasLeadingQuote && (spansLines || delimiter !== '\t')) {
      try {
        parse(text, { delimiter, trim: true });
      } catch {
        throw new Unreadable(this.#line, STRAY_QUOTE);
      }
    }
    if (spansLines && !this.#quotes && looksLikeRows(text, delimiter, width)) {
      throw new Unreadable(this.#line, MERGED_ROWS);
    }
  }
}

const formOf = (cell = '') => cell.replaceAll(/\d+/g, '0');

/** Whether each line of a record would be a whole row, if its quotes were text. */
function looksLikeRows(text: string, delimiter: string, width: number): boolean {
  const lines = text.split('\n').flatMap((line) => (line.trim() ? [line.split(delimiter)] : []));
  if (width < 2 || lines.length < 2 || lines.some(({ length }) => length < width)) return false;
  if (delimiter === '\t') return true;
  // Prose has commas too, so here it also takes a column of ids or numbers that goes on from line to line.
  return Array.from({ length: width }).some((_, column) => {
    const [first = '', ...others] = lines.map((cells) => formOf(cells.at(column < width - 1 ? column : -1)));
    return first.includes('0') && others.every((form) => form === first);
  });
}
