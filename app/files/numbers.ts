import { parseJson } from '../../src/core/json.ts';
import type { Chooser, Question } from './conventions.ts';
import { BadCell, type DecimalMark } from './rows.ts';

const GIVE_MARK = 'Give --decimal "." or --decimal ","';
const DECIMAL_MARK: Question = {
  ambiguous: `could have a decimal mark or a thousands separator. ${GIVE_MARK}`,
  mixed: `has another decimal mark than the numbers above it. ${GIVE_MARK}`,
};

export const DIGITS_DROPPED = new BadCell(
  'has an exponent, so a spreadsheet has dropped digits. Format the column as text, and export it again from its source',
);

const TOO_PRECISE = new BadCell(
  'has more digits than a number can keep. Round it, or make the field a string in the item schema',
);

/** Digits are grouped in threes, or as in India, in twos before the last three. */
const spelling = (mark: string, group: string) =>
  new RegExp(
    `^([-+−]?)(\\d*|[1-9]\\d{0,2}([${group}'’\\p{Zs}])\\d{3}(?:\\3\\d{3})*|[1-9]\\d?(?:[${group}]\\d\\d)+[${group}]\\d{3})` +
      `(?:[${mark}](\\d+))?(e[-+]?\\d+)?$`,
    'iu',
  );

const SPELLINGS = { '.': spelling('.', ','), ',': spelling(',', '.') };
const PLAIN_FRACTION = /^\d{1,13}\.\d\d?$/;
export const DECIMAL_MARKS = ['.', ','] as const;

/** Rewrites a cell as a JSON number, or returns `undefined` if it is not a number under this decimal mark. */
export function plainNumber(cell: string, mark: DecimalMark): string | undefined {
  const [, sign, whole, separator, fraction = '', exponent = ''] = SPELLINGS[mark].exec(cell) ?? [];
  if ((!whole && !fraction) || (separator && exponent)) return undefined;
  const digits = whole?.replaceAll(/\D/g, '').replace(/^0+/, '') || '0';
  return `${sign && sign !== '+' ? '-' : ''}${digits}${/[1-9]/.test(fraction) ? `.${fraction}` : ''}${exponent}`;
}

/** Rewrites full-width digits, and the accountants' ways of writing a negative number: `(12)` and `12-`. */
export function usualForm(cell: string): string {
  if (!/[)\-\uff0b-\uff19]/.test(cell)) return cell;
  const narrow = cell.replaceAll(/[\uff0b-\uff19]/g, (character) => character.normalize('NFKC'));
  return narrow.replace(/^\((\d.*)\)$|^(\d.*)-$/, '-$1$2');
}

/** Returns the exponent of a number that is written as spreadsheets do, with fewer digits than its whole part needs. */
export function shortenedExponent(cell: string): number {
  if (!cell.includes('E+')) return 0;
  const [, fraction = '', exponent = 0] = /^-?\d(?:[.,](\d+))?E\+(\d{2,3})$/.exec(cell) ?? [];
  return fraction.length < Number(exponent) ? Number(exponent) : 0;
}

/** Spreadsheets shorten any number of twelve digits or more, unless told not to. */
export const FIRST_SHORTENED = 11;
/** Above 64 bits, a number is a measurement, whose exponent was probably meant. */
const LAST_SHORTENED = 19;

/** The most digits that `toPrecision` writes. */
const MOST_DIGITS = 100;

function significantDigits(text: string): string {
  return /[1-9](?:\d*[1-9])?/.exec(text.replace(/e.*/i, '').replace('.', ''))?.[0] ?? '';
}

/** Whether the nearest double gives back the written digits, as it does for any double that a program has printed. */
function keepsDigits(text: string): boolean {
  const [number, written] = [Number(text), significantDigits(text)];
  if (written === significantDigits(String(number))) return true;
  if (written.length > MOST_DIGITS) return false;
  // Where the next digit is a final 5, C may round down, while `toPrecision` always rounds up.
  const isTie = significantDigits(number.toPrecision(MOST_DIGITS)) === `${written}5`;
  return isTie || written === significantDigits(number.toPrecision(written.length));
}

/** Returns a function that reads a cell as a number, or gives `undefined` if it is none. */
export function numberReader(whole: boolean, delimiter: string, decimal: DecimalMark | undefined, choose: Chooser) {
  const marks = decimal ? [decimal] : DECIMAL_MARKS;
  return (written: string): unknown => {
    if (/^[1-9]\d*$/.test(written)) return parseJson(written);
    // The commonest fractions skip the slower reading below. Three digits after the point could be thousands.
    if (!whole && decimal !== ',' && PLAIN_FRACTION.test(written)) {
      const text = choose(DECIMAL_MARK, [['.', written]]);
      return typeof text === 'string' ? Number(text) : text;
    }
    const cell = usualForm(written);
    const exponent = shortenedExponent(cell);
    if (whole ? exponent > 0 : exponent >= FIRST_SHORTENED && exponent <= LAST_SHORTENED) return DIGITS_DROPPED;

    const readings: [string, string][] = [];
    for (const mark of marks) {
      const reading = plainNumber(cell, mark);
      if (reading) readings.push([mark, reading]);
    }
    // In a comma-separated file, a single point is taken as a decimal point, because that is how programs write it.
    const text = choose(DECIMAL_MARK, readings, delimiter === ',' && !whole && cell.includes('.') ? '.' : undefined);
    if (typeof text !== 'string') return text;
    if (!/[.e]/i.test(text)) return parseJson(text);
    if (!whole) return keepsDigits(text) ? parseJson(text) : TOO_PRECISE;
    if (!/e/i.test(text) || !Number.isInteger(Number(text))) return undefined;
    if (Math.abs(Number(text)) >= 1e15) return DIGITS_DROPPED;
    return keepsDigits(text) ? Number(text) : TOO_PRECISE;
  };
}
