import { stringify } from 'lossless-json';

/** Only text with a run of 16 digits can contain an integer that a double would round. */
const LONG_NUMBER = /\d{16}/;
/** A whole number of that length. Strings are matched too, so that the digits within them are passed over. */
const STRING_OR_LONG_INTEGER = /"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\d.eE+-])(-?\d{16,})(?:\.0+)?(?![\d.eE])/g;

/** `JSON.parse`, except that an integer beyond 2^53 becomes a bigint. Its errors quote the text: never log them. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!LONG_NUMBER.test(text)) return value;
  // Parsing twice natively is much cheaper than an exact parser in JavaScript, which builds each string by the letter.
  let hasRounded = false;
  const quoted = text.replace(STRING_OR_LONG_INTEGER, (token, digits?: string) => {
    if (digits === undefined || Number.isSafeInteger(Number(digits))) return token;
    hasRounded = true;
    return `"${digits}"`;
  });
  return hasRounded ? withExactIntegers(value, JSON.parse(quoted)) : value;
}

/** `quoted` is the same data, with the digits of each rounded integer as a string. */
function withExactIntegers(value: unknown, quoted: unknown): unknown {
  if (typeof value === 'number') return typeof quoted === 'string' ? BigInt(quoted) : value;
  if (typeof value !== 'object' || value === null) return value;
  const [members, others] = [value, quoted] as [Record<string, unknown>, Record<string, unknown>];
  for (const name of Object.keys(members)) members[name] = withExactIntegers(members[name], others[name]);
  return value;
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
