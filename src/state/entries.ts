import { guardedScript, toFields, type ScriptRunner } from '../adapters/redis/script.ts';

// An entry is a hash. `fp` ties it to its content, `closed` is its last finished step, `owner` is a claim, and a field
// named `<step>:<name>` is journal, dropped when that step closes. It expires after the dedupe window unless pinned.

const LUA_ENTRY = `
local function keep(key, window)
  if redis.call('HEXISTS', key, 'pinned') == 1 then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, window) end
end
local function owns(key, token) return redis.call('HGET', key, 'owner') == epoch .. '|' .. token end
local function release(key, token) if owns(key, token) then redis.call('HDEL', key, 'owner') end end
local function isClosed(key, step) return tonumber(redis.call('HGET', key, 'closed') or -1) >= tonumber(step) end`;

/** K: entry. A: window, step, fingerprint, token. A claim lasts while its worker has a lease, within one epoch. */
const CLAIM = guardedScript(
  'claim',
  `${LUA_ENTRY}
local fields, entry = redis.call('HGETALL', K[1]), {}
for i = 1, #fields, 2 do entry[fields[i]] = fields[i + 1] end
if A[3] ~= '' and entry.fp and entry.fp ~= A[3] then return { 'conflict', {} } end
if tonumber(entry.closed or -1) >= tonumber(A[2]) then return { 'done', {} } end
local mine = epoch .. '|' .. A[4]
if entry.owner and entry.owner ~= mine then
  local since, worker = string.match(entry.owner, '^(.*)|(%w+)%.')
  -- The worker that is asking is alive, however late its heartbeat.
  local alive = worker == string.match(A[4], '^%w+') or tonumber(redis.call('ZSCORE', workers, worker) or 0) > now()
  if since == epoch and alive then return { 'busy', fields } end
end
if A[3] == '' then redis.call('HSET', K[1], 'owner', mine) else redis.call('HSET', K[1], 'owner', mine, 'fp', A[3]) end
if not entry.pinned then redis.call('PEXPIRE', K[1], A[1]) end
return { 'fresh', fields }`,
);

/** K: entry. A: window, step, fingerprint, token, field, value, take. The first value wins, and may take the claim. */
const OFFER = guardedScript(
  'offer',
  `${LUA_ENTRY}
release(K[1], A[4])
if isClosed(K[1], A[2]) or (A[3] ~= '' and (redis.call('HGET', K[1], 'fp') or A[3]) ~= A[3]) then return 0 end
if redis.call('HSETNX', K[1], A[5], A[6]) == 0 then return redis.call('HGET', K[1], A[5]) end
if A[3] ~= '' then redis.call('HSETNX', K[1], 'fp', A[3]) end
if A[7] == '1' then redis.call('HSET', K[1], 'owner', epoch .. '|' .. A[4]) end
keep(K[1], A[1])
return 1`,
);

/** K: one entry an update. A: window, updates as JSON, lease. */
const APPLY = guardedScript(
  'apply',
  `${LUA_ENTRY}
local updates = cjson.decode(A[2])
for i, update in ipairs(updates) do
  if update.owner then
    if not owns(K[i], update.owner) then return false end
    redis.call('ZADD', workers, now() + A[3], string.match(update.owner, '^%w+'))
  end
end
local function close(key, step)
  local fields, kept = redis.call('HGETALL', key), { 'closed', step }
  for i = 1, #fields, 2 do
    local name = fields[i]
    if name ~= 'closed' and name ~= 'owner' and tonumber(string.match(name, '^(%d+):') or step + 1) > step then
      kept[#kept + 1], kept[#kept + 2] = name, fields[i + 1]
    end
  end
  -- Written anew, because Redis never shrinks a hash back to its compact form.
  redis.call('DEL', key)
  redis.call('HSET', key, unpack(kept))
end
local function pin(key, name, pinned)
  redis.call(pinned and 'HSETNX' or 'HSET', key, 'pin:' .. name, pinned and 1 or 0)
  redis.call('HDEL', key, 'pinned')
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.sub(field, 1, 4) == 'pin:' and redis.call('HGET', key, field) == '1' then redis.call('HSET', key, 'pinned', 1) end
  end
end
local read = {}
for i, update in ipairs(updates) do
  local key = K[i]
  if update.close and not isClosed(key, update.close) then close(key, update.close) end
  if update.fill and not (update.step and isClosed(key, update.step)) then
    for field, value in pairs(update.fill) do redis.call('HSETNX', key, field, value) end
  end
  for field, value in pairs(update.set or {}) do redis.call('HSET', key, field, value) end
  for field, value in pairs(update.raise or {}) do
    if tonumber(value) > tonumber(redis.call('HGET', key, field) or -1) then redis.call('HSET', key, field, value) end
  end
  if update.pin then pin(key, update.pin, true) end
  if update.unpin then pin(key, update.unpin, false) end
  if update.release then release(key, update.release) end
  if update.announce then redis.call('PUBLISH', KEYS[1], update.announce) end
  if update.read then read = redis.call('HGETALL', key) end
  keep(key, A[1])
end
return read`,
);

