import { pointer, type Plain } from '../schema/keywords.ts';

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
  return [...placesOf(wire)].flatMap(({ schema, path }) => {
    const listed = (kind: Literal['kind'], values: unknown = []) =>
      [values].flat().map((value) => ({ kind, value: value as Literal['value'], path }));
    return [
      ...listed('property', Object.keys(schema.properties ?? {})),
      ...listed('enum', schema.enum),
      ...listed('const', schema.const),
      ...listed('pattern', schema.pattern),
    ];
  });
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
