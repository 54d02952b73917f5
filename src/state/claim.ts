import { toFields } from '../adapters/redis/script.ts';
import { backoffMs, sleep } from '../core/waiting.ts';
import { LUA_DIGESTS } from './digests.ts';
import { parseFacts, type Facts } from './facts.ts';
import { script, type ScriptOptions } from './scripts.ts';
import type { Store } from './store.ts';

// Unfinished work has an entry: a Redis hash in which `owner` is the claim, `fp` is the content's fingerprint, and each
// field named `<step>:<name>` belongs to the journal. Closing a step drops its fields, and leaves only a digest.

export const entryNames = {
  item: (itemRef: string) => `item:${itemRef}`,
  intent: (intentId: string, turnHash: string) => `intent:${intentId}.${turnHash}`,
  effect: (idempotencyKey: string) => `effect:${idempotencyKey}`,
};

/** `fresh`: now ours. `busy`: a live worker has it. `done`: the step is finished. `conflict`: the content differs. */
export type ClaimStatus = 'fresh' | 'busy' | 'done' | 'conflict';
export type ClaimReply = { status: ClaimStatus; fields: Map<string, string>; digest: string; facts: Facts };

/** What is claimed: an entry, and the digest that says how far its work has come. */
export interface Subject {
  entry: string;
  digest?: string;
  /** In its short form. */
  fingerprint?: string;
}

const claimScript = <Args, Reply>(name: string, body: string, options?: ScriptOptions) =>
  script<Subject & { token: string } & Args, Reply>(
    name,
    `local entry, mine = key(args.entry), epoch .. '|' .. args.token
local owner, fingerprint = unpack(redis.call('HMGET', entry, 'owner', 'fp'))
${body}`,
    options,
  );

const LUA_PROGRESS = `
local digest = args.digest and readDigest(args.digest) or ''
fingerprint = string.match(digest, ' f=([^ ]+)') or fingerprint
local isOther = args.fingerprint and fingerprint and fingerprint ~= args.fingerprint
local isClosed = closedStep(digest) >= args.step`;

const LUA_TAKE = `${LUA_PROGRESS}
if isOther then return { 'conflict' } end
if isClosed then return { 'done' } end
local fields = redis.call('HGETALL', entry)
if owner and owner ~= mine then
  local since, worker = string.match(owner, '^(.*)|(%w+)%.')
  -- The worker that is asking is alive, however late its heartbeat is.
  local alive = worker == string.match(args.token, '^%w+') or tonumber(redis.call('ZSCORE', key('leases'), worker) or 0) > now()
  if since == epoch and alive then return { 'busy', fields, digest } end
end
-- An item with a journal is under way. A write that needs no memory lets the script go on while Redis is full.
if #fields > 0 then redis.call('DEL', KEYS[2]) end
if args.fingerprint then redis.call('HSET', entry, 'owner', mine, 'fp', args.fingerprint)
else redis.call('HSET', entry, 'owner', mine) end
expireAt(entry, now() + windowMs)
return { 'fresh', fields, digest }`;

type TakeReply = [ClaimStatus, fields?: string[], digest?: string];
const takeScript = (name: string, needsRoom: boolean) =>
  claimScript<{ step: number }, TakeReply>(name, LUA_TAKE, { shared: LUA_DIGESTS, needsRoom });
/** Only items wait for room. If calls did too, a Redis full of conversations would never get the results that free it. */
const [TAKE_ITEM, TAKE_CALL] = [takeScript('takeItem', true), takeScript('takeCall', false)];

export interface Offer {
  step: number;
  field: string;
  value: string;
  /** Whether the worker whose value stands gets the claim. Otherwise an offer ends the claim. */
  take: boolean;
  /** Another field, stored only if the value is. */
  beside?: [field: string, value: string];
  /** A fact which, if the digest has it, says that a value has already been published. */
  unless?: string;
  /** Charges on limits, which are reserved if the value is stored. If one does not fit, nothing is stored. */
  reservation?: { updates: string; checks: object[] };
}

export type OfferReply =
  | ['stored']
  | ['over']
  | ['second', value: string]
  | ['published', pointer: string]
  | ['excess', used: string, check: number];

