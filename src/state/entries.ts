import { toFields } from '../adapters/redis/script.ts';
import { script, type ScriptRunner } from './scripts.ts';

// An entry is a Redis hash that expires a dedupe window after its last change, unless an open hold has pinned it.
// `fp` is the fingerprint of its content, `closed` is its last finished step, and `owner` is the claim on it.
// A field named `<step>:<name>` belongs to its journal, and is dropped when that step closes.

export const entryNames = {
  item: (itemRef: string) => `item:${itemRef}`,
  intent: (intentId: string, turnHash: string) => `intent:${intentId}.${turnHash}`,
  calls: (itemRef: string) => `calls:${itemRef}`,
  effect: (idempotencyKey: string) => `effect:${idempotencyKey}`,
  lane: (laneRef: string) => `lane:${laneRef}`,
};

/** The start of each script whose arguments name an `entry` and the `windowMs`. */
export const LUA_ENTRY = `
local entry = key(args.entry)
local function keep()
  if redis.call('HEXISTS', entry, 'pinned') == 1 then redis.call('PERSIST', entry) else redis.call('PEXPIRE', entry, args.windowMs) end
end
local function isClosed(step) return tonumber(redis.call('HGET', entry, 'closed') or -1) >= step end`;

type Fields = Record<string, string | undefined>;
const entryScript = <Args>(name: string, body: string) =>
  script<Args & { entry: string; windowMs: number }>(name, `${LUA_ENTRY}\n${body}\nkeep()`);

const FILL = entryScript<{ fields: Fields; step?: number }>(
  'fill',
  `if args.step and isClosed(args.step) then return end
for field, value in pairs(args.fields) do redis.call('HSETNX', entry, field, value) end`,
);

const SET = entryScript<{ fields: Fields }>(
  'set',
  `for field, value in pairs(args.fields) do redis.call('HSET', entry, field, value) end`,
);

const RAISE = entryScript<{ field: string; value: string }>(
  'raise',
  `if tonumber(args.value) > tonumber(redis.call('HGET', entry, args.field) or -1) then redis.call('HSET', entry, args.field, args.value) end`,
);

const CLOSE = entryScript<{ step: number; fingerprint?: string }>(
  'close',
  `if args.fingerprint then redis.call('HSETNX', entry, 'fp', args.fingerprint) end
if not isClosed(args.step) then
  local fields, kept = redis.call('HGETALL', entry), { 'closed', args.step }
  for i = 1, #fields, 2 do
    local name, step = fields[i], tonumber(string.match(fields[i], '^(%d+):') or args.step + 1)
    if name ~= 'closed' and name ~= 'owner' and step > args.step then kept[#kept + 1], kept[#kept + 2] = name, fields[i + 1] end
  end
  -- The hash is written anew, because Redis never shrinks one back to its compact form.
  redis.call('DEL', entry)
  redis.call('HSET', entry, unpack(kept))
end`,
);

/** A pin that has been removed stays removed, so that a hold and its verdict can be projected in either order. */
const PIN = entryScript<{ holdId: string; pinned: boolean }>(
  'pin',
  `redis.call(args.pinned and 'HSETNX' or 'HSET', entry, 'pin:' .. args.holdId, args.pinned and 1 or 0)
redis.call('HDEL', entry, 'pinned')
for _, field in ipairs(redis.call('HKEYS', entry)) do
  if string.sub(field, 1, 4) == 'pin:' and redis.call('HGET', entry, field) == '1' then redis.call('HSET', entry, 'pinned', 1) end
end`,
);

const READ = script<{ entry: string }, string[]>('read', `return redis.call('HGETALL', key(args.entry))`);

/** Changes to entries. Each may be made twice and in any order, which is what lets Redis be rebuilt from the topics. */
export class Entries {
  readonly runner: ScriptRunner;
  readonly windowMs: number;

  constructor(runner: ScriptRunner, windowMs: number) {
    this.runner = runner;
    this.windowMs = windowMs;
  }

  async read(entry: string): Promise<Map<string, string>> {
    return toFields(await this.runner.run(READ, { entry }));
  }

  /** Sets the fields that are not yet there. With `step`, it does so only while that step is open. */
  fill(entry: string, fields: Fields, step?: number) {
    return this.runner.run(FILL, { entry, windowMs: this.windowMs, fields, step });
  }

  set(entry: string, fields: Fields) {
    return this.runner.run(SET, { entry, windowMs: this.windowMs, fields });
  }

  /** Sets a number, unless the field has a greater one. */
  raise(entry: string, field: string, value: string) {
    return this.runner.run(RAISE, { entry, windowMs: this.windowMs, field, value });
  }

  /** Marks this step and those before it as finished, drops their journal, and ends the claim. */
  close(entry: string, step: number, fingerprint?: string) {
    return this.runner.run(CLOSE, { entry, windowMs: this.windowMs, step, fingerprint });
  }

  pin(entry: string, holdId: string, pinned: boolean) {
    return this.runner.run(PIN, { entry, windowMs: this.windowMs, holdId, pinned });
  }
}
