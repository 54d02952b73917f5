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

/** What a rule demands, to follow "must". The model reads the same words in a description and in a correction. */
export function demand({ keyword, limit }: Pick<Rule, 'keyword' | 'limit'>): string {
  if (limit === undefined) return 'match exactly one of its alternatives';
  return PHRASES[keyword]?.(limit) ?? `satisfy the JSON Schema ${stringifyJson(limit)}`;
}

/** The start of a text, cut between characters. */
export function shorten(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}
