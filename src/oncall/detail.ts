import { isUtf8 } from 'node:buffer';
import { openHold, type HoldContents } from '../../producers/holds.ts';
import { signNotice, suppliedWith } from '../../producers/verdicts.ts';
import type { Hold, Intent, Verdict } from '../../schemas/index.ts';
import type { IndexedHold } from '../state/holds.ts';
import type { Runtime } from '../state/runtime.ts';
import { reopens } from '../core/holds.ts';
import { parseJsonBytes, stringifyJson } from '../core/json.ts';
import { toJsonSchema } from '../core/schema/plain.ts';
import { adviceFor, remediesFor } from './advice.ts';
import type { Bytes, Effect, HistoryEvent, HoldDetail, Operator, Revealed } from './api.ts';
import { earlierWork, revealEarlier } from './conflict.ts';
import { effectOf } from './effect.ts';
import { whyWaiting } from './following.ts';
import { heldItem } from './held-item.ts';
import type { HoldReader } from './hold-reader.ts';
import { summaryOf } from './listing.ts';
import { hasNewerWrite } from './newer-write.ts';
import { signedBy } from './refusals.ts';

const MOST_HOLDS_EACH_WAY = 50;

export const jsonOf = (value: unknown) => (value === undefined ? undefined : stringifyJson(value));
export const schemaText = (schema: object | undefined) => schema && stringifyJson(toJsonSchema(schema));

export async function showHold(reader: HoldReader, id: string): Promise<HoldDetail> {
  const indexed = await reader.findGenuine(id);
  const { hold } = indexed;
  const { issues, failures = [], usage, cost, intent, callsHash, dropped } = hold;
  const open = !indexed.verdict;
  const remedies = open ? remediesFor(hold) : [];
  const { definition, tools } = reader.runtime.pipeline;
  const resultSchema = remedies.includes('done') ? tools.get(hold.tool ?? '')?.definition.result : undefined;
  const history = await historyOf(reader.runtime, await chainOf(reader, indexed));
  return {
    ...summaryOf(reader, indexed),
    ...adviceFor(hold.code),
    ...(!open && { mend: '' }),
    open,
    itemRef: hold.itemRef,
    stalled: await whyStalled(reader, indexed, history),
    remedies,
    issues,
    failures,
    usage,
    cost,
    intentId: intent?.id,
    idempotencyKey: intent?.idempotencyKey,
    corrected: indexed.verdict?.preview,
    earlier: await earlierWork(reader.runtime, hold),
    valueSchema: schemaText(remedies.includes('correct') ? definition.item : resultSchema),
    callsHash,
    dropped,
    newerWrite: open && (await hasNewerWrite(reader.runtime, hold)),
    history,
  };
}

/** A replay that fails again makes a new hold, so one item's story is a chain of them. */
export async function chainOf({ runtime }: HoldReader, start: IndexedHold): Promise<IndexedHold[]> {
  async function follow(link: (from: IndexedHold) => string | undefined): Promise<IndexedHold[]> {
    const chain: IndexedHold[] = [];
    for (let id = link(start); id && chain.length < MOST_HOLDS_EACH_WAY;) {
      const next = await runtime.holds.get(id);
      if (next) chain.push(next);
      id = next && link(next);
    }
    return chain;
  }
  const earlier = await follow(({ hold }) => hold.resolves);
  const later = await follow(({ outcome }) => (outcome?.outcome === 'held' ? outcome.holdId : undefined));
  return [...earlier.reverse(), start, ...later];
}

async function whyStalled(reader: HoldReader, { hold, verdict, outcome }: IndexedHold, history: HistoryEvent[]) {
  const effect = history.find((event) => event.holdId === hold.id && event.effect)?.effect;
  if (!verdict || !reopens(verdict) || (outcome && effect?.state !== 'queued')) return undefined;
  return whyWaiting(reader, outcome ? 'executor' : hold.stage);
}

