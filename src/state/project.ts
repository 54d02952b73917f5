import type { SignedRecord } from '../../producers/records.ts';
import type { Decision, Hold, Intent, Result, Verdict } from '../../schemas/index.ts';
import type { Position } from '../adapters/kafka/index.ts';
import { whyInapplicable } from '../core/holds.ts';
import type { Access } from './access.ts';
import { LUA_ANNOUNCE } from './announcements.ts';
import { callName } from './calls.ts';
import { Checkpoints, LUA_CHECKPOINTS, partitionName } from './checkpoints.ts';
import { entryNames, LUA_CLOSE } from './claim.ts';
import { Controls } from './controls.ts';
import { Digests, LUA_DIGESTS } from './digests.ts';
import { effectUpdates } from './effects.ts';
import { digestNames, NO_CALLS, short, shortFingerprint, toBase36, toPointer, update, type Facts } from './facts.ts';
import { holdPointer, Holds, pinFact, pinnedBy, type IndexedHold } from './holds.ts';
import { idUpdates } from './ids.ts';
import { WRITE_FACTS } from './items.ts';
import { reservedUpdate, resultCharges } from './limits.ts';
import { noteRecall } from './recalls.ts';
import { script } from './scripts.ts';

export interface Projection extends Access {
  holds: Holds;
  controls: Controls;
  checkpoints: Checkpoints;
}

export function projectionOn({ pipeline, keys, runner, payloads }: Omit<Access, 'digests'>): Projection {
  const access = { pipeline, keys, runner, payloads, digests: new Digests(runner) };
  return { ...access, holds: new Holds(access), controls: new Controls(access), checkpoints: new Checkpoints(runner) };
}

/** A record, where it is on its topic, and when it was written there. Its digests expire a window after that. */
export type Published = { signed: SignedRecord; position: Position; time: number } & Charged;

export interface Charged {
  /** An epoch in which the record's charges are counted already. While it lasts, they need not be projected. */
  chargedIn?: string;
}

/** All that some records change in the digests. It is applied in one step, so a checkpoint is never ahead of its data. */
interface Changes extends Charged {
  updates: string;
  /** The steps that the records close. Each names a digest, its update, and the entry whose journal is then spent. */
  closes: [digest: string, update: string, entry: string, step: number][];
  projected: [partition: string, offset: number][];
  announce?: string;
}

const PROJECT = script<Changes, 'uncharged' | null>(
  'project',
  `if args.chargedIn and args.chargedIn ~= epoch then return 'uncharged' end
mergeLines(args.updates)
for _, close in ipairs(args.closes) do
  local name, update, entry, step = unpack(close)
  if closedStep((mergeDigest(name, update))) < step then closeEntry(key(entry), step) end
end
for _, record in ipairs(args.projected) do markProjected(record[1], record[2]) end
${LUA_ANNOUNCE}`,
  { shared: LUA_DIGESTS + LUA_CLOSE + LUA_CHECKPOINTS },
);

/**
 * Applies published records to Redis. A worker projects what it has just published, and a rebuild projects whatever
 * the checkpoints say is missing. Steps are closed last, because a closed step is skipped when it is delivered again.
 */
export async function project(projection: Projection, records: readonly Published[]): Promise<void> {
  const { holds, controls, runner, payloads } = projection;
  const changes: Changes = { updates: '', closes: [], projected: [] };
  const isDecided = records.length > 1 && records.at(-1)?.signed.kind === 'decision';
  for (const { signed, position } of records) if (signed.kind === 'hold') await holds.add(signed.record, position);
  for (const { signed, position, time, chargedIn } of records) {
    const { kind, record } = signed;
    changes.chargedIn ??= chargedIn;
    changes.projected.push([partitionName(position), position.offset]);
    // The item's next call will want this one for its history.
    if (kind === 'result' && signed.journal) payloads.rememberSealed(position, signed.journal);
    if (kind === 'verdict') await projectVerdict(projection, record, position);
    if (kind === 'notice' && record.action === 'reveal') await holds.noteReveal(record);
    if (kind === 'notice' && record.action === 'recall') await noteRecall(projection, record);
    if (kind === 'notice' && 'stage' in record) await controls.notePause(record);
    if (kind === 'intent') addIntent(changes, record, position, time, signed.journal !== undefined && !isDecided);
    if (kind === 'intent' && record.charges && !chargedIn) changes.updates += reservedUpdate(record, time);
    if (kind === 'decision') addDecision(changes, record, position, time);
    if (kind === 'hold') addHold(changes, record, position, time);
    changes.updates += idUpdates(projection, signed, time);
    if (kind === 'result') {
      // A result that comes with a dead letter does not finish its step until that dead letter is published.
      const finishes = !record.holdId || (await holds.has(record.holdId));
      const charges = record.charges && !chargedIn ? resultCharges(record, time, projection.pipeline) : undefined;
      addResult(changes, record, position, time, finishes, charges);
    }
    if (!('resolves' in record) || !record.resolves || (kind === 'result' && record.status !== 'ok')) continue;
    await holds.conclude(
      record.resolves,
      kind === 'hold' ? { outcome: 'held', holdId: record.id } : { outcome: 'recovered' },
      time,
    );
  }
  if ((await runner.run(PROJECT, changes)) !== 'uncharged') return;
  await project(
    projection,
    records.map((each) => ({ ...each, chargedIn: undefined })),
  );
}

