import { parseJson } from '../../src/core/json.ts';
import type { JsonType } from '../../src/core/schema/keywords.ts';
import type { Shape } from '../../src/core/schema/shape.ts';
import type { Conventions } from './conventions.ts';
import { dateReader } from './dates.ts';
import { DIGITS_DROPPED, FIRST_SHORTENED, numberReader, shortenedExponent } from './numbers.ts';
import { BadCell, type ReadOptions } from './rows.ts';

export interface Dialect extends ReadOptions {
  delimiter: string;
  conventions: Conventions;
}

const SPREADSHEET_ERROR = /^#(N\/A|(DIV\/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|NAME\?)$/;
const VALUE_LOST = new BadCell('is a spreadsheet’s error, so its value is lost. Mend the cell');

const TRUTHS = new Map(Object.entries({ true: true, yes: true, 1: true, false: false, no: false, 0: false }));

export const truthOf = (cell: string) => TRUTHS.get(cell.toLowerCase());

const WANTED: Record<JsonType, string> = {
  string: 'one of the schema’s options',
  integer: 'a whole number in digits',
  number: 'a number with no unit',
  boolean: 'true or false',
  null: 'empty',
  array: 'a JSON array, such as ["a","b"]',
  object: 'a JSON object',
};

function readText(cell: string): string | BadCell {
  // The length is tested first, because this runs for every cell of text.
  if (cell.length > 24) return cell;
  if (SPREADSHEET_ERROR.test(cell)) return VALUE_LOST;
  return shortenedExponent(cell) >= FIRST_SHORTENED ? DIGITS_DROPPED : cell;
}

/** Reads a date, one of the options that the schema lists, or any text, whichever the text forms of a shape take. */
function textReader(forms: Shape, readDate: ((cell: string) => unknown) | undefined): (cell: string) => unknown {
  const options = forms.flatMap(({ values = [] }) => values.filter((value) => typeof value === 'string'));
  const readOther = readDate ?? (forms.some(({ values }) => !values) ? readText : undefined);
  if (readOther) return options.length > 0 ? (cell) => (options.includes(cell) ? cell : readOther(cell)) : readOther;
  const loose = (text: string) => text.normalize('NFKC').toLowerCase();
  return (cell) => {
    const [only, another] = options.includes(cell) ? [cell] : options.filter((each) => loose(each) === loose(cell));
    return another === undefined ? only : undefined;
  };
}

function readJson(cell: string, opening: string): unknown {
  try {
    return cell.startsWith(opening) ? parseJson(cell) : undefined;
  } catch {
    return undefined;
  }
}

const isValue = (reading: unknown) => reading !== undefined && !(reading instanceof BadCell);

export function typesOf(shape: Shape): JsonType[] {
  return [...new Set(shape.flatMap((form) => form.types ?? 'string'))];
}

/** Turns a cell that is not empty into a value of a type that the schema allows there, or into a `BadCell`. */
export function cellReader(shape: Shape, dialect: Dialect): (cell: string) => unknown {
  const choose = dialect.conventions.forColumn();
  const textual = shape.filter((form) => form.types?.includes('string') ?? true);
  const unlisted = textual.filter(({ values }) => !values);
  const readDate = dateReader(unlisted, dialect, choose);
  const allowed = typesOf(shape);
  // Drop the types that would make a cell ambiguous: "null" in a text column is text, and an integer is also a number.
  const needless = (type: JsonType) =>
    (type === 'null' && allowed.includes('string') && !readDate) || (type === 'integer' && allowed.includes('number'));
  const types = allowed.filter((type) => !needless(type));
  /** Each reader returns `undefined` for a cell that is not of its type. */
  const readers: Record<JsonType, (cell: string) => unknown> = {
    string: textReader(textual, readDate),
    integer: numberReader(true, dialect.delimiter, dialect.decimal, choose),
    number: numberReader(false, dialect.delimiter, dialect.decimal, choose),
    boolean: truthOf,
    null: (cell) => (/^null$/i.test(cell) ? null : undefined),
    array: (cell) => readJson(cell, '['),
    object: (cell) => readJson(cell, '{'),
  };
  // Text that is none of the options is passed on, as the item's check says which they are.
  if (types.join() === 'string') return (cell) => readers.string(cell) ?? cell;

  const unfit = new BadCell(`must be ${types.map((type) => WANTED[type]).join(' or ')}`);
  const [only, another] = types.map((type) => readers[type]);
  if (only && !another && types[0] !== 'null') return (cell) => only(cell) ?? unfit;
  return (cell) => {
    let readings = types.map((type) => readers[type](cell));
    // A cell that is no date may still be of another type.
    if (readDate && readings.some(isValue)) readings = readings.map((each) => (isValue(each) ? each : undefined));
    const found = readings.filter((reading) => reading !== undefined);
    if (found.length < 2) return found.length === 0 ? unfit : found[0];
    const alternatives = types.filter((_, index) => readings[index] !== undefined).join(' or ');
    return new BadCell(`could be ${alternatives}. Give the field one type in the item schema, or use JSON Lines`);
  };
}
