import { CUSTOMER_MAX } from '../workload.ts';
import { groupBy, placeOf, type Call, type Facts } from './evidence.ts';

const LEAST_USED = 0.99;
/** With fewer customers, one whose small items happened to come first can leave a hundredth of the room. */
const CUSTOMERS_FOR_A_SHARE = 100;

const total = (calls: Call[] = []) => calls.reduce((sum, { input }) => sum + input.cents, 0);

/** Promise 9. The window outlasts the run and sums only rise, so a sum that fits at the end has always fitted. */
export function withinLimits(facts: Facts) {
  const { arrivals, arrivalAt, intents, effects, holds, verdictOn, chargedInRedis } = facts;
  const customerOf = new Map(
    arrivals.flatMap(({ item }) => (item?.customer ? item.calls.map(({ ref }) => [ref, item.customer] as const) : [])),
  );
  const byCustomer = <T extends Call>(calls: T[]) =>
    groupBy(
      calls.filter(({ input }) => customerOf.has(input.ref)),
      ({ input }) => customerOf.get(input.ref),
    );
  const [made, reserved] = [byCustomer(effects), byCustomer(intents)];
  const approved = new Set(
    intents.filter(({ approval }) => approval && verdictOn(approval.holdId)?.action === 'approve').map(({ id }) => id),
  );

  const passed = [...made].flatMap(([customer, writes]) => {
    const unapproved = total(writes.filter(({ intentId }) => !approved.has(intentId)));
    return unapproved > CUSTOMER_MAX ? [`${customer} got ${unapproved} of ${CUSTOMER_MAX} without approval`] : [];
  });

  // Counters are named by keyed hashes, so they are matched with the customers by their sums.
  const unmatched = [...chargedInRedis];
  const miscounted = [...made].flatMap(([customer, writes]) => {
    const place = unmatched.indexOf(total(writes));
    if (place >= 0) unmatched.splice(place, 1);
    return place >= 0 ? [] : [`${customer} got ${total(writes)}, and Redis has no such sum`];
  });
  miscounted.push(...unmatched.map((sum) => `Redis counts ${sum} for a customer, and none got that`));
  for (const { code, origin } of holds) {
    const item = code === 'limit_exceeded' ? arrivalAt.get(placeOf(origin))?.item : undefined;
    if (item && total(reserved.get(item.customer)) + (item.cents ?? 0) <= CUSTOMER_MAX) {
      miscounted.push(`${item.id} was held, though it fitted`);
    }
  }

  const room = new Set(customerOf.values()).size * CUSTOMER_MAX;
  const used = [...made.values()].reduce((sum, writes) => sum + Math.min(CUSTOMER_MAX, total(writes)), 0);
  if (room >= CUSTOMERS_FOR_A_SHARE * CUSTOMER_MAX && used < room * LEAST_USED)
    miscounted.push(`only ${used} of ${room} was used`);
  return { passed, miscounted, room, used };
}
