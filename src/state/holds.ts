import { HEADERS, verifyRecord, type Signer } from '../../producers/records.ts';
import type { Hold, Notice, Verdict } from '../../schemas/index.ts';
import type { Position } from '../adapters/kafka/index.ts';
import { toFields } from '../adapters/redis/script.ts';
import { causeOf, queueOf, reopens, type Queue } from '../core/holds.ts';
import { isObject, parseJson } from '../core/json.ts';
import { headerText, type Header } from '../core/message.ts';
import type { Access } from './access.ts';
import { callName, copiesKey } from './calls.ts';
import { LUA_DIGESTS } from './digests.ts';
import { digestNames, fromPointer, parseFacts, short, toBase36, toPointer, update, type Facts } from './facts.ts';
import { script } from './scripts.ts';

/** The keys that index the holds. `open` and `cause` are sorted sets of the ids of open holds, scored by their time. */
export const holdKeys = {
  /** A hash: where the hold's record is, the digests that it has pinned, its verdict, and who has revealed it. */
  hold: (id: string) => `hold:${id}`,
  open: (queue: Queue) => `open:${queue}`,
  /** A hash of the causes that have open holds, as JSON, by their ids. */
  causes: (queue: Queue) => `causes:${queue}`,
  cause: (causeId: string) => `cause:${causeId}`,
};

// Three more sorted sets: `expiring` has open approvals by when they expire, `closed-holds` has closed holds by when
// they are forgotten, and `hold-ids` has every id with the same score, so that the start of an id can be looked up.

/** The fact by which a hold keeps a digest from expiring. */
export const pinFact = (holdId: string) => `P${short(holdId, 6)}`;

/** A hold's position as a fact's value. Its first letter says which of the two topics it is on. */
export const holdPointer = (hold: Hold, position: Position) => queueOf(hold).charAt(0) + toPointer(position);

export const holdPosition = ({ topics }: Access['pipeline'], pointer: string) =>
  fromPointer(topics[pointer[0] === 'a' ? 'approvals' : 'deadLetters'], pointer.slice(1));

/** Where the latest copy of a step's hold is, from the digest of its item or call. */
export const heldAt = (facts: Facts, step: number | string) => facts[`H${step}`]?.split(':')[1] ?? facts[`h${step}`];

/** The digests that the hold's replay or its item's story needs. The first is that of the held item or call. */
export function pinnedBy({ itemRef, idRef, intent }: Hold): string[] {
  const item = [digestNames.item(itemRef), ...(idRef ? [digestNames.id(idRef)] : [])];
  if (intent?.index === undefined) return item;
  const { turnHash, index, idempotencyKey } = intent;
  const calls = [index, index - 1].filter((each) => each >= 0).map((each) => callName({ turnHash, index: each }));
  return [...calls, ...item, digestNames.effect(idempotencyKey)];
}

type Named = { id: string; pin: string; digest: string };
type Listed = Named & Record<'causeId' | 'open' | 'causes' | 'cause', string>;

/** Defines `retire(args, time)`, which unpins a closed hold's digests and lets it expire a window after that time. */
const LUA_HOLDS = `${LUA_DIGESTS}
local function holdKey(args) return key('${holdKeys.hold('')}' .. args.id) end
local function retire(args, time)
  if redis.call('PTTL', holdKey(args)) ~= -1 then return end
  for _, field in ipairs(redis.call('HKEYS', holdKey(args))) do
    local name, copies = string.match(field, '^pin:(.*)'), string.match(field, '^copies:(.*)')
    if name then mergeDigest(name, time .. ' ' .. args.pin .. '=2') end
    if copies then expireAt(key(copies), now() + windowMs) end
  end
  local forgetAt = rank(time) * 1000 + windowMs
  expireAt(holdKey(args), forgetAt)
  redis.call('ZADD', key('closed-holds'), forgetAt, args.id)
end`;
const shared = LUA_HOLDS;

/** A hold may be on its topic more than once. The copy that was projected last is the one that is read. */
const ADD = script<
  Listed & { json: string; time: number; expiresAt?: number; at: string; pins: string[]; copies: string }
>(
  'addHold',
  `local hold = key('${holdKeys.hold('')}' .. args.id)
if redis.call('HSET', hold, 'at', args.at) == 0 then return end
for _, name in ipairs(args.pins) do redis.call('HSET', hold, 'pin:' .. name, '') end
if redis.call('PTTL', key(args.copies)) == -1 then redis.call('HSET', hold, 'copies:' .. args.copies, '') end
redis.call('PERSIST', hold)
redis.call('ZADD', key(args.open), args.time, args.id)
redis.call('HSET', key(args.causes), args.causeId, args.json)
redis.call('ZADD', key(args.cause), args.time, args.id)
redis.call('ZADD', key('hold-ids'), 0, args.id)
redis.call('ZREM', key('closed-holds'), args.id)
if args.expiresAt then redis.call('ZADD', key('expiring'), args.expiresAt, args.id) end`,
);

