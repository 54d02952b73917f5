import { isObject } from '../json.ts';
import type { Plain } from './keywords.ts';
import { resolverFor } from './references.ts';

const LEAST_SAMPLES = 4;
const MOST_SAMPLES = 64;
/** These end a schema that refers to itself, or whose references multiply. */
const MOST_DEPTH = 12;
const MOST_VALUES = 5000;

const NUMBERS = [1, 1_000_000, 0, 1000];
const FORMATS = new Map<unknown, string>([
  ['date', '2027-01-01'],
  ['time', '12:00:00Z'],
  ['date-time', '2027-01-01T12:00:00Z'],
  ['email', 'sample@example.com'],
  ['uri', 'https://example.com/'],
]);

/**
 * Values with the shape of a JSON schema, the same in every process. Between them they take each option of each enum
 * and union, both booleans, small and large numbers, and optional properties both present and absent. They ignore
 * patterns and lengths, so the schema may not accept them.
 */
export function fixedSamples(root: Plain): unknown[] {
  const resolve = resolverFor(root);
  const samples: unknown[] = [];
  let wanted = LEAST_SAMPLES;
  let values = 0;

  function sample(schema: unknown, name: string, choice: number, depth: number): unknown {
    if (!isObject(schema) || depth > MOST_DEPTH || values++ > MOST_VALUES) return null;
    const inner = (child: unknown, childName = name, rest = choice) => sample(child, childName, rest, depth + 1);
    const pick = (options: readonly unknown[]) => {
      wanted = Math.max(wanted, 2 * options.length);
      return options[choice % options.length];
    };
    const { $ref, allOf, anyOf = schema.oneOf, items, properties, required } = schema;
    if ('const' in schema) return schema.const;
    if (Array.isArray(schema.enum)) return pick(schema.enum);
    if (typeof $ref === 'string') return inner(resolve($ref, schema));
    if (Array.isArray(anyOf) && !properties) return inner(pick(anyOf), name, Math.floor(choice / anyOf.length));
    if (Array.isArray(allOf) && !properties) {
      const parts = allOf.map((part) => inner(part));
      return parts.every(isObject) ? Object.assign({}, ...parts) : parts[0];
    }
    switch (Array.isArray(schema.type) ? pick(schema.type) : (schema.type ?? (properties ? 'object' : 'string'))) {
      case 'object': {
        const isPresent = (key: string) => choice % 4 !== 3 || (Array.isArray(required) && required.includes(key));
        const members = Object.entries(isObject(properties) ? properties : {}).filter(([key]) => isPresent(key));
        return Object.fromEntries(members.map(([key, member]) => [key, inner(member, key)]));
      }
      case 'array': {
        const tuple = schema.prefixItems ?? items;
        if (Array.isArray(tuple)) return tuple.map((element) => inner(element));
        // Two elements show what a prompt puts between them.
        return choice % 4 === 2 ? [] : [inner(items ?? {}), inner(items ?? {})];
      }
      case 'integer':
      case 'number': {
        const number = NUMBERS[choice % NUMBERS.length] as number;
        return 'x-bigint' in schema ? BigInt(number) : number;
      }
      case 'boolean':
        return choice % 2 === 0;
      case 'null':
        return null;
      default:
        return FORMATS.get(schema.format) ?? `sample ${name}`;
    }
  }

  while (samples.length < Math.min(wanted, MOST_SAMPLES)) {
    values = 0;
    samples.push(sample(root, 'item', samples.length, 0));
  }
  return samples;
}
