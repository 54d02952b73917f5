// The checker imports nothing of the product but the types of its records.
import type { Decision, Hold, Intent, Notice, Result, Verdict } from '../../../schemas/index.ts';
import type { Item } from '../workload.ts';

export interface Raw {
  topic: string;
  partition: number;
  offset: number;
  /** When the broker appended it. */
  at: number;
  key: string | null;
  value: string | null;
  headers: string;
}

export interface Call {
  tool: string;
  input: { ref: string; cents: number; note: string };
}

export interface Span {
  from: number;
  to: number;
}

/** A request in the simulator's log that the real API would bill. */
export interface Paid extends Span {
  worker: string;
  itemId: string;
  /** The same for two requests of one item only if the second asks again what the first did. */
  question: string;
  cut: boolean;
  badDeploy: boolean;
  calls: Call[];
}

/** A write in the target's own record. */
export interface Effect extends Call {
  intentId: string;
  idempotencyKey: string;
  at: number;
}

/** One thing was stuck until `to`. The lists are of the refs of its own writes, and of writes that were sent after them. */
export interface Stall {
  what: 'tool' | 'key' | 'source';
  stuck: string[];
  others: string[];
  to: number;
}

/** A fault that may cost something. Restarts, scaling and outages of the API or of a hook may not, so they are none. */
export interface Harm extends Span {
  what: 'kill' | 'freeze' | 'kafka' | 'redis away' | 'redis lost' | 'target' | 'new ids';
  /** Absent if it hit them all. */
  worker?: string;
}

export interface Evidence {
  topics: Record<
    'items' | 'intents' | 'results' | 'decisions' | 'approvals' | 'deadLetters' | 'verdicts' | 'digests',
    Raw[]
  >;
  paid: Paid[];
  effects: Effect[];
  /** Compensations, each under the id of the intent that it reversed. */
  reversals: Effect[];
  harms: Harm[];
  stalls: Stall[];
  /** The sum of each limit's counter at the end. */
  chargedInRedis: number[];
  /** Model calls in flight in one process. */
  concurrency: number;
  /** The holds that Redis lists as open at the end. */
  openInRedis: string[];
  /** Markers found outside the topics. */
  leaks: string[];
  complaints: string[];
}

export type Seen<Record> = Record & { raw: Raw };

/** A source record. One that is not a valid item has no `item`. */
export interface Arrival {
  raw: Raw;
  place: string;
  item?: Item;
}

export function groupBy<T, Key>(list: readonly T[], keyOf: (each: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const each of list) if (!groups.get(keyOf(each))?.push(each)) groups.set(keyOf(each), [each]);
  return groups;
}

export const placeOf = ({ topic, partition, offset }: { topic: string; partition: number; offset: string | number }) =>
  `${topic}/${partition}@${offset}`;

export const overlap = (a: Span, b: Span) => a.from <= b.to && b.from <= a.to;

function itemIn(value: string): Item | undefined {
  try {
    const item = JSON.parse(value);
    return Array.isArray(item.calls) ? item : undefined;
  } catch {
    return undefined;
  }
}

/** Each distinct value once, where it first appeared. */
function distinct<Record>(raws: Raw[]): Seen<Record>[] {
  const firsts = [...groupBy(raws, ({ value }) => value).values()].map(([first]) => first as Raw);
  return firsts.map((raw) => {
    const record = JSON.parse(raw.value as string);
    // A deploy that changes `id` adds a suffix. It is still the same item.
    return { ...record, itemId: record.itemId?.replace(/@\d+$/, ''), raw };
  });
}

export type Facts = ReturnType<typeof readFacts>;

/** The evidence, parsed and indexed. */
export function readFacts(evidence: Evidence) {
  const { topics } = evidence;
  const arrivals = topics.items.flatMap((raw): Arrival[] =>
    raw.value === null ? [] : [{ raw, place: placeOf(raw), item: itemIn(raw.value) }],
  );
  const arrivalAt = new Map(arrivals.map((arrival) => [arrival.place, arrival]));
  const intents = distinct<Intent & Call>(topics.intents);
  const results = distinct<Result>(topics.results);
  const decisions = distinct<Decision>(topics.decisions);
  const holds = distinct<Hold>([...topics.approvals, ...topics.deadLetters]);
  const verdicts = groupBy(distinct<Verdict>(topics.verdicts), ({ holdId }) => holdId);
  const ofItems = holds.filter(({ stage, fingerprint }) => stage === 'decider' && fingerprint);
  return {
    ...evidence,
    arrivals,
    arrivalAt,
    intents,
    results,
    decisions,
    holds,
    undos: distinct<Notice>(topics.verdicts).filter((notice) => notice.action === 'undo'),
    /** Every arrival of each id, the first one first. */
    arrivalsOf: groupBy(
      arrivals.filter(({ item }) => item),
      ({ item }) => item?.id as string,
    ),
    /** Holds of the item itself: not of its intents, nor of a record that reused its id. */
    holdsOf: groupBy(ofItems, ({ origin }) => arrivalAt.get(placeOf(origin))?.item?.id),
    intentsOf: groupBy(intents, ({ itemId }) => itemId),
    decisionsOf: groupBy(decisions, ({ itemId }) => itemId),
    paidFor: groupBy(evidence.paid, ({ itemId }) => itemId),
    resultsOf: groupBy(results, ({ intentId }) => intentId),
    /** The first verdict on the topic wins. */
    verdictOn: (holdId: string) => verdicts.get(holdId)?.[0],
  };
}
