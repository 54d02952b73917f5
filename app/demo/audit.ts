import type { Decision, Hold, Intent, Origin, Result } from '../../schemas/index.ts';
import type { Kafka } from '../../src/adapters/kafka/index.ts';
import { parseJsonBytes } from '../../src/core/json.ts';
import { headerText } from '../../src/core/message.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { figure } from '../wording/index.ts';

/** What is on a pipeline's topics at one moment. */
export interface Snapshot {
  /** The CloudEvents id of each source record, keyed by partition and offset. */
  records: Map<string, string | undefined>;
  decisions: Decision[];
  approvals: Hold[];
  deadLetters: Hold[];
  intents: Intent[];
  results: Result[];
}

const placeOf = ({ partition, offset }: Omit<Origin, 'topic'>) => `${partition}/${offset}`;

export async function takeSnapshot(kafka: Kafka, { definition, topics }: Pipeline): Promise<Snapshot> {
  /** Reads a topic's records. One that reached the topic twice is returned once. */
  async function distinct<Record extends { id: string }>(topic: string): Promise<Record[]> {
    const byId = new Map<string, Record>();
    for await (const messages of kafka.read(topic)) {
      for (const { value } of messages) {
        const record = parseJsonBytes(value as Buffer) as Record;
        byId.set(record.id, record);
      }
    }
    return [...byId.values()];
  }
  const records: Snapshot['records'] = new Map();
  for await (const messages of kafka.read(definition.sources[0]?.topic as string)) {
    for (const message of messages) records.set(placeOf(message), headerText(message, 'ce_id'));
  }
  return {
    records,
    decisions: await distinct(topics.decisions),
    approvals: await distinct(topics.approvals),
    deadLetters: await distinct(topics.deadLetters),
    intents: await distinct(topics.intents),
    results: await distinct(topics.results),
  };
}

/** Counts that come from the simulator and the executor, as a check on what the topics say. */
export interface Observed {
  /** This is undefined with the real API. The calls are then counted from the attempts recorded on the topics. */
  modelCalls: number | undefined;
  /** The number of writes in the executor's own ledger. */
  effects: number;
}

const itemHolds = (holds: Hold[]) => holds.filter(({ stage }) => stage === 'decider');
const outcomesOf = ({ decisions, approvals, deadLetters }: Snapshot) => [
  ...decisions,
  ...itemHolds([...approvals, ...deadLetters]),
];

export function count(snapshot: Snapshot, { modelCalls, effects }: Observed) {
  const { records, decisions, approvals, deadLetters, intents, results } = snapshot;
  const outcomes = outcomesOf(snapshot);
  const decided = new Set(outcomes.map(({ origin }) => records.get(placeOf(origin))));
  const corrected = decisions.filter(({ failures }) => failures.length > 0).length;
  const done = results.filter(({ status }) => status === 'ok');
  return {
    published: records.size,
    accepted: decisions.length - corrected,
    corrected,
    deduplicated: [...records.values()].filter((id) => decided.has(id)).length - decided.size,
    held: itemHolds(approvals).length,
    deadLettered: itemHolds(deadLetters).length,
    modelCalls: modelCalls ?? outcomes.reduce((sum, { attempts = 0 }) => sum + attempts, 0),
    intents: intents.length,
    executed: done.filter(({ duplicateOf }) => !duplicateOf).length,
    alreadyDone: done.filter(({ duplicateOf }) => duplicateOf).length,
    notExecuted: intents.length - done.length,
    effects,
  };
}

export type Counts = ReturnType<typeof count>;

export function since(before: Counts, now: Counts): Counts {
  const names = Object.keys(now) as (keyof Counts)[];
  return Object.fromEntries(names.map((name) => [name, now[name] - before[name]])) as Counts;
}

/** Counts the codes behind each row of the report, commonest first. */
export function causes({ decisions, approvals, deadLetters, results }: Snapshot) {
  function tally(coded: { code?: string }[]): Record<string, number> {
    const counts = new Map<string, number>();
    for (const { code } of coded) if (code) counts.set(code, (counts.get(code) ?? 0) + 1);
    return Object.fromEntries([...counts].sort(([a, ofA], [b, ofB]) => ofB - ofA || a.localeCompare(b)));
  }
  return {
    corrected: tally(decisions.flatMap(({ failures }) => failures.slice(0, 1))),
    held: tally(itemHolds(approvals)),
    deadLettered: tally(itemHolds(deadLetters)),
    notExecuted: tally(results.filter(({ status }) => status !== 'ok')),
  };
}

export interface Check {
  claim: string;
  holds: boolean;
}

export function check(items: number, last: Snapshot, first: Counts, again: Counts): Check[] {
  const outcomes = outcomesOf(last).map(({ origin }) => last.records.get(placeOf(origin)));
  const ids = new Set(last.records.values());
  const answered = new Set(last.results.filter(({ status }) => status !== 'started').map(({ intentId }) => intentId));
  const all = items === 1 ? 'The item' : `Each of the ${figure(items)} items`;
  return [
    {
      claim: `${all} reached exactly one outcome.`,
      holds: [ids.size, outcomes.length, new Set(outcomes.filter(Boolean)).size].every((size) => size === items),
    },
    {
      claim: 'Each intent has a result, and the executor’s own ledger has each write once.',
      holds: last.intents.every(({ id }) => answered.has(id)) && first.effects === first.executed,
    },
    {
      claim: 'Publishing the items again made no model call, no new intent and no effect.',
      holds: again.deduplicated >= items && [again.modelCalls, again.intents, again.effects].every((n) => n === 0),
    },
  ];
}
