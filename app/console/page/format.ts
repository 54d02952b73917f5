const LOCALE = 'en-US';

export const whole = (value: number) => value.toLocaleString(LOCALE, { maximumFractionDigits: 0 });

export const compact = (value: number) =>
  value.toLocaleString(LOCALE, { notation: 'compact', maximumSignificantDigits: 3 });

export const counted = (count: number, noun: string) => `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;

/** One item can cost a fraction of a cent. */
export const dollars = (value: number) =>
  value.toLocaleString(LOCALE, { style: 'currency', currency: 'USD', maximumFractionDigits: value < 0.1 ? 4 : 2 });

export const clock = (time: string, timeStyle: 'short' | 'medium' = 'short') =>
  new Date(time).toLocaleTimeString('en-GB', { timeStyle });

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

export function duration(ms: number): string {
  // Two of a unit at least, because "1 h" would stand for anything up to two.
  const [name, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ['s', 1000];
  return `${Math.floor(Math.max(ms, 0) / size)} ${name}`;
}

export function relative(time: string): string {
  const ms = Date.parse(time) - Date.now();
  if (Math.abs(ms) < 10_000) return 'just now';
  return ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`;
}

export const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** Characters that hide or reorder text could make an approver read another call than the one that would run. */
const INVISIBLE = /(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** The escapes are JSON's, so JSON stays JSON with the same value. */
export const visible = (text: string) =>
  text.replaceAll(INVISIBLE, (found) =>
    found
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );

/** Lays JSON out by moving white space only. Parsing it would round long numbers. */
export function layOut(json: string, oneLine = false): string {
  let depth = 0;
  const gap = () => (oneLine ? ' ' : `\n${'  '.repeat(Math.max(depth, 0))}`);
  return json.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === '{' || token === '[') return (depth++, token + gap());
    if (token === '}' || token === ']') return (depth--, gap() + token);
    if (token === ',') return token + gap();
    return token === ':' ? ': ' : token.trim();
  });
}
