import { canonicalJson, cloneData, copyJson, isObject } from '../json.ts';
import { LIMITS } from '../limits.ts';
import type { Fault } from './conform.ts';
import { pointer, typeOf, type Plain } from './keywords.ts';
import { exceedsNesting } from './nesting.ts';
import type { Shape } from './shape.ts';
import { inputSchemaOf, outputSchemaOf, standardOf, type Standard, type StandardIssue } from './standard.ts';
import type { Problem } from './tree.ts';
import { isPlain } from './unrun-checks.ts';

export type Verdict = { value: unknown; faults?: undefined } | { faults: Fault[] };

/** A report shows fewer than this, so a value with thousands of issues need not have them all converted. */
const MAX_FAULTS = 50;

const fault = (code: string, message: string): Verdict => ({ faults: [{ segments: [], code, message }] });

const MEND = 'convert it in act or in the handler';
const UNFINISHED = fault('validator_failed', 'made its schema’s validator throw, or return a promise');
const NOT_JSON = fault('transform', `is turned by its schema into something that JSON cannot hold: ${MEND}`);
const UNSTABLE = fault('transform', `would be changed by its schema again at each check: ${MEND}`);
export const CHANGED = fault('changed', 'would be changed by the present schema, after it was accepted');

/**
 * Runs a library's own validator, and gives its output. `explain` finds the faults that the JSON Schema sees, whose
 * keywords become the codes. The library's messages may quote data, so they are used only in the explanation.
 */
export function validate(standard: Standard, value: unknown, shape: Shape, explain: () => Fault[]): Verdict {
  let result: ReturnType<Standard['validate']>;
  try {
    // A transform may change the object that it is given.
    result = standard.validate(cloneData(value));
  } catch {
    return UNFINISHED;
  }
  if (result instanceof Promise || 'then' in result) {
    Promise.resolve(result).catch(() => {});
    return UNFINISHED;
  }
  if (!result.issues) return { value: result.value };
  const codes = new Map(explain().map(({ segments, code }) => [pathOf(segments), code]));
  const faults = Array.from(result.issues)
    .slice(0, MAX_FAULTS)
    .map(({ path, message }) => {
      const segments = segmentsOf(path, shape);
      return { segments, code: codes.get(pathOf(segments)) ?? 'refinement', message: `is refused: ${message}` };
    });
  return { faults };
}

function pathOf(segments: Fault['segments']): string {
  return segments.reduce((above, { name }) => pointer(above, name), '');
}

/** An issue's path can hold a map's keys, or whatever a refinement put there. Only the schema's names are declared. */
function segmentsOf(path: StandardIssue['path'], root: Shape): Fault['segments'] {
  let shape = root;
  return Array.from(path ?? [], (step) => {
    const key = typeof step === 'object' && step !== null ? step.key : step;
    const name = String(key);
    const declared = typeof key === 'string' && shape.some((form) => form.names.has(name));
    const below = shape.flatMap((form) => (typeof key === 'number' ? form.element(key) : form.property(name)));
    shape = [...new Set(below)];
    return { name, declared };
  });
}

/** Refuses an output that would not arrive as it is. An item is only written into a prompt, so it may hold a Date. */
export function demandJson(output: unknown, allowsToJson: boolean): Verdict {
  const isData = (value: unknown): boolean => {
    if (Array.isArray(value)) return Array.from(value).every(isData);
    if (typeOf(value) === undefined) return allowsToJson && isObject(value);
    if (!isObject(value)) return true;
    return isPlain(value) && Object.values(value).every((member) => member === undefined || isData(member));
  };
  return !exceedsNesting(output, LIMITS.nesting) && isData(output) ? { value: output } : NOT_JSON;
}

export function isSame(one: unknown, other: unknown): boolean {
  return canonicalJson(one) === canonicalJson(other);
}

/**
 * A decision, a call or a result is stored and then checked again, by the gate after an approval and by the executor.
 * So its schema may fill in defaults and tidy text, but only if checking the stored output leaves it as it is.
 */
export function settle(given: unknown, check: (value: unknown) => Verdict): Verdict {
  const first = check(given);
  if (first.faults || isSame(first.value, given)) return first;
  const second = check(copyJson(first.value));
  return !second.faults && isSame(second.value, first.value) ? first : UNSTABLE;
}

const TYPE_KEYWORDS = ['type', 'anyOf', 'oneOf', 'allOf', '$ref', 'enum', 'const'];

/** Finds the transforms that change a type or hide it, by comparing the two JSON Schemas. `settle` catches the rest. */
export function transformProblems(schema: object): Problem[] {
  const standard = standardOf(schema);
  const output = standard && outputSchemaOf(standard);
  if (!output) return [];
  const { vendor } = standard;
  const message = `it has a transform, and this value is stored and then checked again, so it would run twice: ${MEND}`;
  const typesOf = ({ type }: Plain) => [type ?? []].flat().map((name) => (name === 'integer' ? 'number' : name));

  function compare(from: unknown, to: unknown, path: string): Problem[] {
    if (!isObject(from) || !isObject(to)) return [];
    const [accepted, returned] = [typesOf(from), typesOf(to)];
    // ArkType also gives no output type for a container that has both a default and a refinement, which is harmless.
    const mayBeHarmless = vendor === 'arktype' && (accepted.includes('object') || accepted.includes('array'));
    const isUnknown = !mayBeHarmless && !TYPE_KEYWORDS.some((keyword) => keyword in to);
    const isOther = returned.length > 0 && !returned.some((type) => accepted.includes(type));
    if (accepted.length > 0 && (isUnknown || isOther)) return [{ path, message }];
    const members = (keyword: string, pathTo: (name: string) => string) =>
      Object.entries(from[keyword] ?? {}).flatMap(([name, inner]) =>
        compare(inner, (to[keyword] as Plain | undefined)?.[name], pathTo(name)),
      );
    return [...members('properties', (name) => pointer(path, name)), ...compare(from.items, to.items, `${path}/*`)];
  }
  return compare(inputSchemaOf(schema, standard), output, '');
}
