import type { Hold, Result } from '../../schemas/index.ts';
import { reopens } from '../core/holds.ts';
import { stringifyJson } from '../core/json.ts';
import { preview } from '../core/schema/preview.ts';
import { isUndone } from '../state/effects.ts';
import { short } from '../state/facts.ts';
import { isGenuine, type IndexedHold } from '../state/holds.ts';
import { shortRefsOf } from '../state/ids.ts';
import type { Runtime } from '../state/runtime.ts';
import { decisionAfter, readTrail, type Trail } from '../state/trail.ts';
import type { Operator } from './api.ts';
import { chainOf, historyOf, jsonOf, recordReveal } from './detail.ts';
import { isFailure } from './effect.ts';
import { whyWaiting } from './following.ts';
import type { HoldReader } from './hold-reader.ts';
import { summaryOf } from './listing.ts';
import { demandRole, invalid, signedBy } from './refusals.ts';
import type { ItemStory, StoryCall, StoryRequest } from './story-api.ts';

/** The records of each item that has the id or the ref. */
export async function findTrails(runtime: Runtime, { itemId, itemRef, principal }: StoryRequest): Promise<Trail[]> {
  if (itemRef !== undefined && !/^[0-9a-f]{32}$/.test(itemRef)) throw invalid('An itemRef is 32 hex digits.');
  if (!itemId && !itemRef) throw invalid('Give the item’s id.');
  const shortRefs = itemRef ? [short(itemRef)] : await shortRefsOf(runtime, itemId ?? '', principal);
  return (await Promise.all(shortRefs.map((each) => readTrail(runtime, each)))).filter((trail) => trail !== undefined);
}

/** A story for each item that has the id, oldest first. There are several if the id was reused or principals share it. */
export async function tellStories(reader: HoldReader, operator: Operator, request: StoryRequest): Promise<ItemStory[]> {
  const { reveal = false, reason } = request;
  if (reveal) {
    demandRole(operator, 'reveal');
    signedBy(operator, reason);
  }
  const found = await Promise.all((await findTrails(reader.runtime, request)).map((trail) => latestOf(reader, trail)));
  const trails = [...new Map(found.map((trail) => [trail.itemRef, trail])).values()];
  if (reveal) await Promise.all(trails.map(({ itemRef }) => recordReveal(reader, operator, itemRef, reason)));
  const stories = await Promise.all(trails.map((trail) => storyOf(reader, trail, reveal)));
  const startOf = ({ holds, decidedAt }: ItemStory) => holds[0]?.time ?? decidedAt ?? '';
  // A record that reuses an id can be held before the item that had the id first is decided.
  const isReuse = ({ holds }: ItemStory) => Number(holds[0]?.cause.code === 'id_reused');
  return stories.sort((a, b) => isReuse(a) - isReuse(b) || startOf(a).localeCompare(startOf(b)));
}

/** A record that was corrected, or replayed as separate work, goes on under a new ref. That story has its holds too. */
async function latestOf(reader: HoldReader, trail: Trail): Promise<Trail> {
  const last = trail.decision ? undefined : (await holdsOf(reader, trail)).at(-1)?.hold;
  if (!last) return trail;
  const next = (await decisionAfter(reader.runtime, last.id))?.shortRef ?? short(last.itemRef);
  return (next !== short(trail.itemRef) && (await readTrail(reader.runtime, next))) || trail;
}

async function storyOf(reader: HoldReader, trail: Trail, reveal: boolean): Promise<ItemStory> {
  const { runtime } = reader;
  const { itemRef, decision, intents } = trail;
  const [held, calls] = await Promise.all([holdsOf(reader, trail), callsOf(runtime, trail, reveal)]);
  const holds = held.map((each) => ({ ...summaryOf(reader, each), open: !each.verdict }));
  const lastHold = held.findLast(({ hold }) => hold.stage === 'decider')?.hold;
  const { origin, model, contract, attempts, usage, cost } = decision ?? lastHold ?? ({} as Partial<Hold>);
  const decided = decision?.decision ?? decision?.text;
  const schema = runtime.pipeline.definition.decision ?? {};
  const state = stateOf(trail, held, calls);
  const isQueued = calls.some(({ status }) => status === 'queued');
  const waitsFor = state === 'queued' || isQueued ? 'executor' : state === 'deciding' ? 'decider' : undefined;
  return {
    itemRef,
    state,
    stalled: waitsFor && (await whyWaiting(reader, waitsFor)),
    shown: jsonOf(decision?.shown ?? intents[0]?.shown) ?? holds.at(-1)?.shown ?? '{}',
    origin,
    model,
    contract: contract ?? intents.at(-1)?.contract,
    attempts,
    usage,
    cost,
    decidedAt: decision?.time,
    decision: jsonOf(reveal || decided === undefined ? decided : preview(schema, decided, [])),
    calls,
    holds,
    history: (await historyOf(runtime, held)).sort((a, b) => a.time.localeCompare(b.time)),
  };
}

