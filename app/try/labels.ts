import { literalsOf } from '../../src/core/check/literals.ts';
import { UsageError } from '../../src/core/errors.ts';
import { stringifyJson, valueAt } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { wireOf } from '../../src/core/pipeline/request.ts';
import { declaresPath } from '../../src/core/schema/preview.ts';
import { truthOf } from '../files/cells.ts';
import type { Compared, Tried } from './tried.ts';

type Labels = readonly (string | undefined)[];

export interface LabelOptions {
  /** The right answer for each item, in the items' order. To score several things, give each list under a name. */
  labels?: Labels | Record<string, Labels>;
  /**
   * The dotted path of the decision's field to compare with the labels, or one for each of their names. The default is
   * the field of that name or else, for a single list, the decision's only enum.
   */
  field?: string | Record<string, string>;
}

export interface Agreement {
  /** Items that had a label and were put to the model. */
  compared: number;
  agreed: number;
  /** The disagreements, commonest first. An item with no usable answer shows its code in brackets instead. */
  confusions: { label: string; answer: string; count: number }[];
}

/** Returns a function that sets an item's labels beside the answers that it got, or `undefined` if there are none. */
export function labelComparer(pipeline: Pipeline, { labels, field }: LabelOptions, count: number) {
  if (!labels) return undefined;
  const lists = Array.isArray(labels)
    ? [['label', labels] as [string, Labels]]
    : Object.entries(labels as Record<string, Labels>);
  const names = lists.map(([name]) => name);
  if (typeof field === 'string' && names.length > 1) {
    throw new UsageError('There are several labels, so give each its own field, as in --label truth=team.');
  }
  const fields = new Map(typeof field === 'string' ? [[names[0], field]] : Object.entries(field ?? {}));
  const stray = [...fields.keys()].find((name) => !names.includes(name as string));
  if (stray !== undefined) throw new UsageError(`A field is given for ${stray}, but there are no labels of that name.`);
  const { decision } = pipeline.definition;
  const sets = lists.map(([name, list]) => {
    if (list.length > count) throw new UsageError(`There are ${list.length} labels for ${count} items.`);
    const isField = !Array.isArray(labels) && decision && declaresPath(decision, name);
    // Several labels cannot all mean the only enum, so each must name a field.
    const path = fields.get(name) ?? (isField || names.length > 1 ? decision && name : undefined);
    return { name, list, answerOf: answerReader(pipeline, path) };
  });
  function compare(tried: Tried): Pick<Tried, 'compared' | keyof Compared> {
    const all = sets.map(
      ({ name, list, answerOf }) => [name, { label: list[tried.index], answer: answerOf(tried) }] as const,
    );
    return { ...all[0]?.[1], compared: Object.fromEntries(all) };
  }
  return Object.assign(compare, { names });
}

/** Returns a function that finds what to compare with an item's label: a decision's field, or the tools called. */
function answerReader({ definition }: Pipeline, given?: string): (tried: Tried) => string | undefined {
  const { decision: schema } = definition;
  if (!schema) {
    if (given)
      throw new UsageError('This pipeline has no decision, so labels are compared with tool names. Give no field.');
    return ({ calls, pending = [] }) => toolsLabel([...calls, ...pending]);
  }
  const field = given ?? onlyEnumOf(schema);
  if (field === undefined || (field !== '' && !declaresPath(schema, field))) {
    const cause = given
      ? `The decision has no field ${given}`
      : 'It is not clear which field of the decision is labelled';
    throw new UsageError(`${cause}. Name the one to compare, with --field or as in --label truth=team.`);
  }
  const steps = field.split('.').filter(Boolean);
  return ({ decision }) => {
    const value = valueAt(decision, steps);
    return value === undefined || typeof value === 'string' ? value : stringifyJson(value);
  };
}

export const toolsLabel = (calls: Tried['calls']) => [...new Set(calls.map(({ tool }) => tool))].join('+') || undefined;

function onlyEnumOf(schema: object): string | undefined {
  const enums = literalsOf(wireOf(schema).schema).filter(({ kind, path }) => kind === 'enum' && !path.includes('*'));
  const [only, another] = new Set(enums.map(({ path }) => path));
  return another === undefined ? only?.slice(1).replaceAll('/', '.') : undefined;
}

/** Labels are typed by people and saved by spreadsheets, so `Billing` is `billing`, and `TRUE` or `yes` is `true`. */
export function agrees(label: string, answer: string | undefined): boolean {
  return [label.toLowerCase(), String(truthOf(label) ?? label)].some((each) => each === answer?.toLowerCase());
}

export function agreementOf(items: readonly Tried[], name: string): Agreement {
  const compared = items.filter((item) => item.compared?.[name]?.label !== undefined && item.attempts > 0);
  const confusions = new Map<string, Agreement['confusions'][number]>();
  let agreed = 0;
  for (const { code, outcome, compared: all } of compared) {
    const { label = '', answer = `(${code ?? outcome})` } = all?.[name] ?? {};
    const key = stringifyJson([label, answer]);
    if (agrees(label, answer)) agreed++;
    else confusions.set(key, { label, answer, count: (confusions.get(key)?.count ?? 0) + 1 });
  }
  return { compared: compared.length, agreed, confusions: [...confusions.values()].sort((a, b) => b.count - a.count) };
}
