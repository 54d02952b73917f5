import { stringifyJson } from '../json.ts';
import type { Rule } from './rules.ts';

const count = (limit: unknown, one: string, many = `${one}s`) => `${String(limit)} ${limit === 1 ? one : many}`;

const PHRASES: Record<string, (limit: unknown) => string> = {
  minimum: (limit) => `be at least ${String(limit)}`,
  maximum: (limit) => `be at most ${String(limit)}`,
  exclusiveMinimum: (limit) => `be greater than ${String(limit)}`,
  exclusiveMaximum: (limit) => `be less than ${String(limit)}`,
  multipleOf: (limit) => `be a multiple of ${String(limit)}`,
  minLength: (limit) => `have at least ${count(limit, 'character')}`,
  maxLength: (limit) => `have at most ${count(limit, 'character')}`,
  pattern: (limit) => `match the regular expression ${String(limit)}`,
  format: (limit) => `have the format ${String(limit)}`,
  kind: (limit) => `be a valid ${String(limit)}`,
  minItems: (limit) => `have at least ${count(limit, 'item')}`,
  maxItems: (limit) => `have at most ${count(limit, 'item')}`,
  uniqueItems: () => 'have no two items alike',
  minProperties: (limit) => `have at least ${count(limit, 'property', 'properties')}`,
  maxProperties: (limit) => `have at most ${count(limit, 'property', 'properties')}`,
  dependentRequired: (limit) =>
    Object.entries(limit as Record<string, string[]>)
      .map(([name, needs]) => `have ${stringifyJson(needs)} if it has ${stringifyJson(name)}`)
      .join(', and '),
};

/** Puts a rule into words that follow "must". They are used both in schema descriptions and in feedback to the model. */
export function demand({ keyword, limit }: Pick<Rule, 'keyword' | 'limit'>): string {
  if (limit === undefined) return 'match exactly one of its alternatives';
  return PHRASES[keyword]?.(limit) ?? `satisfy the JSON Schema ${stringifyJson(limit)}`;
}

/** Cuts a text to a length and ends it with an ellipsis, without splitting a surrogate pair. */
export function shorten(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

export function countCodePoints(text: string): number {
  let count = 0;
  for (let at = 0; at < text.length; at += (text.codePointAt(at) as number) > 0xffff ? 2 : 1) count++;
  return count;
}
