import {
  Kind,
  PatternNumberExact,
  PatternStringExact,
  Type,
  TypeRegistry,
  type TLiteralValue,
  type TSchema,
} from '@sinclair/typebox';
import { TypeCompiler } from '@sinclair/typebox/compiler';
import type { Bound } from './bounds.ts';
import { hasSimpleValues, ownTests, tagsFirst, type Test } from './engine-shared.ts';
import type { JsonType } from './keywords.ts';
import { compilePattern } from './patterns.ts';
import { allowsNothing, hasOnly, type Node } from './tree.ts';
import { countCodePoints } from './words.ts';

/** A custom TypeBox kind that calls a test function. The registry is global, so the name is one that no author uses. */
const TESTED = 'intentgate:Tested';

class NeedsAjv extends Error {}

/**
 * TypeCompiler ignores some keywords and counts string lengths in UTF-16 units, unlike JSON Schema. So it is given a
 * type rebuilt from the tree, using only what it checks correctly. Gives `undefined` if that is not possible.
 */
export function compileWithTypeBox(root: Node): Test | undefined {
  const definitions = new Map<string, TSchema>();

  function refer(node: Node): TSchema {
    const $id = `n${node.id}`;
    if (!definitions.has($id)) {
      definitions.set($id, Type.Never()); // This placeholder stops the recursion if the node refers to itself.
      definitions.set($id, { ...build(node), $id });
    }
    return Type.Ref($id);
  }

  function build(node: Node): TSchema {
    if (allowsNothing(node)) return Type.Never();
    const parts: TSchema[] = [];
    if (node.type && !node.bigint) {
      if (!hasOnly(node, ...GENERAL, ...STRUCTURAL)) throw new NeedsAjv();
      parts.push(Type.Union(node.type.map((type) => buildAs(type, node))));
    } else if (!hasOnly(node, ...GENERAL) || node.bounds.some(({ test }) => !test)) {
      throw new NeedsAjv();
    }
    if (hasSimpleValues(node)) parts.push(Type.Union((node.values ?? []).map(literal)));
    if (node.anyOf) parts.push(Type.Union(node.anyOf.map(build)));
    if (node.$ref) parts.push(refer(node.$ref));
    return all([...parts, ...(node.allOf ?? []).map(build), ...ownTests(node).map(tested)]);
  }

  function buildAs(type: JsonType, node: Node): TSchema {
    const bounds = node.bounds.filter(({ on, test }) => !test && on === (type === 'integer' ? 'number' : type));
    const options = Object.fromEntries(bounds.map(({ keyword, limit }) => [keyword, limit]));
    switch (type) {
      case 'null':
        return Type.Null();
      case 'boolean':
        return Type.Boolean();
      case 'integer':
        return Type.Integer(options);
      case 'number':
        return Type.Number(options);
      case 'string':
        return all([Type.String(), ...bounds.map((bound) => tested(stringTest(bound)))]);
      case 'array':
        return buildArray(node, options);
      case 'object':
        if (options.dependentRequired) throw new NeedsAjv();
        return buildObject(node, options);
    }
  }

  function buildArray({ prefixItems, items }: Node, options: Record<string, unknown>): TSchema {
    if (!prefixItems) return Type.Array(items ? build(items) : Type.Unknown(), options);
    if (options.minItems !== prefixItems.length || options.maxItems !== prefixItems.length) throw new NeedsAjv();
    return Type.Tuple(prefixItems.map(build));
  }

  function buildObject(node: Node, options: Record<string, unknown>): TSchema {
    const { properties = {}, required = [], additionalProperties: others } = node;
    // TypeCompiler would take an inherited `constructor` for a property, and skips a required name with no schema.
    if (Object.keys(properties).some((name) => name in Object.prototype || /\p{Cc}/u.test(name))) throw new NeedsAjv();
    if (!required.every((name) => Object.hasOwn(properties, name))) throw new NeedsAjv();

    const [map, ...moreMaps] = Object.entries(node.patternProperties ?? {});
    if (map) {
      const key = map[0] === PatternStringExact ? Type.String() : map[0] === PatternNumberExact && Type.Number();
      if (!key || moreMaps.length > 0 || node.properties || others) throw new NeedsAjv();
      return Type.Record(key, refer(map[1]), options);
    }
    const members = tagsFirst(properties).map(([name, member]) => {
      const type = build(member);
      return [name, required.includes(name) ? type : Type.Optional(type)] as const;
    });
    // A reference compiles to its own function. Inlined, nested loops over extra properties would share a variable.
    const additionalProperties = others && (allowsNothing(others) ? false : refer(others));
    return Type.Object(Object.fromEntries(members), { ...options, additionalProperties });
  }

  try {
    const type = build(root);
    TypeRegistry.Set<{ test: Test }>(TESTED, ({ test }, value) => test(value));
    const compiled = TypeCompiler.Compile(type, [...definitions.values()]);
    return (value) => compiled.Check(value);
  } catch (error) {
    if (error instanceof NeedsAjv) return undefined;
    throw error;
  }
}

const GENERAL = ['type', 'bigint', 'values', 'anyOf', 'allOf', '$ref'] as const;
const STRUCTURAL = [
  'properties',
  'required',
  'additionalProperties',
  'patternProperties',
  'items',
  'prefixItems',
] as const;

function all(parts: TSchema[]): TSchema {
  return parts.length === 0 ? Type.Unknown() : Type.Intersect(parts);
}

function tested(test: Test): TSchema {
  return Type.Unsafe({ [Kind]: TESTED, test });
}

function literal(value: unknown): TSchema {
  if (value === null) return Type.Null();
  return typeof value === 'string' && /\p{Cc}/u.test(value)
    ? tested((other) => other === value)
    : Type.Literal(value as TLiteralValue);
}

function stringTest({ keyword, limit }: Bound): Test {
  if (keyword === 'minLength') return (text) => countCodePoints(text as string) >= (limit as number);
  if (keyword === 'maxLength') return (text) => countCodePoints(text as string) <= (limit as number);
  const pattern = compilePattern(limit as string);
  return (text) => pattern.test(text as string);
}