/** A verdict that sets work going leaves the hold pinned until that work has an outcome, however long that takes. */
const CLOSE = script<Listed & { verdict: string; at?: string; endedAt?: string }, string>(
  'closeHold',
  `if redis.call('HSETNX', holdKey(args), 'verdict', args.verdict) == 0 then return redis.call('HGET', holdKey(args), 'verdict') end
if args.at then redis.call('HSET', holdKey(args), 'verdictAt', args.at) end
for _, set in ipairs({ args.open, args.cause, 'expiring' }) do redis.call('ZREM', key(set), args.id) end
if redis.call('EXISTS', key(args.cause)) == 0 then redis.call('HDEL', key(args.causes), args.causeId) end
local endedAt = args.endedAt or string.match(readDigest(args.digest) or '', '^%w+')
if endedAt then retire(args, endedAt) end
return args.verdict`,
  { shared },
);

const CONCLUDE = script<Named & { updates: string; time: string }>(
  'concludeHold',
  `mergeLines(args.updates)
if redis.call('HEXISTS', holdKey(args), 'verdict') == 1 then retire(args, args.time) end`,
  { shared },
);

/** A rebuild may come to a reveal whose hold is forgotten. The note then expires. */
const NOTE_REVEAL = script<{ hold: string; field: string; json: string }>(
  'noteReveal',
  `redis.call('HSETNX', key(args.hold), args.field, args.json)
if redis.call('HEXISTS', key(args.hold), 'at') == 0 then expireAt(key(args.hold), now() + windowMs) end`,
);

const GET = script<Named, [fields: string[], digest: string]>(
  'getHold',
  `return { redis.call('HGETALL', holdKey(args)), readDigest(args.digest) or '' }`,
  { shared },
);

const HAS = script<{ hold: string }, number>('hasHold', `return redis.call('HEXISTS', key(args.hold), 'at')`);

/** Gives the approvals that are due, and hides them for a minute so that other workers do not expire them too. */
const TAKE_EXPIRED = script<object, string[]>(
  'takeExpired',
  `local due = redis.call('ZRANGEBYSCORE', key('expiring'), 0, now(), 'LIMIT', 0, 500)
for _, id in ipairs(due) do redis.call('ZADD', key('expiring'), now() + 60000, id) end
return due`,
);

const SWEEP = script<object, number>(
  'sweepHolds',
  `local forgotten = redis.call('ZRANGEBYSCORE', key('closed-holds'), 0, now(), 'LIMIT', 0, 500)
for _, id in ipairs(forgotten) do
  redis.call('ZREM', key('hold-ids'), id)
  redis.call('ZREM', key('closed-holds'), id)
end
return #forgotten`,
);

/** What came of a verdict that set the work going again. */
export type HoldOutcome = { outcome: 'recovered' | 'duplicate' | 'skipped' } | { outcome: 'held'; holdId: string };

export function toOutcome(fact: string | undefined): HoldOutcome | undefined {
  const [outcome, holdId] = fact?.split(':') ?? [];
  return outcome ? ({ outcome, ...(holdId && { holdId }) } as HoldOutcome) : undefined;
}

export type Reveal = Extract<Notice, { action: 'reveal' }>;

const REVEAL = 'reveal:';

export interface IndexedHold {
  hold: Hold;
  /** The record as it is on its topic, so that its signature can be checked. */
  value: string;
  signature: string;
  verdict?: Verdict;
  outcome?: HoldOutcome;
  reveals: Reveal[];
}

/** Anyone who can write to Redis could point a hold at another record, so it is checked before it is used or shown. */
export function isGenuine(signer: Signer, indexed: IndexedHold): boolean {
  return !!verifyRecord(signer, recordOf(signer, indexed));
}

function recordOf({ pipeline }: Signer, { hold, value, signature }: IndexedHold) {
  const headers: Header[] = [[HEADERS.signature, Buffer.from(signature)]];
  return { topic: pipeline.topics[queueOf(hold)], key: Buffer.from(hold.itemRef), value: Buffer.from(value), headers };
}

/** Holds by id and by cause. Redis has only where each one is. An open hold never expires from it. */
export class Holds {
  readonly #access: Access;

  constructor(access: Access) {
    this.#access = access;
  }

