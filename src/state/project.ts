import type { SignedRecord } from '../../producers/records.ts';
import type { Hold, Intent, Notice, Result, Verdict } from '../../schemas/index.ts';
import type { HoldIndex, IndexedHold } from './holds.ts';
import { journalField, OUTCOME } from './journal.ts';
import { entries, type Ledger, type Update } from './entries.ts';
import { whyInapplicable } from '../core/holds.ts';

export interface Projection {
  ledger: Ledger;
  holds: HoldIndex;
}

/**
 * How records update Redis. A worker runs it on what it has just published, and a rebuild on everything.
 * The ledger comes last, because it is what makes a redelivery skip the work.
 */
export async function project({ ledger, holds }: Projection, records: readonly SignedRecord[]): Promise<void> {
  const updates: Update[] = [];
  for (const { kind, record, value, signature, journal } of records) {
    if (kind === 'intent') updates.push(...intentUpdates(record, journal));
    if (kind === 'notice') updates.push(...noticeUpdates(record));
    if (kind === 'notice' && record.action === 'reveal') await holds.noteReveal(record);
    if (kind === 'verdict') await projectVerdict({ ledger, holds }, record);
    if (kind === 'decision') {
      if (record.resolves) await holds.conclude(record.resolves, { outcome: 'recovered' });
      updates.push({ entry: entries.item(record.itemRef), close: record.step, fill: { fp: record.fingerprint } });
    }
    if (kind === 'result') {
      if (record.resolves && record.status === 'ok') await holds.conclude(record.resolves, { outcome: 'recovered' });
      updates.push(...resultUpdates(record, journal));
    }
    if (kind === 'hold') {
      await holds.add(record, value.toString(), signature);
      if (record.resolves) await holds.conclude(record.resolves, { outcome: 'held', holdId: record.id });
      const [own = '', ...related] = entriesOf(record);
      updates.push({ entry: own, close: record.step, fill: { fp: record.fingerprint }, pin: record.id });
      updates.push(...related.map((entry) => ({ entry, pin: record.id })));
    }
  }
  if (updates.length > 0) await ledger.apply(updates);
}

export const canClose = (hold: Hold, verdict: Verdict) =>
  hold.stage === verdict.stage && !whyInapplicable(hold, verdict);

/** The hold, if this verdict is the one that closes it. A hold's verdicts must come in the order of their topic. */
export async function projectVerdict(
  { ledger, holds }: Projection,
  verdict: Verdict,
): Promise<IndexedHold | undefined> {
  const indexed = await holds.get(verdict.holdId);
  if (!indexed || !canClose(indexed.hold, verdict)) return undefined;
  const { hold } = indexed;
  if ((indexed.verdict ?? (await holds.close(hold, verdict))).id !== verdict.id) return undefined;
  await ledger.apply(entriesOf(hold).map((entry) => ({ entry, unpin: hold.id })));
  return indexed;
}

/** The entries that a replay would need, the held work's own first. */
function entriesOf({ itemRef, intent, attempts }: Hold): string[] {
  if (!intent) return attempts ? [entries.item(itemRef), entries.calls(itemRef)] : [entries.item(itemRef)];
  return [entries.intent(intent.id, intent.turnHash), entries.calls(itemRef), entries.effect(intent.idempotencyKey)];
}

function intentUpdates({ itemRef, step, effect, lane }: Intent, journal: string | undefined): Update[] {
  const updates: Update[] = [];
  if (journal) updates.push({ entry: entries.item(itemRef), step, fill: { [journalField(step, OUTCOME)]: journal } });
  if (lane && effect === 'write') updates.push({ entry: entries.lane(lane.ref), raise: { write: lane.offset } });
  return updates;
}

/** The fields of an item's `calls` entry. A call has one for each time that it ended. */
export const callFields = {
  turn: (turn: number) => `turn:${turn}`,
  ending: ({ turnHash, index, step, status }: Result) => `call:${turnHash}:${index}:${step}:${status}`,
};

function resultUpdates(result: Result, journal: string | undefined): Update[] {
  const { itemRef, status, code, undoes } = result;
  const updates = result.effect === 'write' ? [effectUpdate(result, journal)] : [];
  const fill = {
    ...(!undoes && code !== 'turn_conflict' && { [callFields.turn(result.turn)]: result.turnHash }),
    ...(status !== 'started' && { [callFields.ending(result)]: journal }),
  };
  updates.push({ entry: entries.calls(itemRef), fill, announce: itemRef });
  if (status === 'started') return updates;
  if (result.lane && result.effect === 'write' && !result.duplicateOf && (status === 'ok' || status === 'unknown')) {
    updates.push({ entry: entries.lane(result.lane.ref), raise: { [status]: result.lane.offset } });
  }
  if (!result.holdId) updates.push({ entry: entries.intent(result.intentId, result.turnHash), close: result.step });
  if (status === 'ok') updates.push({ entry: entries.served, fill: { [result.tool]: '1' } });
  if (status === 'ok' && undoes) updates.push({ entry: entries.effect(undoes.idempotencyKey), set: { undone: '1' } });
  return updates;
}

/** A start's field holds the hash of its input while it may have had an effect, and is empty once it is cleared. */
export const startField = (start: string) => `start:${start}`;

export function effectUpdate(result: Result, journal: string | undefined): Update {
  const { start, inputHash, status, duplicateOf, cleared = [] } = result;
  return {
    entry: entries.effect(result.idempotencyKey),
    fill: {
      ...(start && { [startField(start)]: inputHash }),
      ...(status === 'ok' && !duplicateOf && { done: journal }),
    },
    set: Object.fromEntries(cleared.map((each) => [startField(each), ''])),
  };
}

/** A stage is paused while its latest pause is later than its latest resume. */
function noticeUpdates(notice: Notice): Update[] {
  if (notice.action !== 'pause' && notice.action !== 'resume') return [];
  const time = String(Date.parse(notice.time));
  const fill = notice.action === 'pause' ? { [`notice:${notice.stage}:${time}`]: JSON.stringify(notice) } : {};
  return [{ entry: entries.pauses, raise: { [`${notice.action}:${notice.stage}`]: time }, fill, pin: 'always' }];
}
