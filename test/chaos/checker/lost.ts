import { groupBy, placeOf, type Arrival, type Facts } from './evidence.ts';

/** Promise 1. Every record, intent and verdict has come to something that is on a topic. */
export function lost(facts: Facts): string[] {
  const { arrivals, arrivalsOf, holds, holdsOf, decisionsOf, intentsOf, resultsOf } = facts;
  const found: string[] = [];
  const heldAt = groupBy(
    holds.filter(({ stage }) => stage === 'decider'),
    ({ origin }) => placeOf(origin),
  );
  for (const { item, place } of arrivals) {
    if (!item && !heldAt.has(place)) found.push(`the bad record at ${place} has no dead letter`);
  }

  for (const [id, all] of arrivalsOf) {
    const contents = [...groupBy(all, ({ item }) => item?.text).values()];
    const isRefused = ({ place }: Arrival) => heldAt.get(place)?.some(({ code }) => code === 'id_reused');
    if (contents.filter((copies) => !copies.some(isRefused)).length > 1) found.push(`${id} was reused unnoticed`);
    if (!decisionsOf.has(id) && !holdsOf.has(id)) found.push(`${id} has neither a decision nor a hold`);
    if (!decisionsOf.has(id)) continue;
    const published = new Set(intentsOf.get(id)?.map(({ input }) => input.ref));
    for (const { ref } of all[0]?.item?.calls ?? []) {
      if (!published.has(ref)) found.push(`${id} is decided, but ${ref} has no intent`);
    }
  }

  const made = new Set(facts.effects.map(({ input }) => input.ref));
  const holdIds = new Set(holds.map(({ id }) => id));
  for (const { id, turnHash, effect, input } of facts.intents) {
    const endings = resultsOf.get(id)?.filter((each) => each.turnHash === turnHash && each.status !== 'started') ?? [];
    if (endings.length === 0) found.push(`the intent for ${input.ref} has no result`);
    if (effect === 'write' && endings.some(({ status }) => status === 'ok') && !made.has(input.ref)) {
      found.push(`${input.ref} is ok, but the target never made it`);
    }
    if (
      endings.every(({ status, holdId }) => status !== 'ok' && holdId && !holdIds.has(holdId)) &&
      endings.length > 0
    ) {
      found.push(`${input.ref} failed, but has no dead letter`);
    }
  }

  const resolved = new Set([...facts.decisions, ...facts.results, ...holds].map(({ resolves }) => resolves));
  for (const { id, intent } of holds) {
    const action = facts.verdictOn(id)?.action;
    // A write in doubt may have been confirmed before its replay.
    const isDone = intent && resultsOf.get(intent.id)?.some(({ status }) => status === 'ok');
    if ((action === 'approve' || action === 'replay') && !resolved.has(id) && !isDone) {
      found.push(`nothing came of the ${action} of hold ${id}`);
    }
  }
  return found;
}

/** At the end Redis lists exactly the holds that have no verdict, whatever it lost on the way. */
export function holdsAstray({ holds, verdictOn, openInRedis }: Facts): string[] {
  const open = new Set(holds.map(({ id }) => id).filter((id) => !verdictOn(id)));
  const listed = new Set(openInRedis);
  return [
    ...[...open].filter((id) => !listed.has(id)).map((id) => `open hold ${id} is not listed`),
    ...[...listed].filter((id) => !open.has(id)).map((id) => `hold ${id} is listed, but is not open`),
  ];
}
