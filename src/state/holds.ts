import { verifyRecord, type Signer } from '../../producers/records.ts';
import type { Hold, Notice, Verdict } from '../../schemas/index.ts';
import { toFields } from '../adapters/redis/script.ts';
import { causeOf, queueOf, type Queue } from '../core/holds.ts';
import { parseJson } from '../core/json.ts';
import { script, type ScriptRunner } from './scripts.ts';

/** The keys that index the holds. `open` and `cause` are sorted sets of the ids of open holds, scored by their time. */
export const holdKeys = {
  hold: (id: string) => `hold:${id}`,
  open: (queue: Queue) => `open:${queue}`,
  /** A hash of the causes that have open holds, as JSON, by their ids. */
  causes: (queue: Queue) => `causes:${queue}`,
  cause: (causeId: string) => `cause:${causeId}`,
};

// Three more sorted sets: `expiring` has open approvals by when they expire, `closed-holds` has closed holds by when
// they are forgotten, and `hold-ids` has every id with the same score, so that the start of an id can be looked up.

type Listed = Record<'id' | 'causeId' | keyof typeof holdKeys, string>;

const ADD = script<Listed & { json: string; time: number; expiresAt?: number; value: string; signature: string }>(
  'addHold',
  `if redis.call('HSETNX', key(args.hold), 'value', args.value) == 0 then return end
redis.call('HSET', key(args.hold), 'signature', args.signature)
redis.call('PERSIST', key(args.hold))
redis.call('ZADD', key(args.open), args.time, args.id)
redis.call('HSET', key(args.causes), args.causeId, args.json)
redis.call('ZADD', key(args.cause), args.time, args.id)
redis.call('ZADD', key('hold-ids'), 0, args.id)
redis.call('ZREM', key('closed-holds'), args.id)
if args.expiresAt then redis.call('ZADD', key('expiring'), args.expiresAt, args.id) end`,
);

const CLOSE = script<Listed & { verdict: string; windowMs: number }, string>(
  'closeHold',
  `if redis.call('HSETNX', key(args.hold), 'verdict', args.verdict) == 0 then return redis.call('HGET', key(args.hold), 'verdict') end
for _, set in ipairs({ args.open, args.cause, 'expiring' }) do redis.call('ZREM', key(set), args.id) end
if redis.call('EXISTS', key(args.cause)) == 0 then redis.call('HDEL', key(args.causes), args.causeId) end
redis.call('PEXPIRE', key(args.hold), args.windowMs)
redis.call('ZADD', key('closed-holds'), now() + args.windowMs, args.id)
for _, forgotten in ipairs(redis.call('ZRANGEBYSCORE', key('closed-holds'), 0, now(), 'LIMIT', 0, 4)) do
  redis.call('ZREM', key('hold-ids'), forgotten)
  redis.call('ZREM', key('closed-holds'), forgotten)
end
return args.verdict`,
);

/** A rebuild may come to a note on a hold before the hold itself. The note then expires unless the hold follows. */
const ANNOTATE = script<{ hold: string; field: string; json: string; windowMs: number }>(
  'annotateHold',
  `redis.call('HSETNX', key(args.hold), args.field, args.json)
if redis.call('HEXISTS', key(args.hold), 'value') == 0 then redis.call('PEXPIRE', key(args.hold), args.windowMs) end`,
);

const GET = script<{ hold: string }, string[]>('getHold', `return redis.call('HGETALL', key(args.hold))`);

/** Gives the approvals that are due, and hides them for a minute so that other workers do not expire them too. */
const TAKE_EXPIRED = script<object, string[]>(
  'takeExpired',
  `local due = redis.call('ZRANGEBYSCORE', key('expiring'), 0, now(), 'LIMIT', 0, 500)
for _, id in ipairs(due) do redis.call('ZADD', key('expiring'), now() + 60000, id) end
return due`,
);

/** What came of a verdict that set the work going again. */
export type HoldOutcome = { outcome: 'recovered' | 'duplicate' | 'skipped' } | { outcome: 'held'; holdId: string };

export type Reveal = Extract<Notice, { action: 'reveal' }>;

const REVEAL = 'reveal:';

export interface IndexedHold {
  hold: Hold;
  /** The record as it is on its topic, so that its signature can be checked again. */
  value: string;
  signature: string;
  verdict?: Verdict;
  outcome?: HoldOutcome;
  reveals: Reveal[];
}

function toIndexedHold(reply: string[]): IndexedHold | undefined {
  const { value, signature = '', verdict, outcome, ...others } = Object.fromEntries(toFields(reply));
  if (!value) return undefined;
  return {
    hold: parseJson(value) as Hold,
    value,
    signature,
    verdict: verdict ? (JSON.parse(verdict) as Verdict) : undefined,
    outcome: outcome ? (JSON.parse(outcome) as HoldOutcome) : undefined,
    reveals: Object.entries(others).flatMap(([field, text]) =>
      field.startsWith(REVEAL) ? [JSON.parse(text) as Reveal] : [],
    ),
  };
}

/** Anyone who can write to Redis could alter a hold there, so its signature is checked before it is used or shown. */
export function isGenuine(signer: Signer, { hold, value, signature }: IndexedHold): boolean {
  const topic = signer.pipeline.topics[queueOf(hold)];
  return !!verifyRecord(signer, { topic, key: Buffer.from(hold.itemRef), value: Buffer.from(value) }, signature);
}

/** Holds by id and by cause. An open one never expires, and a closed one stays for the dedupe window. */
export class Holds {
  readonly #runner: ScriptRunner;
  readonly #windowMs: number;

  constructor(runner: ScriptRunner, windowMs: number) {
    this.#runner = runner;
    this.#windowMs = windowMs;
  }

  async add(hold: Hold, value: string, signature: string): Promise<void> {
    const [json, time] = [JSON.stringify(causeOf(hold)), Date.parse(hold.time)];
    const expiresAt = hold.expiresAt ? Date.parse(hold.expiresAt) : undefined;
    await this.#runner.run(ADD, { ...listed(hold), json, time, expiresAt, value, signature });
  }

  /** Gives the verdict that stands. Call it for a hold's verdicts in the order of their topic. */
  async close(hold: Hold, verdict: Verdict): Promise<Verdict> {
    const args = { ...listed(hold), verdict: JSON.stringify(verdict), windowMs: this.#windowMs };
    return JSON.parse(await this.#runner.run(CLOSE, args)) as Verdict;
  }

  async conclude(holdId: string, outcome: HoldOutcome): Promise<void> {
    await this.#annotate(holdId, 'outcome', outcome);
  }

  async noteReveal(reveal: Reveal): Promise<void> {
    await this.#annotate(reveal.holdId, REVEAL + reveal.id, reveal);
  }

  async get(holdId: string): Promise<IndexedHold | undefined> {
    return toIndexedHold(await this.#runner.run(GET, { hold: holdKeys.hold(holdId) }));
  }

  takeExpired(): Promise<string[]> {
    return this.#runner.run(TAKE_EXPIRED, {});
  }

  #annotate(holdId: string, field: string, value: object): Promise<unknown> {
    const [hold, json] = [holdKeys.hold(holdId), JSON.stringify(value)];
    return this.#runner.run(ANNOTATE, { hold, field, json, windowMs: this.#windowMs });
  }
}

function listed(held: Hold): Listed {
  const [id, queue, causeId] = [held.id, queueOf(held), causeOf(held).id];
  const { hold, open, causes, cause } = holdKeys;
  return { id, causeId, hold: hold(id), open: open(queue), causes: causes(queue), cause: cause(causeId) };
}
