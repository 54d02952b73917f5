import { parseJson } from '../../src/core/json.ts';
import type { JsonType } from '../../src/core/schema/keywords.ts';
import type { Shape } from '../../src/core/schema/shape.ts';
import { numberReadings } from './numbers.ts';
import type { DecimalMark } from './rows.ts';

/** Says why a cell cannot be read. The column's name is put in front of `problem` to make a sentence. */
export class BadCell {
  readonly problem: string;

  constructor(problem: string) {
    this.problem = problem;
  }
}

export interface Dialect {
  delimiter: string;
  decimal: DecimalMark | undefined;
}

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

function readNumber(cell: string, whole: boolean, { delimiter, decimal }: Dialect): unknown {
  // In a comma-separated file, a single point is taken as a decimal point, because that is how programs write it.
  const known = decimal ?? (delimiter === ',' && /^[^.,]*\.\d+$/.test(cell) && !whole ? '.' : undefined);
  const [reading, otherReading] = numberReadings(cell, known);
  if (otherReading)
    return new BadCell('could have a decimal mark or a thousands separator. Give --decimal "." or --decimal ","');
  if (!reading || (whole && /[.e]/i.test(reading))) {
    return whole && /e/i.test(reading ?? '')
      ? new BadCell('has an exponent, so digits may have been lost. Format the column as text and export it again')
      : undefined;
  }
  return parseJson(reading);
}

function readJson(cell: string, opening: string): unknown {
  try {
    return cell.startsWith(opening) ? parseJson(cell) : undefined;
  } catch {
    return undefined;
  }
}

/** Each reader returns `undefined` for a cell that is not of its type. */
const READERS: Record<JsonType, (cell: string, dialect: Dialect) => unknown> = {
  string: (cell) => cell,
  integer: (cell, dialect) => readNumber(cell, true, dialect),
  number: (cell, dialect) => readNumber(cell, false, dialect),
  boolean: truthOf,
  null: (cell) => (/^null$/i.test(cell) ? null : undefined),
  array: (cell) => readJson(cell, '['),
  object: (cell) => readJson(cell, '{'),
};

export function typesOf(shape: Shape): JsonType[] {
  return [...new Set(shape.flatMap((form) => form.types ?? 'string'))];
}

/** Turns a cell that is not empty into a value of a type that the schema allows there, or into a `BadCell`. */
export function cellReader(shape: Shape, dialect: Dialect): (cell: string) => unknown {
  const allowed = typesOf(shape);
  // Drop the types that would make a cell ambiguous: "null" in a text column is text, and an integer is also a number.
  const needless = (type: JsonType) =>
    (type === 'null' && allowed.includes('string')) || (type === 'integer' && allowed.includes('number'));
  const types = allowed.filter((type) => !needless(type));
  if (types.join() === 'string') return (cell) => cell;

  const textual = shape.filter((form) => form.types?.includes('string') ?? true);
  const mayBeText = (cell: string) => textual.some(({ values }) => values?.includes(cell) ?? true);
  const unfit = new BadCell(`must be ${types.map((type) => WANTED[type]).join(' or ')}`);
  return (cell) => {
    const fitting = types.filter((type) => type !== 'string' || mayBeText(cell));
    const readings = fitting.map((type) => READERS[type](cell, dialect));
    const found = readings.filter((reading) => reading !== undefined);
    if (found.length < 2) return found.length === 0 ? unfit : found[0];
    const alternatives = fitting.filter((_, index) => readings[index] !== undefined).join(' or ');
    return new BadCell(`could be ${alternatives}. Give the field one type in the item schema, or use JSON Lines`);
  };
}
