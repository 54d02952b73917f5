import { toFields } from '../adapters/redis/script.ts';
import { backoffMs, sleep } from '../core/waiting.ts';
import { LUA_ENTRY } from './entries.ts';
import { script } from './scripts.ts';
import type { Store } from './store.ts';

/** `fresh`: now ours. `busy`: a live worker has it. `done`: the step is finished. `conflict`: the content differs. */
export type ClaimStatus = 'fresh' | 'busy' | 'done' | 'conflict';
export type ClaimReply = { status: ClaimStatus; fields: Map<string, string> };

interface Who {
  entry: string;
  windowMs: number;
  fingerprint: string | undefined;
  /** `<worker>.<number>` */
  token: string;
}

const claimScript = <Args, Reply>(name: string, body: string) =>
  script<Who & Args, Reply>(
    name,
    `${LUA_ENTRY}
local mine, owner, fingerprint = epoch .. '|' .. args.token, unpack(redis.call('HMGET', entry, 'owner', 'fp'))
local isOther = args.fingerprint and fingerprint and fingerprint ~= args.fingerprint
${body}`,
  );

const TAKE = claimScript<{ step: number }, [ClaimStatus, string[]]>(
  'takeClaim',
  `if isOther then return { 'conflict', {} } end
if isClosed(args.step) then return { 'done', {} } end
local fields = redis.call('HGETALL', entry)
if owner and owner ~= mine then
  local since, worker = string.match(owner, '^(.*)|(%w+)%.')
  -- The worker that is asking is alive, however late its heartbeat is.
  local alive = worker == string.match(args.token, '^%w+') or tonumber(redis.call('ZSCORE', key('workers'), worker) or 0) > now()
  if since == epoch and alive then return { 'busy', fields } end
end
redis.call('HSET', entry, 'owner', mine)
if args.fingerprint then redis.call('HSET', entry, 'fp', args.fingerprint) end
keep()
return { 'fresh', fields }`,
);

/** Gives 1 if the value was stored, 0 if the step is over, or else the value that was there first. */
const OFFER = claimScript<{ step: number; field: string; value: string; take: boolean }, 0 | 1 | string>(
  'offer',
  `if owner == mine then redis.call('HDEL', entry, 'owner') end
if isOther or isClosed(args.step) then return 0 end
if redis.call('HSETNX', entry, args.field, args.value) == 0 then return redis.call('HGET', entry, args.field) end
if args.fingerprint then redis.call('HSET', entry, 'fp', args.fingerprint) end
if args.take then redis.call('HSET', entry, 'owner', mine) end
keep()
return 1`,
);

/** It renews the worker's lease too, so the claim is sure to last for a whole lease from now. */
const WRITE_AS_OWNER = claimScript<{ fields: Record<string, string>; leaseMs: number }, 1 | null>(
  'writeAsOwner',
  `if owner ~= mine then return false end
redis.call('ZADD', key('workers'), now() + args.leaseMs, string.match(args.token, '^%w+'))
for field, value in pairs(args.fields) do redis.call('HSET', entry, field, value) end
keep()
return 1`,
);

const RELEASE = claimScript('release', `if owner == mine then redis.call('HDEL', entry, 'owner') end`);

let claims = 0;

/** The right to work on one entry. It lasts while its worker sends heartbeats, and ends with the epoch. */
export class Claim {
  readonly entry: string;
  readonly token: string;
  /** Whether this worker has the claim, as far as it knows. */
  isOwned = false;
  readonly #store: Store;
  readonly #who: Who;
  #epoch: string | undefined;

  constructor(store: Store, windowMs: number, entry: string, fingerprint?: string) {
    this.entry = entry;
    this.token = `${store.worker}.${(claims++).toString(36)}`;
    this.#store = store;
    this.#who = { entry, windowMs, fingerprint, token: this.token };
  }

  /** Whether Redis has been out of reach, wiped or replaced since the claim was taken, which may have ended it. */
  get isStale(): boolean {
    return this.#epoch === undefined || this.#epoch !== this.#store.epoch;
  }

  async tryTake(step = 0): Promise<ClaimReply> {
    const [status, fields] = await this.#store.run(TAKE, { ...this.#who, step });
    this.isOwned = status === 'fresh';
    this.#epoch = this.#store.epoch;
    return { status, fields: toFields(fields) };
  }

  /** Waits while a live worker has the claim, unless that worker has written the `wanted` field. */
  async take(step: number, signal: AbortSignal, wanted = ''): Promise<ClaimReply> {
    for (let tries = 0; ; tries++) {
      const reply = await this.tryTake(step);
      if (reply.status !== 'busy' || reply.fields.has(wanted)) return reply;
      await sleep(backoffMs(tries, 10, 500), signal);
    }
  }

  /**
   * Stores a value unless the field has one, and gives the one that stands, or `undefined` if the step is over.
   * It ends the claim. With `take`, the worker whose value stands gets the claim instead.
   */
  async offer(step: number, field: string, value: string, take: boolean): Promise<string | undefined> {
    const reply = await this.#store.run(OFFER, { ...this.#who, step, field, value, take });
    const standing = reply === 0 ? undefined : reply === 1 ? value : reply;
    this.isOwned = take && standing === value;
    return standing;
  }

  /** Writes the fields only if Redis agrees that this worker has the claim, and says whether it did. */
  async writeAsOwner(fields: Record<string, string> = {}): Promise<boolean> {
    return Boolean(await this.#store.run(WRITE_AS_OWNER, { ...this.#who, fields, leaseMs: this.#store.leaseMs }));
  }

  async release(): Promise<void> {
    if (!this.isOwned) return;
    this.isOwned = false;
    await this.#store.run(RELEASE, this.#who);
  }
}
