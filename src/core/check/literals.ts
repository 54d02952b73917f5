import { isObject, stringifyJson } from '../json.ts';
import { isScalar, pointer, type Plain } from '../schema/keywords.ts';
import { placesOf, type Wire } from '../schema/wire.ts';

/** Text of a schema that the API compiles and caches. */
export interface Literal {
  kind: 'property' | 'enum' | 'const' | 'pattern';
  value: string | number | boolean;
  /** The path of the value that it describes. For a property name, this is the path of the enclosing object. */
  path: string;
}

export function literalsOf(wire: Plain): Literal[] {
  return [...placesOf(wire)].flatMap(({ schema, path }) => ownLiterals(schema, path));
}

/** Finds the literals in rules that the API cannot enforce, such as `not`. They reach the API too, in descriptions. */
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
