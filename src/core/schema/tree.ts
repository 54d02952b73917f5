import { UsageError } from '../errors.ts';
import { canonicalJson, isObject } from '../json.ts';
import { isBound, isNames, isPattern, readBounds, type Bound, type Report } from './bounds.ts';
import { respell } from './dialects.ts';
import { HOLD_LIST, HOLD_NAMED, HOLD_ONE, holdsSchemas, JSON_TYPES, mapValues, pointer } from './keywords.ts';
import type { JsonType, Plain } from './keywords.ts';
import { toJsonSchema } from './plain.ts';
import { resolverFor } from './references.ts';

type Subschemas = { [Keyword in (typeof HOLD_ONE)[number]]?: Node } & {
  [Keyword in (typeof HOLD_LIST)[number]]?: Node[];
} & { [Keyword in (typeof HOLD_NAMED)[number]]?: Record<string, Node> };

/** A schema from any dialect, checked, in the terms of draft 2020-12. Only `$ref` can lead round in a circle. */
export interface Node extends Subschemas {
  id: number;
  /** The keywords as written, for annotations and for putting into words. */
  source: Plain;
  bounds: Bound[];
  /** Empty for the schema that allows nothing. */
  type?: JsonType[];
  bigint?: true;
  /** From `enum` and `const`. */
  values?: unknown[];
  required?: string[];
  $ref?: Node;
}

export interface Problem {
  path: string;
  message: string;
}

export interface KeywordAt {
  path: string;
  keyword: string;
}

export interface Tree {
  root: Node;
  /** Why this is not a usable schema. */
  problems: Problem[];
  /** Keywords and formats that nothing checks. */
  ignored: KeywordAt[];
}

const UNDERSTOOD = new Set(
  `type enum const required $ref $id $anchor $schema $comment title description default examples deprecated readOnly
  writeOnly x-bigint x-regexp x-kind`.split(/\s+/),
);
/** Refused, not ignored: Ajv passes values that these forbid. */
const UNSUPPORTED = new Map([
  ['$dynamicRef', '$ref'],
  ['$recursiveRef', '$ref'],
  ['unevaluatedItems', 'items'],
]);
const DESCENDS = new Set(['items', 'prefixItems', 'contains', 'additionalProperties', 'patternProperties']);

let nodeCount = 0;

export function makeNode(keywords: Partial<Node> = {}): Node {
  return { source: {}, bounds: [], ...keywords, id: nodeCount++ };
}

export const NOTHING = makeNode({ type: [] });

export function allowsNothing(node: Node): boolean {
  return node.type?.length === 0;
}

/** Whether the node has no keywords but these, leaving bounds aside. */
export function hasOnly(node: Node, ...keywords: (keyof Node)[]): boolean {
  return Object.keys(node).every((key) => ['id', 'source', 'bounds', ...keywords].includes(key));
}

export function allowsAnything(node: Node): boolean {
  return node.bounds.length === 0 && hasOnly(node);
}

const trees = new WeakMap<object, Tree>();

export function readTree(schema: object): Tree {
  const tree = trees.get(schema) ?? buildTree(toJsonSchema(schema));
  trees.set(schema, tree);
  return tree;
}

/** The root of a schema that must be usable. */
export function readRoot(schema: object): Node {
  const { root, problems } = readTree(schema);
  const [first] = problems;
  if (first) throw new UsageError(`Unusable schema at ${JSON.stringify(first.path || '/')}: ${first.message}.`);
  return root;
}

