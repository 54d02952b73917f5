import { canonicalJson } from '../json.ts';
import { isScalar } from './keywords.ts';
import type { Node } from './tree.ts';

export type Test = (value: unknown) => boolean;

/** Whether an engine can compare a value with the node's `enum` by `===`. */
export function hasSimpleValues({ values, bigint }: Node): boolean {
  return values !== undefined && values.length > 0 && !bigint && values.every(isScalar);
}

export function isOneOf(values: unknown[]): Test {
  const texts = new Set(values.map(canonicalJson));
  return (value) => texts.has(canonicalJson(value));
}

/** The checks of a node that neither engine gets right, as functions for the engines to call. */
export function ownTests(node: Node): Test[] {
  const tests = node.bounds.flatMap(({ test }) => test ?? []);
  const nullable = node.type?.includes('null');
  if (node.bigint)
    tests.unshift((value) =>
      value === null ? Boolean(nullable) : typeof value === 'bigint' || Number.isSafeInteger(value),
    );
  if (node.values && !hasSimpleValues(node)) tests.push(isOneOf(node.values));
  return tests;
}

/** Puts enum and const properties first, so that a wrong union branch fails before its nested values are checked. */
export function tagsFirst(properties: Record<string, Node>): [string, Node][] {
  return Object.entries(properties).sort(([, a], [, b]) => Number(!a.values) - Number(!b.values));
}
