import type { Shape } from '../../src/core/schema/shape.ts';
import { rowReader } from './columns.ts';
import { Conventions } from './conventions.ts';
import { demandRequired, findHeader, laterHeaderTest } from './header.ts';
import { OtherRows } from './other-rows.ts';
import type { BadRow, ReadOptions, Rows } from './rows.ts';
import { RecordParser } from './table-records.ts';

/** How far the reading goes on past an ambiguous cell, in search of one that settles it. The rows wait in memory. */
const LOOK_AHEAD_CHARACTERS = 16 * 1024 * 1024;
const MOST_NOTES = 20;

/** Returns a check for rows whose cells do not line up with the headings, as happens after an unquoted delimiter. */
function alignmentCheck(headings: string[]): (cells: string[]) => string | undefined {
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

/** Quoted cells are trimmed too, so that an item does not depend on whether the saving program chose to quote. */
function tidy(written: string): string {
  const cell = written.trim();
  // Exports write ="007" to stop a spreadsheet from reading the text as a number.
  return cell.startsWith('="') ? cell.replace(/^="([^"]*)"$/, '$1') : cell;
}

/** Keeps rows in order while one of them waits for a later row to show what it means. */
class RowQueue {
  readonly #rows: Rows = [];
  readonly #readAgain = new Map<Rows[number], () => Rows[number]>();

  add(row: Rows[number], readAgain?: () => Rows[number]): void {
    this.#rows.push(row);
    if (readAgain && mayClear(row)) this.#readAgain.set(row, readAgain);
  }

  get isWaiting(): boolean {
    return this.#readAgain.size > 0;
  }

  /** Takes the rows up to the first that still waits. */
  take(): Rows {
    for (let at = 0; this.isWaiting; at++) {
      const earlier = this.#rows[at] as Rows[number];
      const row = this.#readAgain.get(earlier)?.() ?? earlier;
      if (mayClear(row)) return this.#rows.splice(0, at);
      this.#readAgain.delete(earlier);
      this.#rows[at] = row;
    }
    return this.#rows.splice(0);
  }
}

const mayClear = (row: Rows[number]) => 'mayClear' in row && row.mayClear;

/** Passes on each different note once, and no more of them than a person would read. */
function noteOnce(onNote: ReadOptions['onNote']): (note: string) => void {
  const given = new Set<string>();
  return (note) => {
    if (given.size > MOST_NOTES || given.has(note)) return;
    onNote?.(given.add(note).size > MOST_NOTES ? 'Further notes about the table are not shown.' : note);
  };
}

/** The rows of a CSV or TSV file that starts with `head`. */
export async function* tableRows(
  head: string,
  rest: AsyncIterable<string>,
  shape: Shape,
  options: ReadOptions,
): AsyncIterable<Rows> {
  const { above, headings, delimiter } = findHeader(head, shape, options.quotes);
  const [firstLine, conventions, onNote] = [above.length + 1, new Conventions(), noteOnce(options.onNote)];
  if (above.some((line) => /[\p{L}\p{N}]/u.test(line))) {
    onNote(`The header is on line ${firstLine}. What is above it is left out.`);
  }
  const sectionUnder = (names: string[], headerLine: number) => ({
    read: rowReader(shape, names, { ...options, onNote, delimiter, conventions, headerLine }),
    misalignment: alignmentCheck(names),
    isHeader: laterHeaderTest(names, shape),
    others: new OtherRows(),
  });
  let section = sectionUnder(headings, firstLine);
  let ifLast: BadRow | undefined;
  let ifFollowed: BadRow | undefined;
  const queue = new RowQueue();
  const endSection = () => ifLast && queue.add(ifLast);

  const parser = new RecordParser({ delimiter, quotes: options.quotes, line: firstLine }, (written, line) => {
    const cells = written.map(tidy);
    if (line === firstLine || !cells.some(Boolean)) return;
    if (section.isHeader(cells)) {
      endSection();
      demandRequired(cells, shape, line);
      [section, ifLast, ifFollowed] = [sectionUnder(cells, line), undefined, undefined];
      return onNote(`Line ${line} is another header. It names the columns of the rows below it.`);
    }
    const { read, misalignment, others } = section;
    const other = others.see(cells);
    if (other?.problemIfFollowed) ifFollowed ??= { line, problem: other.problemIfFollowed };
    if (other?.kind) return onNote(`Line ${line} is left out, as it is ${other.kind}.`);
    if (ifFollowed) queue.add(ifFollowed);
    ifFollowed = undefined;
    const problem = misalignment(cells) ?? (other?.ifLast ? undefined : other?.problem);
    const row = problem ? { line, problem } : read(cells, line);
    // A doubtful row is still given, because only the end of the table can show that it was the last.
    const continuesRemark = ifLast && cells.filter(Boolean).length === 1;
    if (!continuesRemark) ifLast = other?.problem && !('problem' in row) ? { line, problem: other.problem } : undefined;
    queue.add(row, () => read(cells, line));
  });
  try {
    await parser.feed(head.slice(above.reduce((length, line) => length + line.length + 1, 0)));
    let lookedAhead = 0;
    for await (const text of rest) {
      yield queue.take();
      lookedAhead = queue.isWaiting ? lookedAhead + text.length : 0;
      conventions.isFinal ||= lookedAhead > LOOK_AHEAD_CHARACTERS;
      await parser.feed(text);
    }
    await parser.feed();
    endSection();
  } finally {
    conventions.isFinal = true;
    const rows = queue.take();
    if (rows.length > 0) yield rows;
  }
}