function buildTree(document: Plain): Tree {
  const problems: Problem[] = [];
  const ignored: KeywordAt[] = [];
  const nodes = new Map<Plain, Node>();
  const reports = new Map<Node, Report>();
  const resolve = resolverFor(document);

  function read(written: unknown, path: string): Node {
    const report: Report = {
      invalid: (message) => problems.push({ path, message }),
      ignored: (keyword) => ignored.push({ path, keyword }),
    };
    if (written === false) return NOTHING;
    if (!isObject(written)) {
      if (written !== true) report.invalid('a schema must be an object, such as { "type": "string" }');
      return makeNode();
    }
    const known = nodes.get(written);
    if (known) return known;

    const source = respell(written);
    const node = makeNode({ source, bounds: readBounds(source, report) });
    nodes.set(written, node);
    reports.set(node, report);
    readOwnKeywords(node, report);
    readSubschemas(node, path, report);
    if (source.$ref !== undefined) {
      const target = typeof source.$ref === 'string' ? resolve(source.$ref, written) : undefined;
      if (target === undefined) {
        report.invalid(
          `$ref ${JSON.stringify(source.$ref)} was not found in this schema: put it in $defs and refer to "#/$defs/NAME"`,
        );
      } else {
        node.$ref = read(target, path);
      }
    }
    if (isObject(source.not) && Object.keys(source.not).length === 0) node.type = [];
    return node;
  }

  function readSubschemas(node: Node, path: string, report: Report): void {
    const { source } = node;
    const below = (keyword: string) => (DESCENDS.has(keyword) ? `${path}/*` : path);
    for (const keyword of HOLD_ONE) {
      if (source[keyword] !== undefined) node[keyword] = read(source[keyword], below(keyword));
    }
    for (const keyword of HOLD_LIST) {
      const list = source[keyword];
      if (Array.isArray(list) && list.length > 0) node[keyword] = list.map((member) => read(member, below(keyword)));
      else if (list !== undefined) report.invalid(`${keyword} must be a list of one or more schemas`);
    }
    for (const keyword of HOLD_NAMED) {
      const named = source[keyword];
      const at = (name: string) => (keyword === 'properties' ? pointer(path, name) : below(keyword));
      if (isObject(named)) node[keyword] = mapValues(named, (member, name) => read(member, at(name)));
      else if (named !== undefined) report.invalid(`${keyword} must be an object of schemas`);
    }
    if (Object.hasOwn(node.properties ?? {}, '__proto__')) report.invalid('__proto__ cannot be a property: rename it');
    if (!Object.keys(node.patternProperties ?? {}).every(isPattern)) {
      report.invalid('each name in patternProperties must be a valid ECMAScript regular expression');
      delete node.patternProperties;
    }
  }

  const root = read(document, '');
  for (const [node, report] of reports) checkSurroundings(node, report);
  return { root, problems, ignored };
}

function readOwnKeywords(node: Node, report: Report): void {
  const { source } = node;
  if (source.type !== undefined) {
    const types: unknown[] = [source.type].flat();
    const stranger = types.find((type) => !JSON_TYPES.includes(type as JsonType));
    if (stranger === undefined) node.type = [...new Set(types as JsonType[])];
    else report.invalid(`JSON has no type ${JSON.stringify(stranger)}: use one of ${JSON_TYPES.join(', ')}`);
  }
  if (isObject(source['x-bigint'])) node.bigint = true;

  if (Array.isArray(source.enum)) node.values = source.enum;
  else if (source.enum !== undefined) report.invalid('enum must be a list');
  if (source.const !== undefined) {
    node.values = (node.values ?? [source.const]).filter(
      (value) => canonicalJson(value) === canonicalJson(source.const),
    );
  }
  if (node.values?.some((value) => Number.isInteger(value) && !Number.isSafeInteger(value))) {
    report.invalid('an enum or const beyond 2^53 would be rounded: use strings');
  }

  if (isNames(source.required)) node.required = [...new Set(source.required)];
  else if (source.required !== undefined) report.invalid('required must be a list of names, on the enclosing object');

  for (const [keyword, value] of Object.entries(source)) {
    if (value === undefined || UNDERSTOOD.has(keyword) || isBound(keyword) || holdsSchemas(keyword)) continue;
    const instead = UNSUPPORTED.get(keyword);
    if (instead) report.invalid(`${keyword} is not supported: use ${instead}`);
    else report.ignored(keyword);
  }
}

/** The checks that must wait until every reference has been followed. */
function checkSurroundings(node: Node, report: Report): void {
  if (node.$ref && inPlace(node.$ref).has(node)) {
    report.invalid('$ref leads back to itself without entering a property or an item: remove the loop');
  }
  // Ajv lets a failed `if` vouch for the names in it.
  if (node.unevaluatedProperties && [...inPlace(node)].some((one) => one.if && !hasOnly(one.if, 'type', 'required'))) {
    report.invalid('unevaluatedProperties is not supported together with if: use additionalProperties');
  }
}

/** The node and every schema that judges the same value through it. */
function inPlace(node: Node): Set<Node> {
  const found = new Set([node]);
  for (const one of found) {
    for (const next of [one.$ref, one.allOf, one.anyOf, one.oneOf, one.not, one.if, one.then, one.else].flat()) {
      if (next) found.add(next);
    }
  }
  return found;
}
