import { isObject } from '../json.ts';
import { JSON_TYPES, type JsonType } from './keywords.ts';

/** The keywords that restrict a value and are long enough for a misspelling to be recognised. */
const RESTRICTING =
  `type enum const required properties items pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
  minLength maxLength minItems maxItems uniqueItems minProperties maxProperties additionalProperties patternProperties
  propertyNames prefixItems contains dependentRequired allOf anyOf oneOf`.split(/\s+/);

/** What Pydantic, Marshmallow, Joi and others call their checks, with the keyword to write instead. */
const FOREIGN: [names: RegExp, instead: string][] = [
  [
    /^gte?$|^ge$|^greater(than)?((or)?equals?(to)?)?$|^atleast$|^lower(bound|limit)?$|^(non)?(positive|negative)$/,
    'minimum, exclusiveMinimum, maximum or exclusiveMaximum',
  ],
  [
    /^lte?$|^le$|^less(than)?((or)?equals?(to)?)?$|^atmost$|^upper(bound|limit)?$|^limit$/,
    'maximum or exclusiveMaximum',
  ],
  [/^(range|between)$/, 'minimum and maximum'],
  [/^(len|length|size|no[nt]empty|notblank)$/, 'minLength and maxLength, or minItems and maxItems'],
  [/^(regexp?|match(es)?|startswith|endswith)$/, 'pattern'],
  [/^(choices|allowed|(allowed|possible|valid|enum)values|eq|equals?)$/, 'enum'],
  [/^(step|divisibleby|decimalplaces|precision|scale)$/, 'multipleOf'],
  [/^ref$/, '$ref'],
  [/(validations?|validators?|constraints?)$/, 'the keywords of JSON Schema'],
  [/^unique$/, 'uniqueItems'],
  [/^(ne|disallow)$/, 'not'],
  [/^(exclusive|format|inclusive)?(min|max)(?!imal|e|or)/, 'a keyword such as maximum, maxLength or maxItems'],
];

/** These only describe a value, although their names or their contents can look like a check. */
const ANNOTATIONS = new Set('example contentSchema externalDocs discriminator xml x-type x-format'.split(' '));

/** Says why a keyword that JSON Schema lacks must be refused. Gives `undefined` if it is a harmless annotation. */
export function strayKeywordProblem(keyword: string, value: unknown): string | undefined {
  if (ANNOTATIONS.has(keyword)) return undefined;
  const isExtension = keyword.startsWith('x-');
  if (!isExtension && looksLikeSchema(value)) return bareShape(keyword);
  const name = simplified(isExtension ? keyword.slice(2) : keyword);
  const isList = Array.isArray(value) && ['options', 'values'].includes(name);
  const instead =
    RESTRICTING.find((known) => simplified(known) === name) ??
    (isExtension ? undefined : RESTRICTING.find((known) => isOneEditApart(simplified(known), name))) ??
    (isList ? 'enum' : FOREIGN.find(([names]) => names.test(name))?.[1]);
  const mend = `use ${instead}, check it in a rule, or remove it`;
  return (
    instead && `${keyword} looks like a check, but it is not a JSON Schema keyword, so nothing would run it: ${mend}`
  );
}

export function bareShape(name: string): string {
  const mend = 'wrap them in Type.Object({ … }), or in { type: "object", properties }';
  return `it lists ${JSON.stringify(name)} as if it were a keyword, so its properties would not be checked: ${mend}`;
}

function looksLikeSchema(value: unknown): boolean {
  const isType = (type: unknown) => JSON_TYPES.includes(type as JsonType);
  if (!isObject(value)) return false;
  const lists = [value.enum, value.anyOf, value.oneOf, value.allOf];
  return [value.type].flat().some(isType) || typeof value.$ref === 'string' || lists.some(Array.isArray);
}

function simplified(keyword: string): string {
  return keyword.toLowerCase().replaceAll(/[-_ ]/g, '');
}

/** Whether adding, dropping or changing one letter, or swapping two neighbours, turns one word into the other. */
function isOneEditApart(known: string, name: string): boolean {
  let at = 0;
  while (at < known.length && known[at] === name[at]) at++;
  const [rest, other] = [known.slice(at), name.slice(at)];
  const swapped = `${other.slice(1, 2)}${other.slice(0, 1)}${other.slice(2)}`;
  return rest === swapped || rest === other.slice(1) || rest.slice(1) === other || rest.slice(1) === other.slice(1);
}