/** The item's holds, with those of the record that it was before a person corrected it. */
async function holdsOf(reader: HoldReader, { holds, decision }: Trail): Promise<IndexedHold[]> {
  const { runtime } = reader;
  const found = new Map<string, IndexedHold>();
  const ids = [...holds.map(({ id }) => id), ...(decision?.resolves ? [decision.resolves] : [])];
  for (const id of ids) {
    const indexed = found.has(id) ? undefined : await runtime.holds.get(id);
    for (const each of indexed ? await chainOf(reader, indexed) : []) found.set(each.hold.id, each);
  }
  return [...found.values()]
    .filter((each) => isGenuine(runtime, each))
    .sort((a, b) => a.hold.time.localeCompare(b.hold.time));
}

async function callsOf(runtime: Runtime, trail: Trail, reveal: boolean): Promise<StoryCall[]> {
  const { itemRef, results } = trail;
  const sealed = reveal ? await runtime.calls.of(itemRef) : undefined;
  async function ended(record: Result): Promise<StoryCall> {
    const { intentId, tool, time, code, holdId, duplicateOf, idempotencyKey, result, message } = record;
    const wasUndone = record.status === 'ok' && record.effect === 'write' && (await isUndone(runtime, idempotencyKey));
    const status = wasUndone ? 'undone' : (record.status as StoryCall['status']);
    const call = { intentId, tool, status, time, code, holdId, duplicateOf, idempotencyKey };
    if (sealed) {
      const input = jsonOf((await sealed.ending(record.turnHash, record.index))?.intent.input);
      return { ...call, result: jsonOf(result), input, message };
    }
    const schema = runtime.pipeline.tools.get(tool)?.definition.result ?? {};
    return { ...call, result: result === undefined ? undefined : stringifyJson(preview(schema, result, [])) };
  }
  return [...(await Promise.all(results.map(ended))), ...queuedCalls(runtime, trail)];
}

/** The calls that have no result. One that is older than the dedupe window is left out, as it may have had one. */
function queuedCalls({ pipeline }: Runtime, { decision, intents, results }: Trail): StoryCall[] {
  // A decision whose own turn has no calls ends a conversation, which has waited for all its results.
  const decided = decision?.turnHash
    ? decision.intents.map((id) => ({ id, tool: undefined, time: decision.time }))
    : [];
  const oldest = Date.now() - pipeline.settings.dedupeWindowMs;
  return (decision ? decided : intents)
    .filter(({ id, time }) => Date.parse(time) >= oldest && !results.some(({ intentId }) => intentId === id))
    .map(({ id, tool }) => ({ intentId: id, tool, status: 'queued' }));
}

function stateOf({ decision, results }: Trail, holds: IndexedHold[], calls: StoryCall[]): ItemStory['state'] {
  if (holds.some(({ verdict }) => !verdict)) return 'held';
  if (!decision) {
    const last = holds.findLast(({ hold }) => hold.stage === 'decider');
    return last?.verdict && ((last.outcome && last.outcome.outcome !== 'recovered') || !reopens(last.verdict))
      ? 'closed'
      : 'deciding';
  }
  const isReplaying = holds.some(
    ({ hold, verdict, outcome }) => hold.stage === 'executor' && verdict && reopens(verdict) && !outcome,
  );
  if (isReplaying || calls.some(({ status }) => status === 'queued')) return 'queued';
  return results.some(isFailure) ? 'failed' : 'done';
}
