import { capitalized, duration, printable } from '../../../wording/index.ts';

export { capitalized, counted, dollars, duration, issueText, tokensText } from '../../../wording/index.ts';

const LOCALE = 'en-US';

export const whole = (value: number) => value.toLocaleString(LOCALE, { maximumFractionDigits: 0 });

export const compact = (value: number) =>
  value.toLocaleString(LOCALE, { notation: 'compact', maximumSignificantDigits: 3 });

export const clock = (time: string, timeStyle: 'short' | 'medium' = 'short') =>
  new Date(time).toLocaleTimeString('en-GB', { timeStyle });

export function relative(time: string): string {
  const ms = Date.parse(time) - Date.now();
  if (Math.abs(ms) < 10_000) return 'just now';
  return ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`;
}

/** A name from a schema in words: `order_id` and `orderId` become "Order ID". */
export const labelOf = (name: string) =>
  capitalized(
    name
      .replaceAll(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
      .replaceAll(/[_-]+/g, ' ')
      .toLowerCase()
      .replaceAll(/\b(id|url|sku)\b/g, (word) => word.toUpperCase())
      .trim(),
  ) || name;

/** Escapes invisible characters as `printable` does, but keeps line breaks, which are harmless on a page. */
export const visible = (text: string) => text.split('\n').map(printable).join('\n');

/** Formats JSON text by changing only its white space, because parsing it would round long numbers. */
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
