import avro from 'avsc';
import { LIMITS } from '../../core/limits.ts';
import type { RegisteredSchema } from './registry-client.ts';
import { conversionOf, double, float, integer, mapValues, type Convert } from './values.ts';

type Node = Record<string, unknown>;

/** avsc's own long throws beyond 2^53. It demands every method, although only reading is used. */
function exactLong(): avro.Type {
  const unused = () => undefined;
  const fromBuffer = (bytes: Buffer) => integer(bytes.readBigInt64LE());
  const methods = { toBuffer: unused, fromJSON: unused, toJSON: unused, isValid: unused, compare: unused };
  return avro.types.LongType.__with({ ...methods, fromBuffer });
}

let elementsLeft = 0;

/** avsc reads as many elements as a list claims to have, even past the record's end. A damaged one can claim billions. */
class CountedElement extends avro.types.LogicalType {
  override _fromValue(value: unknown): unknown {
    if (--elementsLeft < 0) throw new RangeError('The record has too many elements.');
    return value;
  }
}

/** Returns a function that reads a record which was written with this schema. */
export function avroReader({ text, references }: RegisteredSchema): (payload: Buffer) => unknown {
  const conversions = new Map<avro.Type, Convert>();
  const entered = new Set<object>();

  function typeHook(schema: unknown, options: object): avro.Type | undefined {
    if (schema === 'long') return exactLong();
    if (typeof schema !== 'object' || schema === null || entered.has(schema)) return undefined;
    entered.add(schema);
    const node = schema as Node;
    const build = (inner: unknown) => avro.Type.forSchema(inner as avro.Schema, options);
    if (node.type === 'array') node.items = new CountedElement(build(node.items));
    if (node.type === 'map') node.values = new CountedElement(build(node.values));
    const type = node.type === 'long' ? exactLong() : build(node);
    const conversion = conversionOf(node.logicalType ?? node['connect.name'], node.scale);
    if (conversion) conversions.set(type, conversion);
    return type;
  }

  function plain(type: avro.Type, value: unknown): unknown {
    if (value === null) return null;
    const json = jsonForm(type, value);
    const conversion = conversions.get(type);
    return conversion ? conversion(json) : json;
  }

  function jsonForm(type: avro.Type, value: unknown): unknown {
    if (typeof value === 'number') return type.typeName === 'float' ? float(value) : double(value);
    if (Buffer.isBuffer(value)) return value.toString('base64');
    if (type instanceof avro.types.RecordType)
      return mapValues(value, (each, name) => plain(type.field(name).type, each));
    if (type instanceof avro.types.ArrayType) return (value as unknown[]).map((each) => element(type.itemsType, each));
    if (type instanceof avro.types.MapType) return mapValues(value, (each) => element(type.valuesType, each));
    if (!(type instanceof avro.types.WrappedUnionType)) return value;
    const [branch, inner] = Object.entries(value as Node)[0] ?? [];
    return plain(type.types.find(({ branchName }) => branchName === branch) as avro.Type, inner);
  }

  const element = (counted: unknown, value: unknown) => plain((counted as CountedElement).underlyingType, value);

  // Unions are wrapped so that each value says which branch it is of. All schemas share one registry of named types.
  const options = { typeHook, wrapUnions: true, omitRecordMethods: true, registry: {} };
  // Defaults play no part in reading with the writer's schema, and avsc refuses some that Java accepts.
  const withoutDefaults = (name: string, value: unknown) => (name === 'default' ? undefined : value);
  const compile = (json: string) => avro.Type.forSchema(JSON.parse(json, withoutDefaults), { ...options });
  for (const reference of references) compile(reference.text);
  const root = compile(text);

  return (payload) => {
    // Confluent's serializers write a value of the schema "bytes" as it is, without its length.
    if (root.typeName === 'bytes') return plain(root, payload);
    elementsLeft = LIMITS.itemBytes;
    return plain(root, root.fromBuffer(payload));
  };
}
