import { createRequire } from 'node:module';
import { unescape } from 'node:querystring';
import type { ValidateFunction } from 'ajv';
import { isObject, stringifyJson } from '../../src/core/json.ts';

/** A schema that has passed `isJsonSchema`. Where a boolean stands for a schema, reading a keyword gives undefined. */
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

let metaSchema: ValidateFunction | undefined;

/** The API checks every schema, strict or not, against draft 2020-12, whatever its `$schema` says. */
export function isJsonSchema(value: unknown): value is Schema {
  if (!metaSchema) {
    // Loaded on first use, so that importing the testing kit stays quick.
    const { Ajv2020 } = createRequire(import.meta.url)('ajv/dist/2020.js') as typeof import('ajv/dist/2020.js');
    metaSchema = new Ajv2020({ validateFormats: false }).getSchema('https://json-schema.org/draft/2020-12/schema')!;
  }
  // Ajv does not take a bigint for a number.
  return isObject(value) && metaSchema(JSON.parse(stringifyJson(value)));
}

export function typesOf(schema: Schema): string[] {
  return schema.type === undefined ? [] : [schema.type].flat();
}

/** The schemas directly inside one, not counting definitions. */
export function partsOf(schema: Schema): Schema[] {
  const { properties = {}, items, anyOf = [], allOf = [] } = schema;
  return [...Object.values(properties), ...(items === undefined ? [] : [items]), ...anyOf, ...allOf];
}

/** The schema and all inside it, each once, without following references. */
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