const OFFER = claimScript<Offer, OfferReply>(
  'offer',
  `${LUA_PROGRESS}
local function lose(reply)
  if owner == mine then redis.call('HDEL', entry, 'owner') end
  return reply
end
if isOther or isClosed then return lose({ 'over' }) end
local first = redis.call('HGET', entry, args.field)
if first == args.value and args.take and owner == mine then return { 'stored' } end
if first then return lose({ 'second', first }) end
local pointer = args.unless and string.match(digest, ' ' .. args.unless .. '=([^ ]+)')
if pointer then return lose({ 'published', pointer }) end
if args.reservation then
  local number, used = excessOf(args.reservation.checks, readDigest)
  if number then return lose({ 'excess', used, number }) end
  mergeLines(withoutFalseMarks(args.reservation, readDigest))
end
redis.call('HSET', entry, args.field, args.value, unpack(args.beside or {}))
if args.fingerprint and not fingerprint then redis.call('HSET', entry, 'fp', args.fingerprint) end
expireAt(entry, now() + windowMs)
if not args.take then return lose({ 'stored' }) end
if owner ~= mine then redis.call('HSET', entry, 'owner', mine) end
return { 'stored' }`,
  { shared: LUA_DIGESTS },
);

/** It renews the worker's lease too, so the claim is sure to last for a whole lease from now. */
const CONFIRM = claimScript<{ field?: [name: string, value: string]; leaseMs: number }, 1 | null>(
  'confirmClaim',
  `if owner ~= mine then return false end
redis.call('ZADD', key('leases'), now() + args.leaseMs, string.match(args.token, '^%w+'))
if args.field then redis.call('HSET', entry, unpack(args.field)) end
expireAt(entry, now() + windowMs)
return 1`,
);

const RELEASE = claimScript('release', `if owner == mine then redis.call('HDEL', entry, 'owner') end`);

/** Lua that defines `closeEntry(entry, step)`, which drops the claim and the journal up to that step. */
export const LUA_CLOSE = `
local function closeEntry(entry, step)
  local spent, hasLater = { 'owner' }, false
  for _, field in ipairs(redis.call('HKEYS', entry)) do
    local of = tonumber(string.match(field, '^(%d+):'))
    if of and of > step then hasLater = true elseif of then spent[#spent + 1] = field end
  end
  if hasLater then redis.call('HDEL', entry, unpack(spent)) else redis.call('DEL', entry) end
end`;

let claims = 0;

/** The right to work on one entry. It lasts while its worker sends heartbeats, and ends with the epoch. */
export class Claim {
  readonly entry: string;
  readonly token: string;
  /** Whether this worker has the claim, as far as it knows. */
  isOwned = false;
  readonly #store: Store;
  readonly #subject: Subject;
  #epoch: string | undefined;

  constructor(store: Store, subject: Subject) {
    this.entry = subject.entry;
    this.token = `${store.worker}.${(claims++).toString(36)}`;
    this.#store = store;
    this.#subject = subject;
  }

  /** Whether Redis has been out of reach, wiped or replaced since the claim was taken, which may have ended it. */
  get isStale(): boolean {
    return this.#epoch === undefined || this.#epoch !== this.#store.epoch;
  }

  async tryTake(step = 0): Promise<ClaimReply> {
    const { entry, digest: name, fingerprint } = this.#subject;
    const args = { entry, digest: name, fingerprint, token: this.token, step };
    const [status, fields = [], digest = ''] = await this.#store.run(
      entry.startsWith('item:') ? TAKE_ITEM : TAKE_CALL,
      args,
    );
    this.isOwned = status === 'fresh';
    this.#epoch = this.#store.epoch;
    return { status, fields: toFields(fields), digest, facts: parseFacts(digest) };
  }

  /** Waits while a live worker has the claim, unless that worker has written the `wanted` field. */
  async take(step: number, signal: AbortSignal, wanted = ''): Promise<ClaimReply> {
    for (let tries = 0; ; tries++) {
      const reply = await this.tryTake(step);
      if (reply.status !== 'busy' || reply.fields.has(wanted)) return reply;
      await sleep(backoffMs(tries, 10, 500), signal);
    }
  }

  /** Stores a value in the journal, unless the step is over or another value came first. */
  async offer(offer: Offer): Promise<OfferReply> {
    const reply = await this.#store.run(OFFER, Object.assign({ token: this.token }, this.#subject, offer));
    this.isOwned = offer.take && reply[0] === 'stored';
    return reply;
  }

  /** Asks Redis whether this worker still has the claim. If so, the given field is written in the same step. */
  async confirm(field?: [name: string, value: string]): Promise<boolean> {
    const args = { entry: this.entry, token: this.token, field, leaseMs: this.#store.leaseMs };
    return (this.isOwned = Boolean(await this.#store.run(CONFIRM, args)));
  }

  async release(): Promise<void> {
    if (!this.isOwned) return;
    this.isOwned = false;
    await this.#store.run(RELEASE, { entry: this.entry, token: this.token });
  }
}
