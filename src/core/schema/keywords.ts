import { isObject } from '../json.ts';

export type Plain = Record<string, unknown>;
export type JsonType = 'null' | 'boolean' | 'integer' | 'number' | 'string' | 'array' | 'object';

export const JSON_TYPES: readonly JsonType[] = ['string', 'integer', 'number', 'boolean', 'array', 'object', 'null'];
export const NUMBER_BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'] as const;

/** The keywords that hold one schema, a list of schemas, and schemas by name. */
export const HOLD_ONE = [
  'items',
  'additionalProperties',
  'unevaluatedProperties',
  'propertyNames',
  'contains',
  'not',
  'if',
  'then',
  'else',
] as const;
export const HOLD_LIST = ['allOf', 'anyOf', 'oneOf', 'prefixItems'] as const;
export const HOLD_NAMED = ['properties', 'patternProperties'] as const;

const DIRECT = new Set<string>([...HOLD_ONE, ...HOLD_LIST, 'additionalItems']);
const NAMED = new Set<string>([...HOLD_NAMED, '$defs', 'definitions', 'dependentSchemas', 'dependencies']);

export function holdsSchemas(keyword: string): boolean {
  return DIRECT.has(keyword) || NAMED.has(keyword);
}

/** The keyword's value with each schema in it replaced. Anything that is not a schema goes to `other`. */
export function mapSchemas(
  keyword: string,
  value: unknown,
  replace: (schema: Plain) => unknown,
  other: (value: unknown) => unknown = (same) => same,
): unknown {
  const each = (member: unknown) => (isObject(member) ? replace(member) : other(member));
  if (DIRECT.has(keyword)) return Array.isArray(value) ? value.map(each) : each(value);
  return NAMED.has(keyword) && isObject(value) ? mapValues(value, each) : other(value);
}

export function mapValues<From, To>(
  record: Record<string, From>,
  map: (value: From, name: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value, name)]));
}

/** The narrowest JSON type of a value; none for what JSON cannot hold as it is, such as NaN or a Date. */
export function typeOf(value: unknown): JsonType | undefined {
  switch (typeof value) {
    case 'string':
      return 'string';
    case 'boolean':
      return 'boolean';
    case 'bigint':
      return 'integer';
    case 'number':
      return Number.isInteger(value) ? 'integer' : Number.isFinite(value) ? 'number' : undefined;
    case 'object':
      if (value === null) return 'null';
      if (Array.isArray(value)) return 'array';
      return typeof (value as Plain).toJSON === 'function' ? undefined : 'object';
    default:
      return undefined;
  }
}

export function isWithin(type: JsonType | undefined, wider: JsonType): boolean {
  return type === wider || (type === 'integer' && wider === 'number');
}

export function isScalar(value: unknown): boolean {
  return typeof value !== 'object' || value === null;
}

/** A JSON Pointer, one step longer. */
export function pointer(path: string, name: string): string {
  return `${path}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}
