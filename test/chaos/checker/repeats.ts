import { groupBy, overlap, type Facts, type Harm, type Paid, type Span } from './evidence.ts';

export const CAUSES = ['kill', 'freeze', 'redis away', 'redis lost', 'new ids', 'cut body'] as const;
export type Cause = (typeof CAUSES)[number];

/** From an answer leaving the simulator to its being in the journal, on a busy machine. */
const JOURNAL_MS = 1000;
/** After Redis is back, work waits for a reconnection and a rebuild. */
const REBUILD_MS = 10_000;

/** When a worker could not journal. */
function blocked(harm: Harm): Span {
  return { from: harm.from, to: harm.to + (harm.what === 'freeze' ? JOURNAL_MS : REBUILD_MS) };
}

/** The fault that kept an answer from the journal, or took it out again. */
function harmBetween(first: Paid, again: Paid, { harms, decisionsOf }: Facts): Harm | undefined {
  const hitting = (paid: Paid, ...kinds: Harm['what'][]) =>
    harms.filter(({ what, worker = paid.worker }) => kinds.includes(what) && worker === paid.worker);
  const inFlight = (paid: Paid) => ({ from: paid.from - JOURNAL_MS, to: paid.to + JOURNAL_MS });
  const blocking = (paid: Paid, ...kinds: Harm['what'][]) =>
    hitting(paid, ...kinds).find((harm) => overlap(blocked(harm), inFlight(paid)));
  const decidedAt = decisionsOf.get(first.itemId)?.[0]?.raw.at ?? Infinity;
  // A worker learns of a flush only with its next call to Redis.
  const since = { from: first.from - JOURNAL_MS, to: again.from };
  return (
    hitting(first, 'kill').find((kill) => overlap(kill, first)) ??
    hitting(first, 'redis lost').find((loss) => overlap(loss, since) && decidedAt >= loss.from) ??
    hitting(first, 'kill').find((kill) => overlap(kill, inFlight(first))) ??
    blocking(first, 'freeze') ??
    blocking(first, 'redis away') ??
    // The journal is kept under the item's id.
    hitting(first, 'new ids').find((deploy) => overlap(deploy, since) && decidedAt >= again.from) ??
    // A worker whose claim has lapsed may ask what another has asked since.
    blocking(again, 'freeze', 'redis away')
  );
}

/** Promise 4. A question that is paid for again needs a cause, and a cause may cost only the calls in flight. */
export function repeats(facts: Facts) {
  const byCause = Object.fromEntries(CAUSES.map((cause) => [cause, 0])) as Record<Cause, number>;
  const unexplained: string[] = [];
  const costs: { harm: Harm; worker: string }[] = [];

  for (const [itemId, paid] of facts.paidFor) {
    // A replay is a person asking for fresh attempts.
    const replays = (facts.holdsOf.get(itemId) ?? [])
      .flatMap(({ id }) => facts.verdictOn(id) ?? [])
      .filter(({ action }) => action === 'replay');
    // The bad deploy asks with other instructions, so its answers must not stand in for the good one's.
    const questionOf = ({ question, badDeploy, from }: Paid) =>
      `${question}/${badDeploy}/${replays.filter(({ raw }) => raw.at <= from).length}`;
    const inOrder = paid.toSorted((a, b) => a.from - b.from);
    for (const asked of groupBy(inOrder, questionOf).values()) {
      for (const [index, again] of asked.slice(1).entries()) {
        const first = asked[index] as Paid;
        const harm = first.cut ? undefined : harmBetween(first, again, facts);
        if (harm) costs.push({ harm, worker: harm.worker ?? first.worker });
        if (harm || first.cut) byCause[(harm?.what ?? 'cut body') as Cause]++;
        else
          unexplained.push(
            `${itemId} was asked by ${first.worker} at ${first.from} and ${again.worker} at ${again.from}`,
          );
      }
    }
  }

  let mostForAKill = 0;
  for (const [harm, all] of groupBy(costs, (cost) => cost.harm)) {
    for (const [worker, { length }] of groupBy(all, (cost) => cost.worker)) {
      if (harm.what === 'kill') mostForAKill = Math.max(mostForAKill, length);
      // A worker that comes back may start one more round before it learns that its partitions have moved.
      const most = harm.what === 'kill' ? facts.concurrency : 2 * facts.concurrency;
      if (harm.what !== 'redis lost' && harm.what !== 'new ids' && length > most) {
        unexplained.push(
          `${harm.what} at ${harm.from} cost ${worker} ${length} answers, with ${facts.concurrency} in flight`,
        );
      }
    }
  }
  return { byCause, unexplained, mostForAKill };
}