  async add(hold: Hold, position: Position): Promise<void> {
    const [json, time] = [JSON.stringify(causeOf(hold)), Date.parse(hold.time)];
    const expiresAt = hold.expiresAt ? Date.parse(hold.expiresAt) : undefined;
    const needs = { pins: pinnedBy(hold), copies: copiesKey(hold.itemRef) };
    await this.#access.runner.run(ADD, {
      ...listed(hold),
      ...needs,
      json,
      time,
      expiresAt,
      at: holdPointer(hold, position),
    });
  }

  /** Points everything that leads to a hold at a new copy of it, since Kafka will delete the earlier ones. */
  async move(hold: Hold, position: Position): Promise<void> {
    const now = Date.now();
    // The release wrote no index on an executor's hold, and no digest points at such a hold.
    if (!hold.intent || hold.intent.index !== undefined) {
      const facts = { [`H${hold.step}`]: `${toBase36(now)}:${holdPointer(hold, position)}` };
      await this.#access.digests.merge(update(pinnedBy(hold)[0] as string, now, facts));
    }
    await this.add(hold, position);
  }

  /** Gives the id of the verdict that stands. Call it for a hold's verdicts in the order of their topic. */
  async close(hold: Hold, whole: Verdict, position: Position): Promise<string> {
    const { sealed, ...verdict } = whole;
    const endedAt = reopens(whole) ? undefined : timeOf(Date.parse(verdict.time));
    // What a person supplied can be large, so it stays on the topic.
    const args = { ...listed(hold), verdict: JSON.stringify(verdict), at: sealed && toPointer(position), endedAt };
    return (JSON.parse(await this.#access.runner.run(CLOSE, args)) as Verdict).id;
  }

  async conclude(holdId: string, outcome: HoldOutcome, timeMs = Date.now()): Promise<void> {
    const names = named(holdId);
    const updates = update(names.digest, timeMs, {
      o: 'holdId' in outcome ? `held:${outcome.holdId}` : outcome.outcome,
    });
    await this.#access.runner.run(CONCLUDE, { ...names, updates, time: timeOf(timeMs) });
  }

  async noteReveal(reveal: Reveal): Promise<void> {
    const args = { hold: holdKeys.hold(reveal.holdId), field: REVEAL + reveal.id, json: JSON.stringify(reveal) };
    await this.#access.runner.run(NOTE_REVEAL, args);
  }

  async get(holdId: string): Promise<IndexedHold | undefined> {
    const { runner, payloads, pipeline } = this.#access;
    const [flat, digest] = await runner.run(GET, named(holdId));
    const { at, verdict, verdictAt, ...others } = Object.fromEntries(toFields(flat));
    if (!at) return undefined;
    const record = await payloads.at(holdPosition(pipeline, at));
    const value = record?.value?.toString() ?? '';
    const hold = parseRecord(value) as Hold | undefined;
    if (!record || !hold) return undefined;
    return {
      hold: { ...hold, id: holdId },
      value,
      signature: (hold.id === holdId && headerText(record, HEADERS.signature)) || '',
      verdict: verdict ? await this.#whole(JSON.parse(verdict) as Verdict, verdictAt) : undefined,
      outcome: toOutcome(parseFacts(digest).o),
      reveals: Object.entries(others).flatMap(([field, text]) =>
        field.startsWith(REVEAL) ? [JSON.parse(text) as Reveal] : [],
      ),
    };
  }

  async has(holdId: string): Promise<boolean> {
    return (await this.#access.runner.run(HAS, { hold: holdKeys.hold(holdId) })) === 1;
  }

  takeExpired(): Promise<string[]> {
    return this.#access.runner.run(TAKE_EXPIRED, {});
  }

  /** Takes the holds that have been forgotten out of the index of ids. */
  async sweep(): Promise<void> {
    while ((await this.#access.runner.run(SWEEP, {})) > 0);
  }

  async #whole(verdict: Verdict, pointer: string | undefined): Promise<Verdict> {
    const { payloads, pipeline } = this.#access;
    const record = pointer ? await payloads.at(fromPointer(pipeline.topics.verdicts, pointer)) : undefined;
    const whole = parseRecord(record?.value?.toString() ?? '') as Verdict | undefined;
    return whole?.id === verdict.id ? whole : verdict;
  }
}

function parseRecord(text: string): unknown {
  try {
    const record = text && parseJson(text);
    return isObject(record) ? record : undefined;
  } catch {
    return undefined;
  }
}

/** A time as a digest has it. */
const timeOf = (ms: number) => update('', ms).trim();

const named = (id: string): Named => ({ id, pin: pinFact(id), digest: digestNames.hold(id) });

function listed(hold: Hold): Listed {
  const [queue, causeId] = [queueOf(hold), causeOf(hold).id];
  return {
    ...named(hold.id),
    causeId,
    open: holdKeys.open(queue),
    causes: holdKeys.causes(queue),
    cause: holdKeys.cause(causeId),
  };
}
