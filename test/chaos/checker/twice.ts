import { groupBy, type Facts } from './evidence.ts';

/** Promise 3, by the target's own name for each write. */
export function effectsTwice({ effects }: Facts): string[] {
  return [...groupBy(effects, ({ input }) => input.ref)]
    .filter(([, made]) => made.length > 1)
    .map(([ref, made]) => `${ref} was made ${made.length} times`);
}

/**
 * Ids that have two values. Those are `forgotten` whose first value was on its way to Kafka when Redis lost data, so
 * that neither Redis nor the topic knew of it.
 */
export function secondValues({ intents, results, decisions, holds, harms }: Facts) {
  const losses = harms.filter(({ what }) => what === 'redis lost');
  const found = { unexplained: [] as string[], forgotten: [] as string[], forgottenItems: new Set<string>() };
  for (const [kind, records] of Object.entries({ intents, results, decisions, holds })) {
    for (const [id, values] of groupBy<(typeof records)[number], string>(records, (record) => record.id)) {
      if (values.length === 1) continue;
      const madeAt = Math.min(...values.map(({ time }) => Date.parse(time)));
      const appendedAt = Math.min(...values.map(({ raw }) => raw.at));
      const isForgotten = losses.some(({ from, to }) => madeAt <= to && appendedAt >= from);
      found[isForgotten ? 'forgotten' : 'unexplained'].push(`${id} has ${values.length} values among the ${kind}`);
      if (isForgotten) found.forgottenItems.add(values[0]?.itemRef as string);
    }
  }
  return found;
}
