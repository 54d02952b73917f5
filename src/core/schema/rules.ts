import type { Alternative } from './alternatives.ts';
import type { JsonType } from './keywords.ts';
import { allowsAnything, makeNode, type Node } from './tree.ts';

/** One keyword that a value can break. `probe` is a schema with only that keyword, so an engine can test it alone. */
export interface Rule {
  keyword: string;
  limit: unknown;
  on?: JsonType;
  probe: Node;
  /** Whether the rule also depends on the value's members. It is then reported only if they have no faults. */
  composite: boolean;
}

export function rulesOf({ parts, whole }: Alternative): Rule[] {
  const unions = whole.map(({ keyword, host }) => composite(host, keyword, undefined, [keyword]));
  const isWhole = (host: Node) => whole.some((union) => union.host === host && union.keyword === 'oneOf');
  // Splitting a `oneOf` into alternatives checks that one branch matches. This rule checks that no second one does.
  const exclusions = parts
    .filter((part) => part.oneOf && !isWhole(part))
    .map((part) => ({ ...composite(part, 'oneOf', undefined, ['oneOf']), limit: undefined }));
  return [...parts.flatMap(ownRules), ...unions, ...exclusions];
}

function ownRules(node: Node): Rule[] {
  const rules = node.bounds.map((bound): Rule => {
    const probe = makeNode({ bounds: [bound], ...(bound.on && !bound.test && { type: [bound.on] }) });
    return { keyword: bound.keyword, limit: bound.limit, on: bound.on, probe, composite: false };
  });
  if (node.not) rules.push(composite(node, 'not', undefined, ['not']));
  if (node.if) rules.push(composite(node, 'if', undefined, ['if', 'then', 'else']));
  if (node.contains) rules.push(composite(node, 'contains', 'array', ['contains', 'minContains', 'maxContains']));
  if (node.propertyNames) rules.push(composite(node, 'propertyNames', 'object', ['propertyNames']));
  if (node.unevaluatedProperties && !allowsAnything(node.unevaluatedProperties)) {
    // What counts as evaluated depends on all the node's other keywords.
    rules.push({ ...composite(node, 'unevaluatedProperties', 'object', ['unevaluatedProperties']), probe: node });
  }
  return rules;
}

function composite(node: Node, keyword: string, on: JsonType | undefined, keywords: string[]): Rule {
  const pick = (from: object) => Object.fromEntries(Object.entries(from).filter(([name]) => keywords.includes(name)));
  const source = pick(node.source);
  return { keyword, limit: source, on, probe: makeNode({ ...pick(node), source }), composite: true };
}
