import { parse } from 'csv-parse/sync';
import type { Shape } from '../../src/core/schema/shape.ts';
import { fieldOf, fold, namesOf, requiredOf } from './fields.ts';
import { Unreadable, type Quotes } from './rows.ts';
import { parserOptions } from './table-records.ts';

const DELIMITERS = [',', ';', '\t', '|'];
/** A table of one column is parsed with this control character as its delimiter, so that commas stay in the text. */
const NO_DELIMITER = '\x1f';
const LINES_SEARCHED = 50;
const MOST_HEADER_LINES = 10;

export interface Header {
  /** The lines above the header, such as a title. */
  above: string[];
  delimiter: string;
  headings: string[];
}

function cellsOf(text: string, delimiter: string, quotes: Quotes | undefined): string[] {
  try {
    return (parse(text, { ...parserOptions(delimiter, quotes), to: 1 })[0] ?? []).map((cell) => cell.trim());
  } catch {
    return [];
  }
}

const namedBy = (headings: string[], shape: Shape) =>
  new Set(
    headings.map((heading) => fieldOf(shape, heading)).flatMap((field) => (field?.declared ? [field.path[0]] : [])),
  );

export function demandRequired(headings: string[], shape: Shape, line: number): void {
  const named = namedBy(headings, shape);
  const missing = requiredOf(shape).filter((name) => !named.has(name));
  if (missing.length === 0) return;
  throw new Unreadable(
    line,
    `the header has no column ${missing.join(', ')}, which the item requires. Add or rename it`,
  );
}

/** Returns a test for a later header, as in files that were joined end to end. Its columns may be others. */
export function laterHeaderTest(headings: string[], shape: Shape): (cells: string[]) => boolean {
  if (headings.length === 1) return (cells) => cells[0] === headings[0];
  const known = new Set([...headings, ...namesOf(shape)].map(fold).filter(Boolean));
  // Folding every cell of every row would be slow, so one expression first finds the cells that could be names.
  const spread = (name: string) =>
    name.replaceAll(/./gu, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}[\\s_-]*`);
  const couldBeName = new RegExp(`^(?:${[...known].map(spread).join('|')})$`, 'iu');
  const fields = Math.max(namedBy(headings, shape).size, 2);
  return (cells) => {
    if (cells[0] === headings[0] && headings.every((name, index) => name === cells[index])) return true;
    let alike = 0;
    for (const cell of cells) if (couldBeName.test(cell)) alike++;
    if (alike < 2 || new Set(cells.filter((cell) => known.has(fold(cell))).map(fold)).size < 2) return false;
    return cells.every((cell) => !cell || known.has(fold(cell))) || namedBy(cells, shape).size >= fields;
  };
}

/** Finds the line and the delimiter that name the most of the item's fields. In a tie, the earlier line wins. */
export function findHeader(head: string, shape: Shape, quotes: Quotes | undefined): Header {
  const lines = head.split('\n', LINES_SEARCHED);
  const candidates = lines.flatMap((line, index) =>
    DELIMITERS.map((delimiter) => {
      // A quoted heading may be wrapped over several lines.
      const isOpen = line.split('"').length % 2 === 0;
      const text = isOpen ? lines.slice(index, index + MOST_HEADER_LINES).join('\n') : line;
      const headings = cellsOf(text, delimiter, quotes);
      return { index, delimiter, headings, named: namedBy(headings, shape) };
    }).filter(({ headings }) => headings.some(Boolean)),
  );
  const [best] = candidates.toSorted(
    (a, b) => b.named.size - a.named.size || a.index - b.index || b.headings.length - a.headings.length,
  );

  const [names, required] = [namesOf(shape), requiredOf(shape)];
  const line = (best?.index ?? 0) + 1;
  if (!best || (best.named.size === 0 && names.length > 0)) {
    const wanted = (required.length > 0 ? required : names).join(', ');
    throw new Unreadable(
      line,
      `this is neither JSON nor a header that names the item’s fields. Add one with ${wanted}`,
    );
  }
  // In joined files, a later header may name more fields than the first, whose rows must not be taken for a title.
  const isUsable = ({ delimiter, headings, named }: typeof best) =>
    delimiter === best.delimiter &&
    headings.filter(Boolean).length > 1 &&
    (required.length > 0 ? required.every((name) => named.has(name)) : named.size > 1);
  const { index, delimiter, headings } = candidates.find(isUsable) ?? best;
  demandRequired(headings, shape, line);
  return { above: lines.slice(0, index), headings, delimiter: headings.length > 1 ? delimiter : NO_DELIMITER };
}
