import { isUtf8 } from 'node:buffer';
import { openHold, type HoldContents } from '../../producers/holds.ts';
import { signNotice } from '../../producers/verdicts.ts';
import type { Hold } from '../../schemas/index.ts';
import type { IndexedHold } from '../state/holds.ts';
import { whyInapplicable } from '../core/holds.ts';
import { stringifyJson } from '../core/json.ts';
import { adviceFor } from './advice.ts';
import type { Bytes, HistoryEvent, HoldDetail, Operator, Remedy, Revealed } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { summaryOf } from './listing.ts';
import { hasNewerWrite } from './newer-write.ts';
import { signedBy } from './refusals.ts';

const MOST_HOLDS_EACH_WAY = 50;

export async function showHold(reader: HoldReader, id: string): Promise<HoldDetail> {
  const indexed = await reader.findGenuine(id);
  const { hold } = indexed;
  const { issues, failures = [], usage, cost, intent, callsHash, dropped } = hold;
  const open = !indexed.verdict;
  return {
    ...summaryOf(reader, indexed),
    ...adviceFor(hold.code),
    open,
    remedies: open ? remediesOf(hold) : [],
    issues,
    failures,
    usage,
    cost,
    intentId: intent?.id,
    idempotencyKey: intent?.idempotencyKey,
    callsHash,
    dropped,
    newerWrite: open && (await hasNewerWrite(reader.runtime, hold)),
    history: (await chainOf(reader, indexed)).flatMap(eventsOf),
  };
}

function remediesOf(hold: Hold): Remedy[] {
  const { callsHash } = hold;
  const rulings: [Remedy, Parameters<typeof whyInapplicable>[1]][] = [
    ['replay', { action: 'replay' }],
    ['correct', { action: 'replay', sealed: true }],
    ['done', { action: 'replay', resolution: 'done' }],
    ['not_done', { action: 'replay', resolution: 'not_done' }],
    ['new_key', { action: 'replay', resolution: 'new_key' }],
    ['discard', { action: 'discard' }],
    ['approve', { action: 'approve', callsHash }],
    ['decide', { action: 'approve', callsHash, sealed: true }],
    ['reject', { action: 'reject' }],
  ];
  return rulings.flatMap(([remedy, ruling]) => (whyInapplicable(hold, ruling) ? [] : [remedy]));
}

/** A replay that fails again makes a new hold, so one item's story is a chain of them. */
async function chainOf({ runtime }: HoldReader, start: IndexedHold): Promise<IndexedHold[]> {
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

function eventsOf({ hold, verdict, outcome, reveals }: IndexedHold): HistoryEvent[] {
  const holdId = hold.id;
  const byPeople = [...reveals, ...(verdict ? [verdict] : [])]
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time))
    .map((record): HistoryEvent => {
      const { time, action: event, actor, reason } = record;
      const sequel = record.action !== 'reveal' && { resolution: record.resolution, outcome: outcome?.outcome };
      return { time, holdId, event, actor, reason, ...sequel };
    });
  return [{ time: hold.time, holdId, event: 'held', code: hold.code }, ...byPeople];
}

/** Resolves once Kafka has the record of who looked, and why. */
export function recordReveal(reader: HoldReader, operator: Operator, holdId: string, reason: string | undefined) {
  return reader.record([signNotice(reader.runtime, { action: 'reveal', holdId, ...signedBy(operator, reason) })]);
}

/** The only way in which the desk opens a hold. */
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
  const { hold } = await reader.findGenuine(id);
  const { original, principal, corrected, answers = [] } = await unseal(reader, operator, hold, reason);
  return {
    holdId: hold.id,
    key: bytesOf(original.key),
    headers: original.headers.map(([name, value]) => ({ name, value: bytesOf(value) })),
    value: bytesOf(original.value),
    principal: principal?.id,
    corrected: corrected === undefined ? undefined : stringifyJson(corrected),
    answers: answers.map(({ stopReason, content }) => ({
      stopReason: `${stopReason}`,
      content: stringifyJson(content),
    })),
  };
}

function bytesOf(base64: string | null): Bytes | null {
  if (base64 === null) return null;
  const bytes = Buffer.from(base64, 'base64');
  return isUtf8(bytes) ? { encoding: 'utf8', text: bytes.toString() } : { encoding: 'base64', text: base64 };
}
