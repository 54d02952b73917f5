import { isDeepStrictEqual } from 'node:util';
import type { Item } from '../workload.ts';
import { groupBy, type Call, type Facts } from './evidence.ts';

// The policy of deployed/pipeline.js, written a second time.
const isSound = ({ tool, input: { ref, cents } }: Call, item: Item) =>
  Number.isInteger(cents) &&
  cents >= 1 &&
  cents < 1_000_000 &&
  (tool === 'look_up' || item.calls.some((call) => call.ref === ref));
const needsApproval = ({ input }: Call) => input.cents > 10_000;

const isSame = (a: Call | undefined, b: Call) => a?.tool === b.tool && isDeepStrictEqual(a.input, b.input);

/** Promise 2. Each intent is a call of an answer whose calls all keep to the policy, and each effect is an intent's. */
export function unchecked(facts: Facts): string[] {
  const found: string[] = [];
  for (const intent of facts.intents) {
    const { itemId, index, input, approval } = intent;
    const item = facts.arrivalsOf.get(itemId)?.[0]?.item;
    const answer = facts.paidFor.get(itemId)?.find(({ calls }) => isSame(calls[index], intent));
    const isOwn = facts.holdsOf.get(itemId)?.some(({ id }) => id === approval?.holdId);
    const isApproved = approval && isOwn && facts.verdictOn(approval.holdId)?.action === 'approve';
    if (!item || !answer) found.push(`the model never proposed ${input.ref}`);
    else if (!answer.calls.every((call) => isSound(call, item)))
      found.push(`${input.ref} is of a turn that breaks the policy`);
    else if (answer.calls.some(needsApproval) && !isApproved)
      found.push(`${input.ref} is of a turn that nobody approved`);
  }
  const byId = groupBy(facts.intents, ({ id }) => id);
  for (const effect of facts.effects) {
    if (!byId.get(effect.intentId)?.some((intent) => isSame(intent, effect))) {
      found.push(`the effect ${effect.input.ref} has no intent`);
    }
  }
  return found;
}
