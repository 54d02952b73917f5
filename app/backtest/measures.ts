import { literalsOf } from '../../src/core/check/literals.ts';
import { UsageError } from '../../src/core/errors.ts';
import { canonicalJson, isObject } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { wireOf } from '../../src/core/pipeline/request.ts';
import { declaresPath } from '../../src/core/schema/preview.ts';
import { proposedBy, type Calls, type Ending } from './past.ts';

/** One respect in which two endings of an item are compared. */
export interface Measure {
  name: string;
  /** For a field of the decision: its path. */
  steps?: string[];
  /** Whether the endings can be compared in this respect at all. */
  applies(before: Ending, now: Ending): boolean;
  /** Says what changed, or gives `undefined`. A model may quote the item, so only the schemas' own words are used. */
  change(before: Ending, now: Ending): string | undefined;
  /** Whether the ending has text here that the schema does not list. Two answers seldom word such text alike. */
  hasFreeText?(ending: Ending): boolean;
}

export const isSame = (a: unknown, b: unknown) => canonicalJson(a) === canonicalJson(b);
const isOverLimit = ({ code }: Ending) => code === 'limit_exceeded';
const fromTo = (before: string, now: string) => (before === now ? undefined : `${before} → ${now}`);
const toolsOf = (calls: Calls) => calls.map(({ tool }) => tool).join('+') || 'no call';

/** Which item meets a limit depends on the other items, so a limit's hold is a measure of its own. */
function outcomeOf(ending: Ending): string {
  if (ending.outcome === 'corrected' || isOverLimit(ending)) return 'accepted';
  if (ending.outcome === 'duplicate') return 'skipped by decode';
  return ending.code ?? (ending.outcome === 'unfinished' ? 'left the record' : ending.outcome);
}

export function measuresOf(pipeline: Pipeline): Measure[] {
  /** A limit stops a conversation midway, and what would have followed is not known. */
  const isCutShort = (ending: Ending) => pipeline.flow.awaitsResults && isOverLimit(ending);
  const areWhole = (before: Ending, now: Ending) => !isCutShort(before) && !isCutShort(now);
  function callsOf(...endings: [Ending, Ending]) {
    const known = Math.min(...endings.filter(isCutShort).map((ending) => proposedBy(ending).length));
    return endings.map((ending) => proposedBy(ending).slice(0, known)) as [Calls, Calls];
  }
  const toolsChange = (before: Calls, now: Calls) => fromTo(toolsOf(before), toolsOf(now));
  const limitOf = (ending: Ending) => (isOverLimit(ending) ? 'over a limit' : 'within limits');

  const measures: Measure[] = [
    { name: 'outcome', applies: areWhole, change: (before, now) => fromTo(outcomeOf(before), outcomeOf(now)) },
    { name: 'tools', applies: () => true, change: (before, now) => toolsChange(...callsOf(before, now)) },
    {
      name: 'calls',
      applies: () => true,
      change: (before, now) => toolsChange(...callsOf(before, now)) ?? inputChange(pipeline, ...callsOf(before, now)),
    },
    {
      name: 'limits',
      applies: (before, now) => isOverLimit(before) || isOverLimit(now) || hasLimits(pipeline),
      change: (before, now) => fromTo(limitOf(before), limitOf(now)),
    },
  ];
  const isComparable = (before: Ending, now: Ending) =>
    areWhole(before, now) && now.outcome !== 'unfinished' && (before.decision ?? now.decision) !== undefined;
  const { decision } = pipeline.definition;
  return [...measures, ...(decision ? fieldMeasures(decision, isComparable) : [])];
}

const hasLimits = ({ tools }: Pipeline) => [...tools.values()].some(({ definition }) => definition.limits?.length);

function inputChange(pipeline: Pipeline, before: Calls, now: Calls): string | undefined {
  const at = now.findIndex((call, index) => !isSame(call, before[index]));
  const [was, call] = [before[at], now[at]];
  if (!was || !call) return undefined;
  const [a, b] = [was.input, call.input].map((input) => (isObject(input) ? input : {}));
  const schema = pipeline.tools.get(call.tool)?.definition.input ?? {};
  const names = Object.keys({ ...a, ...b }).filter(
    (name) => !isSame(a?.[name], b?.[name]) && declaresPath(schema, name),
  );
  return `${call.tool} with other ${names.sort().join(', ') || 'input'}`;
}

/** A measure for each of the decision's innermost fields. A list is compared whole. */
function fieldMeasures(schema: object, applies: Measure['applies']): Measure[] {
  const literals = literalsOf(wireOf(schema).schema);
  const words = new Set<unknown>(
    literals.flatMap(({ kind, value }) => (kind === 'enum' || kind === 'const' ? value : [])),
  );
  const hasText = (value: unknown): boolean =>
    typeof value === 'object' && value
      ? Object.values(value).some(hasText)
      : typeof value === 'string' && !words.has(value);
  function describe(value: unknown): string | undefined {
    if (value === undefined || value === null) return '(none)';
    return typeof value === 'boolean' || words.has(value) ? `${value as string}` : undefined;
  }

  const paths = literals
    .filter(({ kind, path }) => kind === 'property' && !path.includes('*'))
    .map(({ path, value }) => [...path.split('/').slice(1).map(unescaped), String(value)]);
  const innermost = paths.filter((steps) => !paths.some((other) => isSame(other.slice(0, -1), steps)));
  const fields = new Map(
    (innermost.length > 0 ? innermost : [[]]).map((steps) => [['decision', ...steps].join('.'), steps]),
  );
  return Array.from(fields, ([name, steps]): Measure => {
    // Where a union has a plain value in place of an object, that value stands for all the object's fields.
    const valueOf = ({ decision }: Ending) => steps.reduce((at, step) => (isObject(at) ? at[step] : at), decision);
    return {
      name,
      steps,
      applies,
      hasFreeText: (ending) => hasText(valueOf(ending)),
      change(before, now) {
        const [a, b] = [valueOf(before), valueOf(now)];
        if (isSame(a, b)) return undefined;
        const [from, to] = [describe(a), describe(b)];
        if (from ?? to) return `${from ?? '(a value)'} → ${to ?? '(a value)'}`;
        return typeof a === 'number' && typeof b === 'number' ? (b > a ? 'higher' : 'lower') : 'another value';
      },
    };
  });
}

const unescaped = (step: string) => step.replaceAll('~1', '/').replaceAll('~0', '~');

export function demandMeasures(pipeline: Pipeline, names: readonly string[]): void {
  const known = measuresOf(pipeline).map(({ name }) => name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new UsageError(`There is no measure “${unknown}”. Give --on any of ${known.join(', ')}.`);
}
