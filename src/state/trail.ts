// Follows an item's digest to its records. It takes a few reads however many items there are, and no sealing key.
import { verifyRecord } from '../../producers/records.ts';
import type { Decision, Hold, Intent, RecordKind, RecordOf, Result } from '../../schemas/index.ts';
import type { Position } from '../adapters/kafka/index.ts';
import type { Access } from './access.ts';
import { callName } from './calls.ts';
import { digestNames, fromBase36, fromPointer, NO_CALLS, short, type Facts } from './facts.ts';
import { heldAt, holdPosition } from './holds.ts';

/** A call that an executor has ended at least once. */
export interface EndedCall {
  name: string;
  facts: Facts;
}

/** The records of one item that Kafka still has. */
export interface Trail {
  itemRef: string;
  decision?: Decision;
  /** The intents of a conversation that has no decision yet, in order. */
  intents: Intent[];
  /** Its own holds, and those of its calls. */
  holds: Hold[];
  /** The `ok` result of each call that has ended, or else its latest. */
  results: Result[];
}

/** The genuine record of this kind at a position, if Kafka still has it. */
export async function recordAt<Kind extends RecordKind>(access: Access, kind: Kind, position: Position) {
  const payload = await access.payloads.at(position);
  const signed = payload && verifyRecord(access, { topic: position.topic, ...payload });
  return signed?.kind === kind ? (signed.record as RecordOf<Kind>) : undefined;
}

const holdPointers = (facts: Facts) =>
  Object.keys(facts).flatMap((name) => (name.startsWith('h') && heldAt(facts, name.slice(1))) || []);

const intentPointers = (facts: Facts) =>
  Object.entries(facts).flatMap(([name, pointer]) => (name.startsWith('q') && pointer ? [pointer] : []));

async function endedCalls({ digests }: Access, item: Facts): Promise<EndedCall[]> {
  const calls: EndedCall[] = [];
  for (let turn = 0, hash; (hash = item[`t${turn}`]) && hash !== NO_CALLS; turn++) {
    const stem = digestNames.call(hash, 0).slice(0, -1);
    const held = Object.keys(item).flatMap((name) =>
      name.startsWith(stem) ? fromBase36(name.slice(stem.length)) : [],
    );
    for (let index = 0; ; index++) {
      const name = digestNames.call(hash, index);
      const facts = await digests.read(name);
      // Without a closed step, the dead letter that goes with its result may not be there yet.
      if (facts?.S) calls.push({ name, facts });
      else if (!held.some((later) => later > index)) break;
    }
  }
  return calls;
}

export async function resultOf(access: Access, { name, facts }: EndedCall): Promise<Result | undefined> {
  const pointer = facts.k ?? facts.E?.split(':')[1];
  const result = pointer && (await recordAt(access, 'result', fromPointer(access.pipeline.topics.results, pointer)));
  return result && callName(result) === name ? result : undefined;
}

const readItem = ({ digests }: Access, shortRef: string) => digests.read(digestNames.shortItem(shortRef));

/** The item whose decision a hold's verdict led to, and how many calls it has. */
export async function decisionAfter({ digests }: Access, holdId: string) {
  const [shortRef, calls = ''] = (await digests.read(digestNames.hold(holdId)))?.i?.split(':') ?? [];
  return shortRef ? { shortRef, calls: fromBase36(calls) } : undefined;
}

export async function callsEndedOf(access: Access, shortRef: string): Promise<EndedCall[]> {
  return endedCalls(access, (await readItem(access, shortRef)) ?? {});
}

export async function readTrail(access: Access, shortRef: string): Promise<Trail | undefined> {
  const { pipeline } = access;
  const facts = await readItem(access, shortRef);
  if (!facts) return undefined;
  // Anyone who can write to Redis could point at the records of another item.
  async function own<Record extends { itemRef: string }>(reads: Promise<Record | undefined>[]): Promise<Record[]> {
    return (await Promise.all(reads)).flatMap((each) => (each && short(each.itemRef) === shortRef ? [each] : []));
  }
  const calls = await endedCalls(access, facts);
  const held = [facts, ...calls.map((call) => call.facts)].flatMap(holdPointers);
  const [[decision], intents, holds, results] = await Promise.all([
    own(facts.d ? [recordAt(access, 'decision', fromPointer(pipeline.topics.decisions, facts.d))] : []),
    own(intentPointers(facts).map((at) => recordAt(access, 'intent', fromPointer(pipeline.topics.intents, at)))),
    own(held.map((at) => recordAt(access, 'hold', holdPosition(pipeline, at)))),
    own(calls.map((call) => resultOf(access, call))),
  ]);
  intents.sort((a, b) => a.turn - b.turn || a.index - b.index);
  const itemRef = (decision ?? intents[0] ?? holds[0] ?? results[0])?.itemRef;
  return itemRef === undefined ? undefined : { itemRef, decision, intents, holds, results };
}
