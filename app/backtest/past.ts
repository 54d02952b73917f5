import { openHold } from '../../producers/holds.ts';
import { suppliedWith } from '../../producers/verdicts.ts';
import type { Intent } from '../../schemas/index.ts';
import { secret, type Env } from '../../src/adapters/env.ts';
import { Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { parseKeys, VERIFY_ALL } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import type { CallResult } from '../../src/core/decide/outcome.ts';
import { EMPTY_TALLY } from '../../src/core/decide/tally.ts';
import { UsageError } from '../../src/core/errors.ts';
import { isFailure } from '../../src/core/gate/failure.ts';
import { queueOf } from '../../src/core/holds.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import { asWritten, readItem, type BadItem, type Item } from '../../src/core/item.ts';
import type { Message } from '../../src/core/message.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { shownFields } from '../../src/core/schema/preview.ts';
import { createLog } from '../settings.ts';
import { plainCalls, type Tried } from '../try/tried.ts';
import { findRecords, isHold, type Records } from './records.ts';
import { placeOf, takeSample, type Selection } from './sample.ts';

/** Where a pipeline got to with an item, without a person. */
export type Ending = Omit<Tried, 'index'>;
export type Calls = Tried['calls'];

/** What a person said of a held proposal. `calls` are all the item's calls, up to and including the held ones. */
export interface Ruling {
  kind: 'approved' | 'edited' | 'rejected' | 'decided';
  calls: Calls;
  /** The decision that the person gave or approved. */
  decision?: unknown;
}

/** A past item with what was recorded of it. It includes the item's data, so it must not be logged. */
export interface PastItem {
  id: string;
  shown: unknown;
  time: number;
  /** The record as the given pipeline reads it. It is `undefined` if `decode` now skips it. */
  item: Item | BadItem | undefined;
  recorded: Ending;
  /** What the item's published writes used of each limit. */
  charges: NonNullable<Intent['charges']>;
  /** Each published turn, with its results if they all came. */
  turns: { calls: Calls; results?: CallResult[] }[];
  ruling?: Ruling;
}

export const LEFT_OUT = {
  unrecorded: 'with no outcome on record: duplicates, skipped, or not yet decided',
  incomplete: 'whose intents or results are missing',
  not_an_item: 'that were no valid item, then or now',
  unauthenticated: 'that cannot be authenticated today, and whose principal is not on record',
};
type Reason = keyof typeof LEFT_OUT;

export interface Past {
  /** Oldest first. */
  items: PastItem[];
  leftOut: Partial<Record<Reason, number>>;
  /** Records that claimed to be about these items, and were ignored because no known key had signed them. */
  unverified: number;
}

/** Reads past items and what became of them. It needs only Kafka, and only reads. */
export async function readPast(pipeline: Pipeline, env: Env, selection: Selection): Promise<Past> {
  const keys = new Keyring(parseKeys(secret(env, 'INTENTGATE_KEYS')));
  keys.demand(VERIFY_ALL, 'oncall');
  const kafka = new Kafka(kafkaSettings(env, pipeline.definition), createLog(env, 'warn'));
  try {
    const { signal } = selection;
    const sample = await takeSample(kafka, pipeline, selection);
    if (sample.length === 0) throw new UsageError('The sources have no records from that period.');
    const { byPlace, unverified } = await findRecords({ pipeline, keys, kafka, signal }, sample);
    const past: Past = { items: [], leftOut: {}, unverified };
    for (const message of sample) {
      signal?.throwIfAborted();
      const records = byPlace.get(placeOf(message));
      const read = records ? await pastItem(pipeline, keys, message, records) : 'unrecorded';
      if (typeof read === 'string') past.leftOut[read] = (past.leftOut[read] ?? 0) + 1;
      else past.items.push(read);
    }
    return past;
  } finally {
    await kafka.close();
  }
}

/** `readItem` lets only outages and timeouts through. A worker would wait for those, but here a person is watching. */
const runOrStop: RunHook = async (name, hook, args) => {
  try {
    return await hook({ ...args, signal: new AbortController().signal });
  } catch {
    throw new UsageError(`${name} timed out, or a service that it needs is down. Nothing was spent.`);
  }
};

async function pastItem(
  pipeline: Pipeline,
  keys: Keyring,
  message: Message,
  records: Records,
): Promise<PastItem | Reason> {
  const { ending, intents, results, verdict } = records;
  const hold = isHold(ending) ? ending : undefined;
  if (hold?.code === 'id_reused') return 'not_an_item';
  const contents = hold && openHold(keys, hold);
  const published = intents.filter(({ step }) => step <= ending.step);
  const expected = isHold(ending) ? (contents?.turns ?? []).flatMap(({ calls }) => calls) : ending.intents;
  if (published.length !== expected.length || hold?.code === 'result_missing') return 'incomplete';

  // The record's token may have expired since, so the principal that it had is used if a record names it.
  const item = await readItem(pipeline, message, runOrStop, {
    principal: contents?.principal ?? intents[0]?.principal,
  });
  if (hold && !hold.fingerprint && (!item || isFailure(item))) return 'not_an_item';
  if (item && isFailure(item) && item.code === 'unauthenticated') return 'unauthenticated';

  const { attempts, failures, usage } = { ...EMPTY_TALLY, ...ending };
  const recorded: Ending = {
    outcome: hold ? (queueOf(hold) === 'approvals' ? 'held' : 'dead_letter') : 'accepted',
    code: hold?.code,
    decision: isHold(ending) ? contents?.candidate?.proposal.decision : ending.decision,
    calls: plainCalls(published),
    pending: contents?.pending && plainCalls(contents.pending.calls),
    attempts,
    failures,
    usage,
    cost: attempts === 0 ? 0 : ending.cost,
  };
  const turns: PastItem['turns'] = [];
  for (const turn of new Set(intents.map((intent) => intent.turn))) {
    const calls = intents.filter((intent) => intent.turn === turn);
    const endings = calls.flatMap(({ id }) => results.get(id) ?? []) as CallResult[];
    turns[turn] = { calls: plainCalls(calls), results: endings.length === calls.length ? endings : undefined };
  }
  const { definition } = pipeline;
  const isRuled = verdict?.action === 'approve' || verdict?.action === 'reject';
  return {
    id: isHold(ending) ? (item && !isFailure(item) ? item.id : placeOf(message)) : ending.itemId,
    shown: item && shownFields(definition.item, asWritten(item), definition.show),
    time: message.timestamp,
    item,
    recorded,
    charges: published.flatMap(({ charges = [] }) => charges),
    turns,
    ruling: isRuled ? rulingOf(recorded, verdict.action === 'approve', suppliedWith(keys, verdict)) : undefined,
  };
}

function rulingOf(
  { code, calls, pending = [], decision }: Ending,
  approved: boolean,
  supplied: unknown,
): Ruling | undefined {
  // A rejected review says neither what is right nor which call is wrong.
  if (code === 'needs_review') return approved ? { kind: 'decided', calls, decision: supplied } : undefined;
  if (!approved) return { kind: 'rejected', calls: [...calls, ...pending] };
  if (!Array.isArray(supplied)) return { kind: 'approved', calls: [...calls, ...pending], decision };
  const edited = pending.map(({ tool }, index) => ({ tool, input: supplied[index] as unknown }));
  return { kind: 'edited', calls: [...calls, ...edited] };
}

/** The calls that were published, and those that an approval would release. */
export const proposedBy = ({ calls, pending = [] }: Ending): Calls => [...calls, ...pending];
