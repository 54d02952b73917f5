import { isObject, stringifyJson } from '../json.ts';
import { isScalar, pointer, type Plain } from '../schema/keywords.ts';
import type { Wire } from '../schema/wire.ts';

/** Text of a schema that the API compiles and caches. */
export interface Literal {
  kind: 'property' | 'enum' | 'const' | 'pattern';
  value: string | number | boolean;
  /** The place that it describes. For a property name, the object that has it. */
  path: string;
}

/** A wire schema has no references, and holds other schemas only in `properties`, `items` and `anyOf`. */
export function* placesOf(schema: Plain, path = ''): Generator<{ schema: Plain; path: string }> {
  yield { schema, path };
  for (const [name, inner] of Object.entries((schema.properties ?? {}) as Record<string, Plain>)) {
    yield* placesOf(inner, pointer(path, name));
  }
  if (schema.items) yield* placesOf(schema.items as Plain, `${path}/*`);
  for (const branch of (schema.anyOf ?? []) as Plain[]) yield* placesOf(branch, path);
}

export function literalsOf(wire: Plain): Literal[] {
  return [...placesOf(wire)].flatMap(({ schema, path }) => ownLiterals(schema, path));
}

/** A rule that the API cannot enforce, such as a `not` or a pattern with a lookahead, is still sent, in a description. */
export function wordedLiterals({ worded }: Wire): Literal[] {
  const within = (part: unknown, path: string): Literal[] => {
    if (Array.isArray(part)) return part.flatMap((each) => within(each, path));
    if (!isObject(part)) return [];
    const { properties, ...others } = part;
    const members = Object.entries(isObject(properties) ? properties : {});
    return [
      ...ownLiterals(part, path),
      ...members.flatMap(([name, inner]) => within(inner, pointer(path, name))),
      ...within(Object.values(others), path),
    ];
  };
  return worded.flatMap(({ path, keyword, limit }) => within({ [keyword]: limit }, path));
}

function ownLiterals(schema: Plain, path: string): Literal[] {
  const listed = (kind: Literal['kind'], values: unknown = []) =>
    [values]
      .flat()
      .map((value) => ({ kind, path, value: (isScalar(value) ? value : stringifyJson(value)) as Literal['value'] }));
  return [
    ...listed('property', Object.keys(schema.properties ?? {})),
    ...listed('enum', schema.enum),
    ...listed('const', schema.const),
    ...listed('pattern', schema.pattern),
  ];
}

/** The names of the properties along a path, in lower case and split into words: `/patientIds/*` is `patient ids`. */
export function wordsOf(path: string): string {
  return path
    .replaceAll(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .toLowerCase()
    .split(/[^\p{L}\d]+/u)
    .filter(Boolean)
    .join(' ');
}
