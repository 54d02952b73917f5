import { canonicalJson } from '../json.ts';
import { isScalar, isWithin, typeOf, type JsonType } from './keywords.ts';
import { hasOnly, makeNode, type Node } from './tree.ts';

/** Two unions on one value multiply their branches. Beyond this many, a union is not split into alternatives. */
const MAX_PRODUCT = 256;

/** One choice of a branch from each of the unions that apply to a value. */
export interface Alternative {
  /** The schemas whose own keywords all apply. */
  parts: Node[];
  /** Unions that were not split into alternatives. */
  whole: { keyword: 'anyOf' | 'oneOf'; host: Node }[];
}

/** Expands `allOf`, `$ref`, `anyOf` and `oneOf`, so a value that fits all the nodes fits at least one alternative. */
export function alternativesOf(nodes: readonly Node[]): Alternative[] {
  return nodes.reduce(extend, [{ parts: [], whole: [] }]);
}

function extend(before: Alternative[], node: Node): Alternative[] {
  const done = before.filter(({ parts }) => parts.includes(node));
  let rest = before
    .filter((one) => !done.includes(one))
    .map(({ parts, whole }) => ({ parts: [...parts, node], whole }));
  if (rest.length === 0) return done;
  rest = [node.$ref ?? [], node.allOf ?? []].flat().reduce(extend, rest);

  for (const keyword of ['anyOf', 'oneOf'] as const) {
    if (!node[keyword]) continue;
    const branches = joinLiterals(node[keyword]);
    const addsNoShape = branches.every((branch) => hasOnly(branch, 'required', 'not'));
    const sofar = rest;
    rest =
      addsNoShape || (sofar.length > 1 && sofar.length * branches.length > MAX_PRODUCT)
        ? sofar.map(({ parts, whole }) => ({ parts, whole: [...whole, { keyword, host: node }] }))
        : branches.flatMap((branch) => extend(sofar, branch));
  }
  return [...done, ...rest];
}

/** Merges the branches that are literals into one enum, whose description keeps the description of each. */
function joinLiterals(branches: Node[]): Node[] {
  const literals = branches.filter(
    (branch) => branch.values?.every(isScalar) && branch.bounds.length === 0 && hasOnly(branch, 'type', 'values'),
  );
  if (literals.length < 2) return branches;
  const values = literals.flatMap(({ values = [], type }) => values.filter((value) => admits(type, typeOf(value))));
  const meanings = literals.flatMap(({ values = [], source }) => {
    const meaning = source.description ?? source.title;
    return typeof meaning === 'string' ? `${values.map(canonicalJson).join(', ')}: ${meaning}` : [];
  });
  const joined = makeNode({ values: [...new Set(values)], source: { description: meanings.join('\n') } });
  return [joined, ...branches.filter((branch) => !literals.includes(branch))];
}

export function admits(types: readonly JsonType[] | undefined, type: JsonType | undefined): boolean {
  return types === undefined || types.some((wider) => isWithin(type, wider));
}
