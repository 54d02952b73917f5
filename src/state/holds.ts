import type { Hold, Notice, Verdict } from '../../schemas/index.ts';
import { causeOf, queueOf, type Queue } from '../core/holds.ts';
import { parseJson } from '../core/json.ts';
import { guardedScript, toFields, type ScriptRunner } from '../adapters/redis/script.ts';

/** The keys of the index. Each sorted set holds the ids of open holds, scored by their time. */
export const holdKeys = {
  hold: (id: string) => `hold:${id}`,
  open: (queue: Queue) => `open:${queue}`,
  /** A hash of the causes that have open holds, by id, as JSON. */
  causes: (queue: Queue) => `causes:${queue}`,
  cause: (causeId: string) => `cause:${causeId}`,
  /** Scored by when they expire. */
  expiring: 'expiring',
  /** Open and closed holds, all with one score, so that the start of an id finds it. */
  ids: 'hold-ids',
  /** Closed holds, scored by when they are forgotten. */
  closed: 'closed-holds',
};

/** K: hold, open, causes, cause, expiring, ids, closed. A: id, cause id, cause, time, expiry, value, signature. */
const ADD = guardedScript(
  'addHold',
  `if redis.call('HSETNX', K[1], 'value', A[6]) == 0 then return end
redis.call('HSET', K[1], 'signature', A[7])
redis.call('PERSIST', K[1])
redis.call('ZADD', K[2], A[4], A[1])
redis.call('HSET', K[3], A[2], A[3])
redis.call('ZADD', K[4], A[4], A[1])
redis.call('ZADD', K[6], 0, A[1])
redis.call('ZREM', K[7], A[1])
if A[5] ~= '' then redis.call('ZADD', K[5], A[5], A[1]) end`,
);

/** K: as above. A: id, cause id, verdict, window. Gives the verdict that stands. */
const CLOSE = guardedScript(
  'closeHold',
  `if redis.call('HSETNX', K[1], 'verdict', A[3]) == 0 then return redis.call('HGET', K[1], 'verdict') end
for _, set in ipairs({ K[2], K[4], K[5] }) do redis.call('ZREM', set, A[1]) end
if redis.call('EXISTS', K[4]) == 0 then redis.call('HDEL', K[3], A[2]) end
redis.call('PEXPIRE', K[1], A[4])
redis.call('ZADD', K[7], now() + A[4], A[1])
for _, forgotten in ipairs(redis.call('ZRANGEBYSCORE', K[7], 0, now(), 'LIMIT', 0, 4)) do
  redis.call('ZREM', K[6], forgotten)
  redis.call('ZREM', K[7], forgotten)
end
return A[3]`,
);

/** K: hold. A: field, value, window. A rebuild may meet what came of a hold before it meets the hold. */
const ANNOTATE = guardedScript(
  'annotateHold',
  `redis.call('HSETNX', K[1], A[1], A[2])
if redis.call('HEXISTS', K[1], 'value') == 0 then redis.call('PEXPIRE', K[1], A[3]) end`,
);

const GET = guardedScript('getHold', `return redis.call('HGETALL', K[1])`);

/** K: expiring. Puts the due ones off for a minute, so that each worker does not expire them all. */
const TAKE_EXPIRED = guardedScript(
  'takeExpired',
  `local due = redis.call('ZRANGEBYSCORE', K[1], 0, now(), 'LIMIT', 0, 500)
for _, id in ipairs(due) do redis.call('ZADD', K[1], now() + 60000, id) end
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

function toIndexedHold(reply: unknown): IndexedHold | undefined {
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

/** Holds by id and by cause. An open one never expires, and a closed one stays for the dedupe window. */
export class HoldIndex {
  readonly #runner: ScriptRunner;
  readonly #windowMs: number;

  constructor(runner: ScriptRunner, windowMs: number) {
    this.#runner = runner;
    this.#windowMs = windowMs;
  }

  async add(hold: Hold, value: string, signature: string): Promise<void> {
    const cause = causeOf(hold);
    const times = [Date.parse(hold.time), hold.expiresAt ? Date.parse(hold.expiresAt) : ''];
    const args = [hold.id, cause.id, JSON.stringify(cause), ...times, value, signature];
    await this.#runner.run(ADD, keysOf(hold, cause.id), args);
  }

  /** Gives the verdict that stands. Call it for a hold's verdicts in the order of their topic. */
  async close(hold: Hold, verdict: Verdict): Promise<Verdict> {
    const { id } = causeOf(hold);
    const args = [hold.id, id, JSON.stringify(verdict), this.#windowMs];
    return JSON.parse((await this.#runner.run(CLOSE, keysOf(hold, id), args)) as string) as Verdict;
  }

  async conclude(holdId: string, outcome: HoldOutcome): Promise<void> {
    await this.#annotate(holdId, 'outcome', outcome);
  }

  async noteReveal(reveal: Reveal): Promise<void> {
    await this.#annotate(reveal.holdId, REVEAL + reveal.id, reveal);
  }

  async get(holdId: string): Promise<IndexedHold | undefined> {
    return toIndexedHold(await this.#runner.run(GET, [holdKeys.hold(holdId)], []));
  }

  async takeExpired(): Promise<string[]> {
    return (await this.#runner.run(TAKE_EXPIRED, [holdKeys.expiring], [])) as string[];
  }

  #annotate(holdId: string, field: string, value: object): Promise<unknown> {
    return this.#runner.run(ANNOTATE, [holdKeys.hold(holdId)], [field, JSON.stringify(value), this.#windowMs]);
  }
}

function keysOf(hold: Hold, causeId: string): string[] {
  const queue = queueOf(hold);
  const { open, causes, cause, expiring, ids, closed } = holdKeys;
  return [holdKeys.hold(hold.id), open(queue), causes(queue), cause(causeId), expiring, ids, closed];
}
