import type { Intent } from '../../../schemas/index.ts';
import { groupBy, type Call, type Facts } from './evidence.ts';

/** Promise 5. Each key's intents first appear, and take effect, in the order of their items, turns and calls. */
export function outOfOrder(facts: Facts): { intents: string[]; effects: string[] } {
  const sourceOf = ({ itemId }: Intent) => facts.arrivalsOf.get(itemId)?.[0]?.raw;
  const rank = (intent: Intent) => ((sourceOf(intent)?.offset ?? 0) * 100 + intent.turn) * 100 + intent.index;
  const wasHeld = ({ itemId, step }: Intent) => facts.holdsOf.get(itemId)?.some((hold) => hold.step < step);
  // The calls of an item without a key, or of one that has stepped out of line, keep their order among themselves.
  const laneOf = (intent: Intent) => (wasHeld(intent) ? undefined : sourceOf(intent)?.key) ?? intent.itemId;

  function inversions(sequence: (Intent & Call)[]): string[] {
    return [...groupBy(sequence, laneOf).values()].flatMap((lane) =>
      lane.flatMap((intent, index) => {
        const before = lane[index - 1];
        return before && rank(before) > rank(intent) ? [`${intent.input.ref} came after ${before.input.ref}`] : [];
      }),
    );
  }

  const byId = groupBy(facts.intents, ({ id }) => id);
  const heldIntents = new Set(facts.holds.map(({ intent }) => intent?.id));
  const made = facts.effects.filter(({ intentId }) => !heldIntents.has(intentId));
  return {
    intents: inversions([...byId.values()].flatMap((values) => values.slice(0, 1))),
    effects: inversions(made.flatMap(({ intentId }) => byId.get(intentId)?.[0] ?? [])),
  };
}
