// This file shares no code with intentgate's own schema conversion, so that it is an independent check of it.
import { isObject, stringifyJson } from '../../src/core/json.ts';
import { words } from './api-error.ts';
import { isJsonSchema, partsOf, resolve, type Schema, typesOf, walk } from './json-schema.ts';
import { patternRefusal } from './regex-subset.ts';

const ACCEPTED = words(`type properties required additionalProperties items minItems enum const anyOf allOf pattern
  format $ref $defs definitions default description title examples deprecated readOnly writeOnly $schema $id $comment`);

const UNSUPPORTED = words(`oneOf not if then else minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
  minLength maxLength maxItems uniqueItems contains minContains maxContains prefixItems additionalItems
  unevaluatedItems minProperties maxProperties patternProperties propertyNames unevaluatedProperties dependencies
  dependentRequired dependentSchemas $dynamicRef $recursiveRef`);

const FORMATS = words('date-time time date duration email hostname uri ipv4 ipv6 uuid');

export const NOT_JSON_SCHEMA = 'JSON schema is invalid. It must match JSON Schema draft 2020-12';

/**
 * Returns the reason why the API would refuse a schema as an output format or a strict tool's input, if any. Models
 * before 5.6 accept keywords that are not in the standard: set `allowUnknownKeywords` for those.
 */
export function schemaRefusal(schema: unknown, { allowUnknownKeywords = false } = {}): string | undefined {
  if (!isJsonSchema(schema)) return NOT_JSON_SCHEMA;
  const nodes = new Set(walk(schema));
  for (const node of nodes) {
    const refusal =
      shapeRefusal(node) ??
      keywordRefusal(node, allowUnknownKeywords) ??
      literalRefusal(node) ??
      allOfRefusal(node) ??
      referenceRefusal(node, schema, nodes);
    if (refusal) return refusal;
  }
  return isRecursive(schema, nodes) ? 'Circular reference detected: recursive schemas are not supported' : undefined;
}

function shapeRefusal(node: Schema): string | undefined {
  if (!isObject(node)) return 'Boolean schemas are not supported. Please specify a concrete type';
  if (node.oneOf) return "Schema type 'oneOf' is not supported";
  if (!['type', 'enum', 'const', 'anyOf', 'allOf', '$ref'].some((keyword) => keyword in node)) {
    return 'A schema that accepts any JSON value is not supported. Please specify a concrete type';
  }
  if (node.anyOf && (node.type || node.properties)) return "For 'anyOf', 'type' and 'properties' are not supported";
  if ((typesOf(node).includes('object') || node.properties) && node.additionalProperties !== false) {
    return "For 'object' type, 'additionalProperties' must be explicitly set to false";
  }
  return undefined;
}

function keywordRefusal(node: Schema, allowUnknown: boolean): string | undefined {
  const refused = Object.keys(node).find((name) => (allowUnknown ? UNSUPPORTED.has(name) : !ACCEPTED.has(name)));
  if (refused) return `For '${typesOf(node).join(', ') || 'this'}' type, property '${refused}' is not supported`;
  if ((node.minItems ?? 0) > 1) return "For 'array' type, 'minItems' values other than 0 or 1 are not supported";
  if (node.format !== undefined && !FORMATS.has(node.format)) {
    return `For '${typesOf(node).join(', ')}' type, format '${node.format}' is not supported`;
  }
  return node.pattern === undefined ? undefined : patternRefusal(node.pattern);
}

function literalsOf(node: Schema): unknown[] | undefined {
  return 'const' in node ? [node.const] : node.enum;
}

function hasType(value: unknown, type: string): boolean {
  if (typeof value === 'bigint' || Number.isInteger(value)) return type === 'integer' || type === 'number';
  return type === (value === null ? 'null' : typeof value);
}

function literalRefusal(node: Schema): string | undefined {
  if (node.enum?.length === 0) return 'Enum must be a non-empty array';
  const types = typesOf(node);
  for (const value of literalsOf(node) ?? []) {
    if (value instanceof Object) return 'Enum and const values must be strings, numbers, booleans or null';
    // Bug reports say that the API refuses any enum whose `type` is a list, even if the values match it.
    if ((node.enum && types.length > 1) || (types.length > 0 && !types.some((type) => hasType(value, type)))) {
      return `Enum value ${stringifyJson(value)} does not match declared type '${types.join(', ')}'`;
    }
  }
  return undefined;
}

function allOfRefusal({ allOf: parts = [] }: Schema): string | undefined {
  if (parts.length < 2 || !parts.every(isObject)) return undefined;
  if (parts.some((part) => part.$ref ?? part.anyOf ?? part.allOf)) {
    return "An 'allOf' of several schemas cannot directly hold '$ref', 'anyOf' or 'allOf'";
  }
  const typeLists = parts.map((part) =>
    typesOf(part).flatMap((type) => (type === 'number' ? [type, 'integer'] : type)),
  );
  const conflict = shareNothing(typeLists) || shareNothing(parts.map((part) => literalsOf(part) ?? []));
  return conflict ? "The schemas in 'allOf' conflict" : undefined;
}

/** Whether no value is in every list. Empty lists are ignored, since they stand for no constraint. */
function shareNothing(lists: unknown[][]): boolean {
  const [first, ...others] = lists.filter((list) => list.length > 0);
  return first !== undefined && !first.some((value) => others.every((list) => list.includes(value)));
}

function referenceRefusal({ $ref }: Schema, root: Schema, nodes: Set<Schema>): string | undefined {
  if ($ref === undefined) return undefined;
  if (!$ref.startsWith('#')) return `External references are not supported: ${$ref}`;
  const target = resolve(root, $ref);
  return target && nodes.has(target) ? undefined : `Reference to non-existent definition: ${$ref}`;
}

function isRecursive(root: Schema, nodes: Set<Schema>): boolean {
  const entered = new Set<Schema>();
  const cleared = new Set<Schema>();
  const reachesCycle = (node: Schema): boolean => {
    if (cleared.has(node)) return false;
    if (entered.has(node)) return true;
    entered.add(node);
    const next = node.$ref === undefined ? partsOf(node) : [...partsOf(node), resolve(root, node.$ref)!];
    if (next.some(reachesCycle)) return true;
    cleared.add(node);
    return false;
  };
  return [...nodes].some(reachesCycle);
}
