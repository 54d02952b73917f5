import { openHold } from '../../producers/holds.ts';
import type { Decision, Hold } from '../../schemas/index.ts';
import { UsageError } from '../core/errors.ts';
import { shownBy } from '../core/holds.ts';
import { stringifyJson } from '../core/json.ts';
import { latestRecordOf, writeUnder } from '../state/earlier.ts';
import { isUndone } from '../state/effects.ts';
import type { Runtime } from '../state/runtime.ts';
import type { EarlierWork, Revealed } from './api.ts';
import { decodeItem, heldItem } from './held-item.ts';

/** Whoever lacks a sealing key, or the right to read a source topic, still sees the rest of the hold. */
async function ifPermitted<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

const writeBefore = (runtime: Runtime, { code, intent }: Hold) =>
  code === 'key_conflict' && intent ? ifPermitted(writeUnder(runtime, intent.idempotencyKey)) : undefined;

const itemBefore = (runtime: Runtime, { earlierRef }: Hold) =>
  earlierRef ? latestRecordOf(runtime, earlierRef) : undefined;

/** What anyone may see of the item or write that a hold is in conflict with. */
export async function earlierWork(runtime: Runtime, hold: Hold): Promise<EarlierWork | undefined> {
  const write = (await writeBefore(runtime, hold))?.intent;
  if (write) {
    const state = (await isUndone(runtime, write.idempotencyKey)) ? 'undone' : 'done';
    return { state, time: write.time, shown: stringifyJson(write.shown ?? {}) };
  }
  const record = await itemBefore(runtime, hold);
  if (!record) return undefined;
  const { time, origin } = record;
  if (!('code' in record)) return { state: 'decided', time, origin, shown: stringifyJson(record.shown ?? {}) };
  const shown = stringifyJson(shownBy(record, runtime.pipeline.definition.show));
  return { state: 'held', time, origin, shown, holdId: record.id };
}

/** JSON text: the earlier write's input, or the earlier item. Call it only once the reveal is on the record. */
export async function revealEarlier(runtime: Runtime, hold: Hold): Promise<Revealed['earlier']> {
  const write = await writeBefore(runtime, hold);
  if (write) return stringifyJson(write.intent.input);
  const record = await itemBefore(runtime, hold);
  if (!record) return undefined;
  const item =
    'code' in record
      ? await heldItem(runtime.pipeline, record, openHold(runtime.keys, record))
      : await decidedItem(runtime, record);
  return item === undefined ? undefined : stringifyJson(item);
}

/** A decided item is only on its source topic. Its fingerprint shows that the record there is still the same one. */
async function decidedItem({ kafka, pipeline, items }: Runtime, { origin, fingerprint }: Decision): Promise<unknown> {
  const message = await ifPermitted(kafka.recordAt({ ...origin, offset: Number(origin.offset) }));
  const item = message && (await decodeItem(pipeline, message));
  return item !== undefined && items.fingerprint(item) === fingerprint ? item : undefined;
}
