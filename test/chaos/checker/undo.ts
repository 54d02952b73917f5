import { groupBy, type Facts } from './evidence.ts';

/** Each write that an undo names is reversed once, last first, or has an open dead letter. No other is reversed. */
export function badUndos({ undos, reversals, results, verdictOn }: Facts): string[] {
  const reversed = groupBy(reversals, ({ intentId }) => intentId);
  const asked = new Set(undos.flatMap(({ intents }) => intents));
  const held = new Set(
    results.filter(({ holdId }) => holdId && !verdictOn(holdId)).map(({ undoes }) => undoes?.intentId),
  );
  const found: string[] = [];
  for (const [id, { length }] of reversed) {
    if (!asked.has(id)) found.push(`nobody asked to undo ${id}`);
    if (length > 1) found.push(`${id} was undone ${length} times`);
  }
  for (const id of asked) if (!reversed.has(id) && !held.has(id)) found.push(`nothing came of the undo of ${id}`);
  const order = [...reversed.keys()];
  for (const { intents } of undos) {
    const places = intents.map((id) => order.indexOf(id)).filter((place) => place >= 0);
    if (places.some((place, index) => place < (places[index - 1] ?? 0)))
      found.push(`${intents[0]} was not undone first`);
  }
  return found;
}
