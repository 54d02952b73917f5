import { parse, stringify } from 'lossless-json';

/** Only text with a run of 16 digits can contain an integer that a double would round. */
const LONG_NUMBER = /\d{16}/;
const WHOLE_NUMBER = /^(-?\d+)(?:\.0+)?$/;

function parseNumber(text: string): number | bigint {
  const number = Number(text);
  const digits = Number.isSafeInteger(number) ? undefined : WHOLE_NUMBER.exec(text)?.[1];
  return digits === undefined ? number : BigInt(digits);
}

/** `JSON.parse`, except that an integer beyond 2^53 becomes a bigint. Its errors quote the text: never log them. */
export function parseJson(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

/**
 * `JSON.stringify` throws on a bigint, and throwing is slow. Searching a value for bigints first is cheaper, but is
 * wasted on pipelines that have none, so the search starts only after the first such error.
 */
let hasMetBigint = false;

function containsBigint(value: unknown): boolean {
  return typeof value === 'object' && value ? Object.values(value).some(containsBigint) : typeof value === 'bigint';
}

/** `JSON.stringify`, except that a bigint is written as an exact integer. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    if (!hasMetBigint || !containsBigint(value)) return JSON.stringify(value, null, indent);
  } catch {
    hasMetBigint = true;
  }
  return stringify(value, null, indent) as string;
}

/** The same text for the same data, whatever the order of its properties. */
export function canonicalJson(value: unknown): string {
  if (typeof value === 'bigint') return value.toString();
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  if (!isObject(value)) return JSON.stringify(value) ?? 'null';
  const members = Object.keys(value)
    .filter((name) => value[name] !== undefined)
    .sort()
    .map((name) => `${JSON.stringify(name)}:${canonicalJson(value[name])}`);
  return `{${members.join(',')}}`;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Follows a path of property names into a value. Gives `undefined` if the path leads nowhere. */
export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((at, name) => (isObject(at) ? at[name] : undefined), value);
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Parses UTF-8 JSON, with or without a byte order mark. Throws on invalid UTF-8. */
export function parseJsonBytes(bytes: Uint8Array): unknown {
  return parseJson(utf8.decode(bytes));
}

/** A copy made through JSON, which is what a reader would get if the value were published. */
export function copyJson(value: unknown): unknown {
  return value === undefined ? undefined : parseJson(stringifyJson(value));
}

/** A deep copy of arrays and plain objects. Anything else, such as a Date, is shared. */
export function cloneData<T>(value: T): T {
  if (Array.isArray(value)) return value.map(cloneData) as T;
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const copy: Record<string, unknown> = { ...value };
  for (const name in copy) if (typeof copy[name] === 'object') copy[name] = cloneData(copy[name]);
  return copy as T;
}
