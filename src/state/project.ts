import type { SignedRecord } from '../../producers/records.ts';
import type { Hold, Intent, Result, Verdict } from '../../schemas/index.ts';
import { whyInapplicable } from '../core/holds.ts';
import { announce } from './announcements.ts';
import { callFields } from './calls.ts';
import { Controls } from './controls.ts';
import { projectEffect } from './effects.ts';
import { Entries, entryNames } from './entries.ts';
import { Holds, type IndexedHold } from './holds.ts';
import { journalField } from './journal.ts';
import type { ScriptRunner } from './scripts.ts';

export interface Projection {
  entries: Entries;
  holds: Holds;
  controls: Controls;
}

export function projectionOn(runner: ScriptRunner, windowMs: number): Projection {
  const entries = new Entries(runner, windowMs);
  return { entries, holds: new Holds(runner, windowMs), controls: new Controls(entries) };
}

/**
 * Applies published records to Redis, in order. A worker projects what it has just published, and a rebuild projects
 * everything. A step is closed last, because a closed step is skipped when its record is delivered again.
 */
export async function project(projection: Projection, records: readonly SignedRecord[]): Promise<void> {
  const { entries, holds, controls } = projection;
  // A hold is listed before the result that refers to it can be seen.
  for (const { kind, record, value, signature } of records) {
    if (kind === 'hold') await holds.add(record, value.toString(), signature);
  }
  for (const { kind, record, journal } of records) {
    if (kind === 'intent') await projectIntent(entries, record, journal);
    if (kind === 'result') await projectResult(projection, record, journal);
    if (kind === 'verdict') await projectVerdict(projection, record);
    if (kind === 'notice' && record.action === 'reveal') await holds.noteReveal(record);
    if (kind === 'notice' && 'stage' in record) await controls.notePause(record);
    if (kind === 'decision') {
      if (record.resolves) await holds.conclude(record.resolves, { outcome: 'recovered' });
      await entries.close(entryNames.item(record.itemRef), record.step, record.fingerprint);
    }
    if (kind === 'hold') {
      if (record.resolves) await holds.conclude(record.resolves, { outcome: 'held', holdId: record.id });
      const needed = entriesOf(record);
      await Promise.all(needed.map((entry) => entries.pin(entry, record.id, true)));
      await entries.close(needed[0] as string, record.step, record.fingerprint);
      if (record.intent) await announce(entries.runner, record.itemRef);
    }
  }
}

/** Projects records side by side, except that the verdicts on one hold keep their order. */
export async function projectMany(projection: Projection, records: readonly SignedRecord[]): Promise<void> {
  const groups = new Map<string | number, SignedRecord[]>();
  for (const [index, each] of records.entries()) {
    const group = each.kind === 'verdict' ? each.record.holdId : index;
    if (!groups.get(group)?.push(each)) groups.set(group, [each]);
  }
  await Promise.all([...groups.values()].map((group) => project(projection, group)));
}

export const canClose = (hold: Hold, verdict: Verdict) =>
  hold.stage === verdict.stage && !whyInapplicable(hold, verdict);

/** Gives the hold if this is the verdict that closes it. A hold's verdicts must come in the order of their topic. */
export async function projectVerdict(
  { entries, holds }: Projection,
  verdict: Verdict,
): Promise<IndexedHold | undefined> {
  const indexed = await holds.get(verdict.holdId);
  if (!indexed || !canClose(indexed.hold, verdict)) return undefined;
  const { hold } = indexed;
  if ((indexed.verdict ?? (await holds.close(hold, verdict))).id !== verdict.id) return undefined;
  await Promise.all(entriesOf(hold).map((entry) => entries.pin(entry, hold.id, false)));
  return indexed;
}

/** The entries that a replay of the hold would need. The first is that of the held item or intent. */
function entriesOf({ itemRef, intent, attempts }: Hold): string[] {
  const { item, calls, effect } = entryNames;
  if (!intent) return attempts ? [item(itemRef), calls(itemRef)] : [item(itemRef)];
  return [entryNames.intent(intent.id, intent.turnHash), calls(itemRef), effect(intent.idempotencyKey)];
}

function projectIntent(entries: Entries, { itemRef, step, effect, lane }: Intent, journal: string | undefined) {
  return Promise.all([
    journal && entries.fill(entryNames.item(itemRef), { [journalField(step)]: journal }, step),
    lane && effect === 'write' && entries.raise(entryNames.lane(lane.ref), 'write', lane.offset),
  ]);
}

async function projectResult({ entries, holds, controls }: Projection, result: Result, call: string | undefined) {
  const { itemRef, status, code, undoes, lane, resolves } = result;
  const isWrite = result.effect === 'write';
  const mayHaveWritten = isWrite && !result.duplicateOf && (status === 'ok' || status === 'unknown');
  await Promise.all([
    isWrite && projectEffect(entries, result, call),
    entries.fill(entryNames.calls(itemRef), {
      ...(!undoes && code !== 'turn_conflict' && { [callFields.turn(result.turn)]: result.turnHash }),
      ...(status !== 'started' && { [callFields.ending(result)]: call }),
    }),
    lane && mayHaveWritten && entries.raise(entryNames.lane(lane.ref), status, lane.offset),
    status === 'ok' && controls.noteServed([result.tool]),
    status === 'ok' && resolves && holds.conclude(resolves, { outcome: 'recovered' }),
  ]);
  if (status === 'started') return;
  if (!result.holdId) await entries.close(entryNames.intent(result.intentId, result.turnHash), result.step);
  await announce(entries.runner, itemRef);
}
