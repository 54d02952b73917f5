import { isObject } from '../json.ts';
import type { Plain } from './keywords.ts';

/** OpenAPI 3.0 and Swagger allow null with a flag, whatever the schema's other keywords say. */
export function isNullable(schema: Plain): boolean {
  return schema.nullable === true || schema['x-nullable'] === true;
}

/** Rewrites the keywords of drafts 04 to 07 and OpenAPI as draft 2020-12 has them. Subschemas are left as they are. */
export function respell(schema: Plain): Plain {
  const { additionalItems, dependencies, dependentSchemas, nullable: _, 'x-nullable': __, ...modern } = schema;

  if (Array.isArray(modern.items)) {
    modern.prefixItems = modern.items;
    modern.items = additionalItems;
  }
  for (const [flag, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (modern[flag] === false) modern[flag] = undefined;
    if (modern[flag] === true) [modern[flag], modern[bound]] = [modern[bound], undefined];
  }

  const dependents = [dependencies, dependentSchemas].filter(isObject).flatMap((named) => Object.entries(named));
  const lists = dependents.filter(([, needs]) => Array.isArray(needs));
  if (lists.length > 0)
    modern.dependentRequired = { ...(modern.dependentRequired as Plain), ...Object.fromEntries(lists) };
  const conditions = dependents
    .filter(([, needs]) => !Array.isArray(needs))
    // oxlint-disable-next-line unicorn/no-thenable -- `then` is a JSON Schema keyword here
    .map(([name, needs]) => ({ if: { type: 'object', required: [name] }, then: needs }));
  if (conditions.length > 0) modern.allOf = [modern.allOf ?? [], conditions].flat();
  return modern;
}
