import { isObject } from '../json.ts';

export type Plain = Record<string, unknown>;
export type JsonType = 'null' | 'boolean' | 'integer' | 'number' | 'string' | 'array' | 'object';

export const JSON_TYPES: readonly JsonType[] = ['string', 'integer', 'number', 'boolean', 'array', 'object', 'null'];
export const NUMBER_BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'] as const;

/** These three lists name the keywords whose value is one schema, a list of schemas, or an object of schemas. */
export const SCHEMA_KEYWORDS = [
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
export const LIST_KEYWORDS = ['allOf', 'anyOf', 'oneOf', 'prefixItems'] as const;
export const MAP_KEYWORDS = ['properties', 'patternProperties'] as const;

const DIRECT = new Set<string>([...SCHEMA_KEYWORDS, ...LIST_KEYWORDS, 'additionalItems']);
const NAMED = new Set<string>([...MAP_KEYWORDS, '$defs', 'definitions', 'dependentSchemas', 'dependencies']);

export function hasSubschemas(keyword: string): boolean {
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

/** The narrowest JSON type of a value, or `undefined` for what JSON cannot represent, such as NaN or a Date. */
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

/** Appends a property name to a JSON Pointer, escaping it as the standard requires. */
export function pointer(path: string, name: string): string {
  return `${path}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}
