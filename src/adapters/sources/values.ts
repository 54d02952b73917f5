// Avro, Protobuf and Kafka Connect have types that JSON lacks. Here each gets one form that is exact and that a model
// can read, so an item looks the same whichever format it came in.
import { isObject } from '../../core/json.ts';
import { Unreadable } from '../../core/errors.ts';

export type Convert = (value: unknown) => unknown;

/** As when JSON is parsed, only an integer beyond 2^53 is a bigint. */
export function integer(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** JSON would write NaN and the infinities as null. */
export function double(value: number): number | string {
  return Number.isFinite(value) ? value : String(value);
}

/** The shortest decimal that gives this 32-bit float, so that 0.1 does not become 0.10000000149011612. */
export function float(value: number): number | string {
  for (let digits = 1; digits <= 9 && Number.isFinite(value); digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return double(value);
}

/** PostgreSQL's limit. Without one, a record of a few bytes could ask for gigabytes of zeros. */
const MOST_SCALE = 16_383;

/** A decimal as text, from its unscaled value: big-endian two's complement, in base64. */
function decimal(base64: unknown, scale: number): unknown {
  // With decimal.format=NUMERIC, Connect's JSON converter has already written a number.
  if (typeof base64 !== 'string') return base64;
  if (!Number.isInteger(scale) || Math.abs(scale) > MOST_SCALE) throw new Unreadable('decimal');
  const bytes = Buffer.from(base64, 'base64');
  const unscaled = BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString('hex')}`));
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** A decimal that carries its own scale, as `{ value, scale }`. */
export const scaledDecimal: Convert = (parts) => (isObject(parts) ? decimal(parts.value, Number(parts.scale)) : parts);

/**
 * A count of 10^-digits seconds since 1970, as ISO 8601 without a zone and without trailing zeros.
 * Gives `undefined` outside the years 0 to 9999, where databases keep their stand-ins for infinity.
 */
function dateTime(count: bigint, digits: number): string | undefined {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((count % perSecond) + perSecond) % perSecond;
  const iso: string | null = new Date(Number((count - fraction) / perSecond) * 1000).toJSON();
  if (!/^\d/.test(iso ?? '')) return undefined;
  return iso.slice(0, 19) + `.${String(fraction).padStart(digits, '0')}`.replace(/\.?0+$/, '');
}

/** A value that cannot be written as a time stays a number. */
function fromCount(write: (count: bigint) => string | undefined): Convert {
  return (value) =>
    (typeof value === 'bigint' || Number.isInteger(value) ? write(BigInt(value as bigint)) : undefined) ?? value;
}

const DAY_SECONDS = 86_400n;

const date = fromCount((days) => dateTime(days * DAY_SECONDS, 0)?.slice(0, 10));
const local = (digits: number) => fromCount((count) => dateTime(count, digits));
export const instant = (digits: number) => fromCount((count) => dateTime(count, digits)?.concat('Z'));
const time = (digits: number) => fromCount((count) => /^1970-01-01T(.+)/.exec(dateTime(count, digits) ?? '')?.[1]);

/** By Avro's `logicalType`, or by the name of a Connect schema. */
const BY_NAME = new Map<unknown, Convert>([
  ['date', date],
  ['time-millis', time(3)],
  ['time-micros', time(6)],
  ['timestamp-millis', instant(3)],
  ['timestamp-micros', instant(6)],
  ['timestamp-nanos', instant(9)],
  ['local-timestamp-millis', local(3)],
  ['local-timestamp-micros', local(6)],
  ['local-timestamp-nanos', local(9)],
  ['org.apache.kafka.connect.data.Date', date],
  ['org.apache.kafka.connect.data.Time', time(3)],
  ['org.apache.kafka.connect.data.Timestamp', instant(3)],
  ['io.debezium.time.Date', date],
  ['io.debezium.time.Time', time(3)],
  ['io.debezium.time.MicroTime', time(6)],
  ['io.debezium.time.NanoTime', time(9)],
  ['io.debezium.time.Timestamp', local(3)],
  ['io.debezium.time.MicroTimestamp', local(6)],
  ['io.debezium.time.NanoTimestamp', local(9)],
  ['io.debezium.data.VariableScaleDecimal', scaledDecimal],
]);

/** How to convert values of a named type, once their bytes are base64. `scale` is for a decimal. */
export function conversionOf(name: unknown, scale: unknown): Convert | undefined {
  const isDecimal = name === 'decimal' || name === 'org.apache.kafka.connect.data.Decimal';
  return isDecimal ? (value) => decimal(value, Number(scale ?? 0)) : BY_NAME.get(name);
}

/** A copy of an object with each value converted. Unlike assignment, it keeps a property named `__proto__`. */
export function mapValues(
  object: unknown,
  convert: (value: unknown, name: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object as object).map(([name, value]) => [name, convert(value, name)]));
}