export async function historyOf(runtime: Runtime, holds: readonly IndexedHold[]): Promise<HistoryEvent[]> {
  const events = holds.map(async (indexed) => {
    const isRecovered = indexed.outcome?.outcome === 'recovered';
    return eventsOf(indexed, isRecovered ? await effectOf(runtime, indexed.hold.id) : undefined);
  });
  return (await Promise.all(events)).flat();
}

function eventsOf({ hold, verdict, outcome, reveals }: IndexedHold, effect: Effect | undefined): HistoryEvent[] {
  const holdId = hold.id;
  const byTime = (a: { time: string }, b: { time: string }) => Date.parse(a.time) - Date.parse(b.time);
  const looks = new Map<string, HistoryEvent>();
  for (const { time, actor, reason } of reveals.toSorted(byTime)) {
    const key = JSON.stringify([actor, reason]);
    const first = looks.get(key);
    if (first) first.times = (first.times ?? 1) + 1;
    else looks.set(key, { time, holdId, event: 'reveal', actor, reason });
  }
  const byPeople = [...looks.values()];
  if (verdict) {
    const { time, action: event, actor, reason, resolution, changed } = verdict;
    const supplied = kindSupplied(hold, verdict);
    byPeople.push({
      time,
      holdId,
      event,
      actor,
      reason,
      resolution,
      supplied,
      changed,
      outcome: outcome?.outcome,
      effect,
    });
  }
  return [{ time: hold.time, holdId, event: 'held', code: hold.code }, ...byPeople.sort(byTime)];
}

export function kindSupplied({ code }: Hold, { action, resolution, sealed }: Verdict): HistoryEvent['supplied'] {
  if (!sealed) return undefined;
  if (action === 'approve') return code === 'needs_review' ? 'decision' : 'inputs';
  return action === 'reject' ? 'message' : resolution === 'done' ? 'result' : 'item';
}

/** Resolves once Kafka has the record of who looked, and why. */
export function recordReveal(reader: HoldReader, operator: Operator, holdId: string, reason: string | undefined) {
  return reader.record([signNotice(reader.runtime, { action: 'reveal', holdId, ...signedBy(operator, reason) })]);
}

/** Opens a hold for a person to read, and records that. */
export async function unseal(
  reader: HoldReader,
  operator: Operator,
  hold: Hold,
  reason: string,
): Promise<HoldContents> {
  const contents = openHold(reader.runtime.keys, hold);
  await recordReveal(reader, operator, hold.id, reason);
  return contents;
}

export async function revealHold(
  reader: HoldReader,
  operator: Operator,
  id: string,
  reason: string,
): Promise<Revealed> {
  const { pipeline, keys } = reader.runtime;
  const { hold, verdict } = await reader.findGenuine(id);
  const contents = await unseal(reader, operator, hold, reason);
  const { original, principal, corrected, message, answers = [] } = contents;
  return {
    holdId: hold.id,
    key: bytesOf(original.key),
    headers: original.headers.map(([name, value]) => ({ name, value: bytesOf(value) })),
    value: bytesOf(original.value),
    principal: principal?.id,
    corrected: jsonOf(corrected),
    item: jsonOf(await heldItem(pipeline, hold, contents)),
    call: callOf(hold, contents),
    message,
    earlier: await revealEarlier(reader.runtime, hold),
    supplied: jsonOf(verdict && suppliedWith(keys, verdict)),
    answers: answers.map(({ stopReason, content }) => ({
      stopReason: `${stopReason}`,
      content: stringifyJson(content),
    })),
  };
}

/** The original of a compensation's hold is an undo notice, which has no call in it. */
function callOf({ intent }: Hold, { original, undoIndex }: HoldContents): Revealed['call'] {
  if (!intent || !original.value || undoIndex !== undefined) return undefined;
  const { tool, input } = parseJsonBytes(Buffer.from(original.value, 'base64')) as Intent;
  return { tool, input: stringifyJson(input) };
}

function bytesOf(base64: string | null): Bytes | null {
  if (base64 === null) return null;
  const bytes = Buffer.from(base64, 'base64');
  return isUtf8(bytes) ? { encoding: 'utf8', text: bytes.toString() } : { encoding: 'base64', text: base64 };
}
