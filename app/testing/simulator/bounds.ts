import type { Schema } from './json-schema.ts';

const NUMERIC = [
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
] as const;

export type Bounds = Partial<Record<(typeof NUMERIC)[number], number>> & { uniqueItems?: boolean; pattern?: string };

const NUMBER = String.raw`(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)`;
const phrase = (words: string) => new RegExp(words.replace('#', NUMBER), 'i');

const PHRASES: [(typeof NUMERIC)[number], RegExp][] = [
  ['minLength', phrase('at least # characters?')],
  ['maxLength', phrase('at most # characters?')],
  ['minItems', phrase('at least # items?')],
  ['maxItems', phrase('at most # items?')],
  ['minimum', phrase('at least #')],
  ['maximum', phrase('at most #')],
  ['exclusiveMinimum', phrase('(?:more|greater) than #')],
  ['exclusiveMaximum', phrase('less than #')],
  ['multipleOf', phrase('multiple of #')],
];

/** A schema's bounds, from its keywords and from the words that stand for them in its description. */
export function boundsOf(schema: Schema): Bounds {
  const description = schema.description ?? '';
  const bounds: Bounds = { uniqueItems: schema.uniqueItems === true, pattern: schema.pattern };
  for (const name of NUMERIC) if (schema[name] !== undefined) bounds[name] = Number(schema[name]);
  for (const [name, words] of PHRASES) {
    const found = words.exec(description);
    if (found) bounds[name] = Number(found[1]);
  }
  return bounds;
}
