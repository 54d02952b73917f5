import type { Hold } from '../../../schemas/index.ts';
import { DECLINED_CENTS } from '../target.ts';
import type { Kind } from '../workload.ts';
import { groupBy, overlap, placeOf, type Facts } from './evidence.ts';

export type Blame = 'item' | 'bad deploy' | 'in doubt' | 'behind a doubt' | 'second value' | 'lost share' | 'outage';

/** The hold that each kind of item has earned. */
const EARNED: Partial<Record<Kind, string>> = {
  approval: 'needs_approval',
  limited: 'limit_exceeded',
  declined: 'tool_failed',
  bad_call_always: 'rule_failed',
  refused: 'refused',
  // Only the `call` mode demands a call.
  no_calls: 'no_tool_call',
  unauthorized: 'unauthorized',
};

/** How long a fault may go on disturbing the workers after it has healed. */
const AFTERMATH_MS = 10_000;
/** The `timeoutMs` of deployed/executor.js. */
const HANDLER_TIMEOUT_MS = 4000;

/** Promise 7. Whatever the workload and the bad deploy do not account for is blamed on an outage. */
export function blameHolds(facts: Facts, forgottenItems: Set<string>): Map<Blame, Hold[]> {
  const intentById = new Map(facts.intents.map((intent) => [intent.id, intent]));
  const itemsInDoubt = new Set(
    facts.results.filter(({ status }) => status === 'unknown').map(({ itemRef }) => itemRef),
  );
  const starts = groupBy(
    facts.results.filter(({ status }) => status === 'started'),
    ({ idempotencyKey }) => idempotencyKey,
  );

  /** A restart or a rebalance must let a write finish, so a doubt needs a harsher fault between its start and it. */
  function wasInterrupted({ intent, time }: Hold): boolean {
    const from = Date.parse(starts.get(intent?.idempotencyKey ?? '')?.[0]?.time ?? '') - AFTERMATH_MS;
    return facts.harms.some(
      (harm) =>
        harm.what !== 'new ids' && !harm.worker?.startsWith('decider') && overlap(harm, { from, to: Date.parse(time) }),
    );
  }

  /** On an overloaded machine the target itself can take longer than the handler's timeout, with no fault injected. */
  function wasMadeLate({ intent, time }: Hold): boolean {
    const before = starts.get(intent?.idempotencyKey ?? '')?.filter((start) => start.time <= time) ?? [];
    const startedAt = Math.max(...before.map(({ raw }) => raw.at));
    const made = facts.effects.find(({ idempotencyKey }) => idempotencyKey === intent?.idempotencyKey);
    const timedOutAt = startedAt + HANDLER_TIMEOUT_MS;
    // A write that was made after a person's replay says nothing about the try before it.
    const isSameTry = made && before.length === starts.get(made.idempotencyKey)?.length;
    return Boolean(isSameTry && made.at >= timedOutAt && Date.parse(time) >= timedOutAt);
  }

  /** Redis lost data between a reservation and its intent's reaching Kafka, so that its share could go to another. */
  const lostReservation = (intent?: Facts['intents'][number]) =>
    intent &&
    facts.harms.some(
      (harm) => harm.what === 'redis lost' && overlap(harm, { from: Date.parse(intent.time), to: intent.raw.at }),
    );

  function blame(hold: Hold): Blame {
    const { code, stage, origin, itemRef } = hold;
    const arrival = stage === 'decider' ? facts.arrivalAt.get(placeOf(origin)) : undefined;
    if (arrival && !arrival.item) return code === 'item_unreadable' || code === 'item_invalid' ? 'item' : 'outage';
    const itemId = arrival?.item?.id ?? intentById.get(hold.intent?.id ?? '')?.itemId ?? '';
    const copies = facts.arrivalsOf.get(itemId) ?? [];
    const item = copies[0]?.item;
    if (item && code === EARNED[item.kind]) return 'item';
    if (code === 'tool_failed' && item?.cents === DECLINED_CENTS) return 'item';
    // Of a key's records the first keeps the id. Those without a key have no first.
    const rivals = arrival?.raw.key === null ? copies : copies.slice(0, 1);
    if (code === 'id_reused' && rivals.some((copy) => copy.item?.text !== arrival?.item?.text)) return 'item';
    if (code === 'schema_invalid' && facts.paidFor.get(itemId)?.some(({ badDeploy }) => badDeploy)) return 'bad deploy';
    if (code === 'unknown' && (wasInterrupted(hold) || wasMadeLate(hold))) return 'in doubt';
    if ((code === 'skipped' || code === 'result_unknown') && itemsInDoubt.has(itemRef)) return 'behind a doubt';
    if (code === 'over_limit' && lostReservation(intentById.get(hold.intent?.id ?? ''))) return 'lost share';
    return code === 'turn_conflict' && forgottenItems.has(itemRef) ? 'second value' : 'outage';
  }

  return groupBy([...new Map(facts.holds.map((hold) => [hold.id, hold])).values()], blame);
}
