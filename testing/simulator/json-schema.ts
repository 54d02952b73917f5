import { createRequire } from 'node:module';
import { unescape } from 'node:querystring';
import { isObject, stringifyJson } from '../../src/core/json.ts';
import { lazy } from '../../src/core/lazy.ts';

/** A schema that has passed `isJsonSchema`. A nested schema may be a boolean, whose keywords all read as undefined. */
export interface Schema {
  [keyword: string]: unknown;
  type?: string | string[];
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  $ref?: string;
  $defs?: Record<string, Schema>;
  definitions?: Record<string, Schema>;
  pattern?: string;
  format?: string;
  minItems?: number;
}

/** Ajv is loaded on first use, so that importing the testing kit stays quick. */
const metaSchema = lazy(() => {
  const { Ajv2020 } = createRequire(import.meta.url)('ajv/dist/2020.js') as typeof import('ajv/dist/2020.js');
  return new Ajv2020({ validateFormats: false }).getSchema('https://json-schema.org/draft/2020-12/schema')!;
});

/** The API checks every schema, strict or not, against draft 2020-12, whatever its `$schema` says. */
export function isJsonSchema(value: unknown): value is Schema {
  // The round trip through JSON turns bigints into numbers, because Ajv does not accept a bigint as a number.
  return isObject(value) && metaSchema()(JSON.parse(stringifyJson(value))) === true;
}

export function typesOf(schema: Schema): string[] {
  return schema.type === undefined ? [] : [schema.type].flat();
}

/** The schemas directly inside one, not counting definitions. */
export function partsOf(schema: Schema): Schema[] {
  const { properties = {}, items, anyOf = [], allOf = [] } = schema;
  return [...Object.values(properties), ...(items === undefined ? [] : [items]), ...anyOf, ...allOf];
}

/** Yields the schema and every schema nested in it, without following references. */
export function* walk(schema: Schema): Generator<Schema> {
  yield schema;
  if (!isObject(schema)) return;
  const definitions = [...Object.values(schema.$defs ?? {}), ...Object.values(schema.definitions ?? {})];
  for (const part of [...partsOf(schema), ...definitions]) yield* walk(part);
}

/** The target of a local reference. */
export function resolve(root: Schema, ref: string): Schema | undefined {
  if (ref !== '#' && !ref.startsWith('#/')) return undefined;
  let target: unknown = root;
  for (const step of ref.split('/').slice(1)) {
    const name = unescape(step).replaceAll('~1', '/').replaceAll('~0', '~');
    target = target instanceof Object && Object.hasOwn(target, name) ? Reflect.get(target, name) : undefined;
  }
  return isObject(target) ? target : undefined;
}
