import type { DecimalMark } from './rows.ts';

const spelling = (mark: string, group: string) =>
  new RegExp(
    `^([-+−]?)(\\d*|[1-9]\\d{0,2}([${group}'’\\p{Zs}])\\d{3}(?:\\3\\d{3})*)(?:[${mark}](\\d+))?(e[-+]?\\d+)?$`,
    'iu',
  );

const SPELLINGS = { '.': spelling('.', ','), ',': spelling(',', '.') };

/** Rewrites a cell as a JSON number, or returns `undefined` if it is not a number under this decimal mark. */
function plain(cell: string, mark: DecimalMark): string | undefined {
  const [, sign, whole, , fraction = '', exponent = ''] = SPELLINGS[mark].exec(cell) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = whole?.replaceAll(/\D/g, '').replace(/^0+/, '') || '0';
  return `${sign && sign !== '+' ? '-' : ''}${digits}${/[1-9]/.test(fraction) ? `.${fraction}` : ''}${exponent}`;
}

/** Lists the numbers that a cell could mean, as JSON text. "1,234" has two unless the decimal mark is known. */
export function numberReadings(cell: string, decimal: DecimalMark | undefined): string[] {
  if (/^[1-9]\d*$/.test(cell)) return [cell];
  const readings = (decimal ? [decimal] : (['.', ','] as const)).flatMap((mark) => plain(cell, mark) ?? []);
  return [...new Set(readings)];
}
