import { isDeepStrictEqual } from 'node:util';
import { groupBy, type Call, type Facts } from './evidence.ts';

/** Promise 3. What a subscriber is told first is what happens: each effect is a call of its item's first decision. */
export function againstDecision({ effects, intents, decisionsOf }: Facts): string[] {
  const byId = groupBy(intents, ({ id }) => id);
  return effects.flatMap(({ intentId, tool, input }) => {
    const intent = byId.get(intentId)?.find((each) => isDeepStrictEqual(each.input, input));
    const [first] = decisionsOf.get(intent?.itemId ?? '')?.toSorted((a, b) => a.raw.at - b.raw.at) ?? [];
    // An effect without an intent is unchecked, and an intent without a decision is lost or held.
    if (!intent || !first) return [];
    const decided = (first.decision as { calls?: Call[] } | undefined)?.calls;
    const agrees =
      first.intents.includes(intentId) &&
      (intent.turn !== first.turn || intent.turnHash === first.turnHash) &&
      (!decided || isDeepStrictEqual(decided[intent.index], { tool, input }));
    return agrees ? [] : [`${input.ref} was made, but is no call of its item's first decision`];
  });
}
