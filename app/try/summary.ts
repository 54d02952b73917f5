import type { Code, Usage } from '../../schemas/index.ts';
import { EMPTY_TALLY } from '../../src/core/decide/tally.ts';
import { agreementOf, type Agreement } from './labels.ts';
import type { Tried } from './tried.ts';

export interface TryReport {
  /** Every item, in the order of the input. */
  items: Tried[];
  outcomes: { outcome: Tried['outcome']; code?: Code; count: number }[];
  /** How many answers the gate refused, by code. */
  refusedAnswers: Partial<Record<Code, number>>;
  answers: number;
  usage: Usage;
  /** The cost in US dollars. It is absent if the model has no known price. */
  cost?: number;
  /** How well the answers match each set of labels, by its name. It is absent if no labels were given. */
  agreements?: Record<string, Agreement>;
  /** The first of those. */
  agreement?: Agreement;
}

export function summarize(tried: readonly Tried[], labelNames: readonly string[] | undefined): TryReport {
  const items = tried.toSorted((a, b) => a.index - b.index);
  const outcomes = new Map<string, TryReport['outcomes'][number]>();
  const refusedAnswers: TryReport['refusedAnswers'] = {};
  const usage = { ...EMPTY_TALLY.usage };
  for (const { outcome, code, failures, usage: used } of items) {
    const key = `${outcome} ${code}`;
    outcomes.set(key, { outcome, code, count: (outcomes.get(key)?.count ?? 0) + 1 });
    for (const failure of failures) refusedAnswers[failure.code] = (refusedAnswers[failure.code] ?? 0) + 1;
    for (const kind of Object.keys(usage) as (keyof Usage)[]) usage[kind] += used[kind];
  }
  const sum = (field: 'attempts' | 'cost') => items.reduce((total, item) => total + (item[field] ?? 0), 0);
  const agreements = labelNames?.map((name) => [name, agreementOf(items, name)] as const);
  return {
    items,
    outcomes: [...outcomes.values()].sort((a, b) => b.count - a.count),
    refusedAnswers,
    answers: sum('attempts'),
    usage,
    cost: items.every(({ cost }) => cost !== undefined) ? Math.round(sum('cost') * 1e9) / 1e9 : undefined,
    agreements: agreements && Object.fromEntries(agreements),
    agreement: agreements?.[0]?.[1],
  };
}