const READ = guardedScript('read', `return redis.call('HGETALL', K[1])`);

/** Updates may be applied twice and in any order, which is what lets Redis be rebuilt from several topics. */
export interface Update {
  entry: string;
  /** Set unless already there. With `step`, only while that step is open. */
  fill?: Record<string, string | undefined>;
  step?: number;
  set?: Record<string, string>;
  /** Set if greater. */
  raise?: Record<string, string>;
  /** Finishes this step and those before it. */
  close?: number;
  /** The entry does not expire until the same name is unpinned. */
  pin?: string;
  unpin?: string;
  /** No update of the list is applied unless this token holds the entry's claim. */
  owner?: string;
  release?: string;
  /** Wakes whoever waits for this name. */
  announce?: string;
  read?: boolean;
}

export interface Place {
  entry: string;
  step: number;
  fingerprint?: string;
  /** `<worker>.<anything>` */
  token: string;
}

export type Claim = { status: 'fresh' | 'busy' | 'done' | 'conflict'; fields: Map<string, string> };

/** Who is working on what, what has been journaled, and what is finished. */
export class Ledger {
  readonly #runner: ScriptRunner;
  readonly #windowMs: number;
  readonly #leaseMs: number;

  constructor(runner: ScriptRunner, windowMs: number, leaseMs: number) {
    this.#runner = runner;
    this.#windowMs = windowMs;
    this.#leaseMs = leaseMs;
  }

  async claim({ entry, step, fingerprint = '', token }: Place): Promise<Claim> {
    const reply = await this.#runner.run(CLAIM, [entry], [this.#windowMs, step, fingerprint, token]);
    const [status, fields] = reply as [Claim['status'], string[]];
    return { status, fields: toFields(fields) };
  }

  /** The value that stands, or `undefined` if the step is closed or the entry is for other content. */
  async offer({ entry, step, fingerprint = '', token }: Place, field: string, value: string, take: boolean) {
    const args = [this.#windowMs, step, fingerprint, token, field, value, Number(take)];
    const reply = await this.#runner.run(OFFER, [entry], args);
    return reply === 0 ? undefined : reply === 1 ? value : (reply as string);
  }

  /** Atomic. Gives the fields of the update marked `read`, or `undefined` if an `owner` has lost its claim. */
  async apply(updates: readonly Update[]): Promise<Map<string, string> | undefined> {
    const entries = updates.map(({ entry }) => entry);
    const reply = await this.#runner.run(APPLY, entries, [this.#windowMs, JSON.stringify(updates), this.#leaseMs]);
    return reply ? toFields(reply) : undefined;
  }

  async read(entry: string): Promise<Map<string, string>> {
    return toFields(await this.#runner.run(READ, [entry], []));
  }
}

/** The names of the entries. Every part of a name is a keyed hash. */
export const entries = {
  /** An item's journal, or that of a record that never became an item. */
  item: (itemRef: string) => `item:${itemRef}`,
  intent: (intentId: string, turnHash: string) => `intent:${intentId}.${turnHash}`,
  /** An item's turns, and how each of its calls ended. */
  calls: (itemRef: string) => `calls:${itemRef}`,
  /** The starts and the end of the write behind an idempotency key. */
  effect: (idempotencyKey: string) => `effect:${idempotencyKey}`,
  /** The offsets of a key's last items whose write was asked for (`write`), ended `ok`, or is `unknown`. */
  lane: (laneRef: string) => `lane:${laneRef}`,
  /** The tools that some executor has served. */
  served: 'served',
  pauses: 'pauses',
  /** Which set of keys the pipeline runs with. */
  keySet: 'key-set',
  /** For each partition, the offset below which every verdict has been projected. */
  verdictsRead: 'verdicts-read',
};
