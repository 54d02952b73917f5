import { Kind, TypeRegistry } from '@sinclair/typebox';
import { UsageError } from '../errors.ts';
import { isObject } from '../json.ts';
import { mapSchemas, mapValues, NUMBER_BOUNDS, type Plain } from './keywords.ts';
import { exceedsNesting } from './nesting.ts';

const MAX_DEPTH = 256;

/**
 * Converts a schema to plain JSON that accepts the same values. What JSON Schema cannot express is kept in
 * extensions: `x-bigint` (exact bounds, as text), `x-regexp` (an expression with flags) and `x-kind`.
 */
export function toJsonSchema(schema: object): Record<string, unknown> {
  if (!isObject(schema)) throw new UsageError('A schema must be a TypeBox type or a JSON Schema object.');
  if (exceedsNesting(schema, MAX_DEPTH)) {
    throw new UsageError(`A schema contains itself or nests over ${MAX_DEPTH} deep: use Type.Recursive or $ref.`);
  }
  return convert(schema);
}

function convert(schema: Plain): Plain {
  const plain = mapValues(defined(schema), (value, keyword) => mapSchemas(keyword, value, convert, toJson));
  if (schema.type === 'bigint') {
    const bounds = NUMBER_BOUNDS.filter((keyword) => typeof schema[keyword] === 'bigint');
    const exact = Object.fromEntries(bounds.map((keyword) => [keyword, String(schema[keyword])]));
    return { ...plain, type: 'integer', 'x-bigint': exact };
  }
  if (schema.type === 'RegExp') {
    const { source, flags, ...rest } = plain;
    return {
      ...rest,
      type: 'string',
      ...(flags && flags !== 'u' ? { 'x-regexp': { source, flags } } : { pattern: source }),
    };
  }
  const kind: unknown = Reflect.get(schema, Kind);
  return typeof kind === 'string' && TypeRegistry.Has(kind) ? { ...plain, 'x-kind': kind } : plain;
}

function toJson(value: unknown): unknown {
  if (typeof value === 'bigint') return Number(value);
  if (value instanceof Date) return value.toJSON();
  if (Array.isArray(value)) return value.map(toJson);
  return isObject(value) ? mapValues(defined(value), toJson) : value;
}

function defined(record: Plain): Plain {
  return Object.fromEntries(
    Object.entries(record).filter(([, value]) => value !== undefined && typeof value !== 'function'),
  );
}