/** Projects records side by side, except that the verdicts on one hold keep their order. */
export async function projectMany(projection: Projection, records: readonly Published[]): Promise<void> {
  const groups = new Map<string | number, Published[]>();
  for (const [index, each] of records.entries()) {
    const group = each.signed.kind === 'verdict' ? each.signed.record.holdId : index;
    if (!groups.get(group)?.push(each)) groups.set(group, [each]);
  }
  await Promise.all([...groups.values()].map((group) => project(projection, group)));
}

export const canClose = (hold: Hold, verdict: Verdict) =>
  hold.stage === verdict.stage && !whyInapplicable(hold, verdict);

/** Gives the hold if this is the verdict that closes it. A hold's verdicts must come in the order of their topic. */
export async function projectVerdict(
  { holds }: Projection,
  verdict: Verdict,
  position: Position,
): Promise<IndexedHold | undefined> {
  const indexed = await holds.get(verdict.holdId);
  if (!indexed || !canClose(indexed.hold, verdict)) return undefined;
  return (indexed.verdict?.id ?? (await holds.close(indexed.hold, verdict, position))) === verdict.id
    ? indexed
    : undefined;
}

function close(
  changes: Changes,
  digest: string,
  entry: string,
  step: number,
  time: number,
  facts: Facts,
  charges?: string,
): void {
  facts.S = toBase36(step);
  changes.closes.push([digest, update('', time, facts, charges).trim(), entry, step]);
}

function addIntent(
  changes: Changes,
  { itemRef, step, turn, index, awaited, effect, lane }: Intent,
  at: Position,
  time: number,
  hasOutcome: boolean,
) {
  const facts: Facts = {};
  if (hasOutcome) facts[`j${step}`] = toPointer(at);
  if (awaited) facts[`q${turn}.${index}`] = toPointer(at);
  if (hasOutcome || awaited) changes.updates += update(digestNames.item(itemRef), time, facts);
  if (lane && effect === 'write') {
    changes.updates += update(digestNames.lane(lane.ref), time, { [WRITE_FACTS.write]: toBase36(Number(lane.offset)) });
  }
}

function addDecision(
  changes: Changes,
  { itemRef, step, fingerprint, turn, turnHash }: Decision,
  at: Position,
  time: number,
) {
  const facts: Facts = { f: shortFingerprint(fingerprint), d: toPointer(at) };
  if (turn !== undefined) facts[`t${turn}`] = turnHash ? short(turnHash) : NO_CALLS;
  close(changes, digestNames.item(itemRef), entryNames.item(itemRef), step, time, facts);
}

function addHold(changes: Changes, hold: Hold, at: Position, time: number) {
  const { id, itemRef, intent, step, fingerprint } = hold;
  const pinned = pinnedBy(hold);
  for (const name of pinned) changes.updates += update(name, time, { [pinFact(id)]: '1' });
  // The release wrote no index on an executor's hold, so its step is closed by its result instead.
  if (intent && intent.index === undefined) return;
  // A story looks for a turn's calls from the first, and must reach this one even when those before it are forgotten.
  if (intent?.index) changes.updates += update(digestNames.item(itemRef), time, { [pinned[0] as string]: '' });
  const entry = intent ? entryNames.intent(intent.id, intent.turnHash) : entryNames.item(itemRef);
  const facts = { f: fingerprint && shortFingerprint(fingerprint), [`h${step}`]: holdPointer(hold, at) };
  close(changes, pinned[0] as string, entry, step, time, facts);
  if (intent) changes.announce = itemRef;
}

function addResult(changes: Changes, result: Result, at: Position, time: number, finishes: boolean, charges?: string) {
  const { itemRef, intentId, turn, turnHash, step, status, code, undoes, lane, duplicateOf } = result;
  const pointer = toPointer(at);
  if (result.effect === 'write') changes.updates += effectUpdates(result, pointer, time);
  if (!undoes && code !== 'turn_conflict')
    changes.updates += update(digestNames.item(itemRef), time, { [`t${turn}`]: short(turnHash) });
  if (status === 'started') {
    if (charges) changes.updates += update(callName(result), time, {}, charges);
    return;
  }
  if (lane && result.effect === 'write' && !duplicateOf && (status === 'ok' || status === 'unknown')) {
    changes.updates += update(digestNames.lane(lane.ref), time, {
      [WRITE_FACTS[status]]: toBase36(Number(lane.offset)),
    });
  }
  const facts: Facts = status === 'ok' ? { k: pointer } : { E: `${toBase36(step)}:${pointer}` };
  if (finishes) close(changes, callName(result), entryNames.intent(intentId, turnHash), step, time, facts, charges);
  else changes.updates += update(callName(result), time, facts, charges);
  changes.announce = itemRef;
}
