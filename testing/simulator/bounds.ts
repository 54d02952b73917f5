import type { Schema } from './json-schema.ts';

const NUMBER = String.raw`(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)`;

/** The API refuses these keywords, so intentgate puts them in a schema's description, in these words. */
const NUMERIC = {
  minimum: `be at least ${NUMBER}`,
  maximum: `be at most ${NUMBER}`,
  exclusiveMinimum: `be greater than ${NUMBER}`,
  exclusiveMaximum: `be less than ${NUMBER}`,
  multipleOf: `be a multiple of ${NUMBER}`,
  minLength: `have at least ${NUMBER} characters?`,
  maxLength: `have at most ${NUMBER} characters?`,
  minItems: `have at least ${NUMBER} items?`,
  maxItems: `have at most ${NUMBER} items?`,
};

type NumericBound = keyof typeof NUMERIC;

export interface Bounds extends Partial<Record<NumericBound, number>> {
  uniqueItems: boolean;
  pattern?: string;
  format?: string;
}

/** A schema's bounds, from its keywords and from the sentences that stand for them in its description. */
export function boundsOf(schema: Schema): Bounds {
  const said = (words: string) => new RegExp(String.raw`Must ${words}\.(?!\S)`, 'm').exec(schema.description ?? '');
  const bounds: Bounds = {
    uniqueItems: schema.uniqueItems === true || said('have no two items alike') !== null,
    pattern:
      schema.pattern ??
      said(String.raw`match the regular expression (.+?)(?=\.(?: Must | *$))`)?.[1]?.replace(/^\/(.*)\/[a-z]*$/, '$1'),
    format: schema.format ?? said(String.raw`have the format ([\w-]+)`)?.[1],
  };
  for (const name of Object.keys(NUMERIC) as NumericBound[]) {
    const limit = said(NUMERIC[name])?.[1] ?? schema[name];
    if (limit !== undefined) bounds[name] = Number(limit);
  }
  return bounds;
}
