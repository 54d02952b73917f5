import { Kind, TypeRegistry } from '@sinclair/typebox';
import { UsageError } from '../errors.ts';
import { isObject } from '../json.ts';
import { hasSubschemas, mapSchemas, mapValues, NUMBER_BOUNDS, type Plain } from './keywords.ts';
import { exceedsNesting } from './nesting.ts';
import { inputSchemaOf, standardOf } from './standard.ts';
import { REFUSED, unrunCheckIn } from './unrun-checks.ts';

const MAX_DEPTH = 256;
const TOO_DEEP = `A schema contains itself or nests over ${MAX_DEPTH} deep: use Type.Recursive or $ref.`;

/**
 * Converts a schema to plain JSON that accepts the same values. What JSON Schema cannot express is kept in
 * extensions: `x-bigint` (exact bounds, as text), `x-regexp` (an expression with flags) and `x-kind`.
 */
export function toJsonSchema(schema: object): Record<string, unknown> {
  const standard = standardOf(schema);
  return convert(standard ? inputSchemaOf(schema, standard) : schema, 0);
}

function convert(written: object, depth: number): Plain {
  if (depth > MAX_DEPTH) throw new UsageError(TOO_DEEP);
  const problem = unrunCheckIn(written);
  if (problem) return { [REFUSED]: problem };
  const schema = written as Plain;
  const below = (inner: object) => convert(inner, depth + 1);
  // An ArkType schema is a function, and must be refused where it stands instead of being dropped.
  const other = (value: unknown) => (typeof value === 'function' ? below(value) : copyData(value));
  const kept = Object.entries(schema).filter(
    ([keyword, value]) => value !== undefined && (typeof value !== 'function' || hasSubschemas(keyword)),
  );
  const plain = Object.fromEntries(kept.map(([keyword, value]) => [keyword, mapSchemas(keyword, value, below, other)]));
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

function copyData(value: unknown): unknown {
  if (exceedsNesting(value, MAX_DEPTH)) throw new UsageError(TOO_DEEP);
  return toJson(value);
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
