import { createRequire } from 'node:module';
import protobuf from 'protobufjs';
import { cached } from '../../core/lazy.ts';
import type { RegisteredSchema } from './registry-client.ts';
import { double, float, instant, integer, mapValues, scaledDecimal } from './values.ts';

type Fields = Record<string, unknown>;

/** A registry lists no references for these imports, because Confluent's clients have them built in. */
const BUILT_IN: Record<string, string> = {
  'confluent/type/decimal.proto': 'message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  'google/type/date.proto': 'message Date { int32 year = 1; int32 month = 2; int32 day = 3; }',
  'google/type/decimal.proto': 'message Decimal { string value = 1; }',
  'google/type/latlng.proto': 'message LatLng { double latitude = 1; double longitude = 2; }',
  'google/type/money.proto': 'message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }',
  'google/type/timeofday.proto':
    'message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }',
};

const pad = (value: unknown, width: number) => String(value).padStart(width, '0');
const nanoseconds = (seconds: unknown, nanos: unknown) =>
  BigInt(seconds as number) * 10n ** 9n + BigInt(nanos as number);

/** Messages that stand for one value, by their full names. */
const WELL_KNOWN: [RegExp, (fields: Fields) => unknown][] = [
  [/^\.google\.protobuf\.Timestamp$/, ({ seconds, nanos }) => instant(9)(nanoseconds(seconds, nanos))],
  [/^\.google\.protobuf\.Struct$/, ({ fields }) => fields],
  [/^\.google\.protobuf\.ListValue$/, ({ values }) => values],
  [/^\.google\.protobuf\.Value$/, (kinds) => ('nullValue' in kinds ? null : (Object.values(kinds)[0] ?? null))],
  [/^\.google\.(protobuf\.(Double|Float|U?Int\d\d|Bool|String|Bytes)Value|type\.Decimal)$/, ({ value }) => value],
  [/^\.google\.type\.Date$/, ({ year, month, day }) => `${pad(year, 4)}-${pad(month, 2)}-${pad(day, 2)}`],
  [/^\.confluent\.type\.Decimal$|\.VariableScaleDecimal$/, scaledDecimal],
];

/** Returns a function that reads a record's message indexes, and then the message that they select. */
export function protobufReader(schema: RegisteredSchema): (payload: Buffer) => unknown {
  const outermost = compile(schema);
  return (payload) => {
    const reader = protobuf.Reader.create(payload);
    // The indexes are a path through the messages in the order of their declaration. An empty path means the first.
    let type = outermost[0];
    for (let count = reader.sint32(), choices = outermost; count > 0; count--) {
      type = choices[reader.sint32()];
      choices = messagesIn(type);
    }
    if (!type) throw new RangeError('The schema has no such message.');
    return message(type, type.toObject(type.decode(reader), { longs: BigInt, enums: String, bytes: String }));
  };
}

const messagesIn = (parent?: protobuf.NamespaceBase) =>
  parent?.nestedArray.filter((each) => each instanceof protobuf.Type) ?? [];

/** Gives the messages at the top of the schema's own file. */
function compile({ text, references }: RegisteredSchema): protobuf.Type[] {
  const root = new protobuf.Root();
  const parse = (source: string) => protobuf.parse(source, root, { keepCase: true });
  const main = parse(text);
  // These are listed now, before imported files add their own messages to the same package.
  const outermost = messagesIn(main.package ? root.define(main.package) : root);
  const imports = new Set(main.imports);
  for (const name of imports) {
    const source = references.find((reference) => reference.name === name)?.text ?? builtIn(name);
    if (source) for (const next of parse(source).imports ?? []) imports.add(next);
    else root.addJSON(bundled(name)?.nested ?? {});
  }
  root.resolveAll();
  return outermost;
}

function builtIn(name: string): string | undefined {
  const packageName = name.split('/').slice(0, -1).join('.');
  return Object.hasOwn(BUILT_IN, name) ? `syntax = "proto3"; package ${packageName}; ${BUILT_IN[name]}` : undefined;
}

/** The files of Google's that protobufjs has. Other imports, such as confluent/meta.proto, only declare options. */
function bundled(name: string): protobuf.INamespace | null {
  if (name !== 'google/protobuf/descriptor.proto') return protobuf.common.get(name);
  return createRequire(import.meta.url)('protobufjs/google/protobuf/descriptor.json');
}

const conversions = new WeakMap<protobuf.Type, (fields: Fields) => unknown>();
const conversionOf = (type: protobuf.Type) =>
  cached(conversions, type, () => WELL_KNOWN.find(([name]) => name.test(type.fullName))?.[1] ?? ((fields) => fields));

/** Converts what `toObject` gave, in place. */
function message(type: protobuf.Type, fields: Fields): unknown {
  for (const field of type.fieldsArray) {
    const value = Object.hasOwn(fields, field.name) ? fields[field.name] : unwritten(field);
    if (value === undefined) continue;
    if (field.map) fields[field.name] = mapValues(value, (each) => plain(field, each));
    else if (field.repeated) fields[field.name] = (value as unknown[]).map((each) => plain(field, each));
    else fields[field.name] = plain(field, value);
  }
  return conversionOf(type)(fields);
}

/** Protobuf does not write a zero, an empty text or an empty list. Only a field that can be unset stays absent. */
function unwritten(field: protobuf.Field): unknown {
  const { resolvedType, typeDefault } = field;
  if (field.map) return {};
  if (field.repeated) return [];
  if (field.hasPresence || resolvedType instanceof protobuf.Type) return undefined;
  if (resolvedType) return resolvedType.valuesById[typeDefault];
  return field.long ? 0 : field.bytes ? '' : typeDefault;
}

function plain({ resolvedType, type }: protobuf.Field, value: unknown): unknown {
  if (resolvedType instanceof protobuf.Type) return message(resolvedType, value as Fields);
  if (typeof value === 'bigint') return integer(value);
  if (typeof value !== 'number') return value;
  return type === 'float' ? float(value) : double(value);
}
