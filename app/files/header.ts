import { parse } from 'csv-parse/sync';
import type { Shape } from '../../src/core/schema/shape.ts';
import { fieldOf, namesOf, requiredOf } from './fields.ts';
import { Unreadable } from './rows.ts';

const DELIMITERS = [',', ';', '\t', '|'];
/** A table of one column is parsed with this control character as its delimiter, so that commas stay in the text. */
const NO_DELIMITER = '\x1f';
const LINES_SEARCHED = 50;

export interface Header {
  /** The lines above the header, such as a title. */
  above: string[];
  delimiter: string;
  headings: string[];
}

function cellsOf(line: string, delimiter: string): string[] {
  try {
    return (parse(line, { delimiter, trim: true })[0] ?? []).map((cell) => cell.trim());
  } catch {
    return [];
  }
}

/** Finds the line and the delimiter that name the most of the item's fields. In a tie, the earlier line wins. */
export function findHeader(head: string, shape: Shape): Header {
  const lines = head.split('\n', LINES_SEARCHED);
  const candidates = lines.flatMap((line, index) =>
    DELIMITERS.map((delimiter) => {
      const headings = cellsOf(line, delimiter);
      const fields = headings.map((heading) => fieldOf(shape, heading)).filter((field) => field?.declared);
      return { index, delimiter, headings, named: new Set(fields.map((field) => field?.path[0])) };
    }).filter(({ headings }) => headings.some(Boolean)),
  );
  const [best] = candidates.sort(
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
  const missing = required.filter((name) => !best.named.has(name));
  if (missing.length > 0) {
    throw new Unreadable(
      line,
      `the header has no column ${missing.join(', ')}, which the item requires. Add or rename it`,
    );
  }
  const { index, delimiter, headings } = best;
  return { above: lines.slice(0, index), headings, delimiter: headings.length > 1 ? delimiter : NO_DELIMITER };
}
