import { literalsOf } from '../../src/core/check/literals.ts';
import { UsageError } from '../../src/core/errors.ts';
import { stringifyJson, valueAt } from '../../src/core/json.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { wireOf } from '../../src/core/pipeline/request.ts';
import { declaresPath } from '../../src/core/schema/preview.ts';
import { truthOf } from '../files/cells.ts';
import type { Tried } from './tried.ts';

export interface Agreement {
  /** Items that had a label and were put to the model. */
  compared: number;
  agreed: number;
  /** The disagreements, commonest first. An item with no usable answer shows its code in brackets instead. */
  confusions: { label: string; answer: string; count: number }[];
}

/** Returns a function that finds what to compare with an item's label: a decision's field, or the tools called. */
export function answerReader({ definition }: Pipeline, given?: string): (tried: Tried) => string | undefined {
  const { decision: schema } = definition;
  if (!schema) {
    if (given)
      throw new UsageError('This pipeline has no decision, so labels are compared with tool names. Give no field.');
    return ({ calls, pending = [] }) =>
      [...new Set([...calls, ...pending].map(({ tool }) => tool))].join('+') || undefined;
  }
  const field = given ?? onlyEnumOf(schema);
  if (field === undefined || (field !== '' && !declaresPath(schema, field))) {
    const cause = given
      ? `The decision has no field ${given}`
      : 'It is not clear which field of the decision is labelled';
    throw new UsageError(`${cause}. Name the one to compare with --field.`);
  }
  const steps = field.split('.').filter(Boolean);
  return ({ decision }) => {
    const value = valueAt(decision, steps);
    return value === undefined || typeof value === 'string' ? value : stringifyJson(value);
  };
}

function onlyEnumOf(schema: object): string | undefined {
  const enums = literalsOf(wireOf(schema).schema).filter(({ kind, path }) => kind === 'enum' && !path.includes('*'));
  const [only, another] = new Set(enums.map(({ path }) => path));
  return another === undefined ? only?.slice(1).replaceAll('/', '.') : undefined;
}

/** Labels are typed by people and saved by spreadsheets, so `Billing` is `billing`, and `TRUE` or `yes` is `true`. */
export function agrees(label: string, answer: string | undefined): boolean {
  return [label.toLowerCase(), String(truthOf(label) ?? label)].some((each) => each === answer?.toLowerCase());
}

export function agreementOf(items: readonly Tried[]): Agreement {
  const compared = items.filter(({ label, attempts }) => label !== undefined && attempts > 0);
  const confusions = new Map<string, Agreement['confusions'][number]>();
  let agreed = 0;
  for (const { label = '', code, outcome, answer = `(${code ?? outcome})` } of compared) {
    const key = stringifyJson([label, answer]);
    if (agrees(label, answer)) agreed++;
    else confusions.set(key, { label, answer, count: (confusions.get(key)?.count ?? 0) + 1 });
  }
  return { compared: compared.length, agreed, confusions: [...confusions.values()].sort((a, b) => b.count - a.count) };
}
