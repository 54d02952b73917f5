import { LUA_COUNTERS } from './counters.ts';
import { parseFacts, toBase36, type Facts } from './facts.ts';
import { script, type ScriptRunner } from './scripts.ts';

// A Redis key costs about 100 bytes, and a field of a small hash about 4. So digests are fields of many small hashes,
// called buckets. The table grows by linear hashing: whenever it gets too full, the next bucket is split in two.

/** Redis keeps a hash compact while no value is longer than this. A longer digest goes on in `<name>.1` and so on. */
const CHUNK_BYTES = 64;
/** The fullest buckets have twice the average, which must stay below the 128 fields of a compact hash. */
const AVERAGE_FIELDS = 36;
/** If nobody publishes the list of changed digests, it is dropped at this size. See digest-log.ts. */
const MOST_CHANGED_BYTES = 16 * 1024 * 1024;

/** Lua that defines `readDigest(name)`, `mergeDigest(name, update)` and `closedStep(digest)`. */
export const LUA_DIGESTS = `${LUA_COUNTERS}
local buckets, fields = unpack(redis.call('HMGET', key('digests'), 'buckets', 'fields'))
buckets, fields = tonumber(buckets) or 1, tonumber(fields) or 0
local fieldsBefore, changed, oldest = fields, {}, (now() - windowMs) / 1000
local unsplit = 2 ^ (select(2, math.frexp(buckets)) - 1)

local function indexOf(name)
  local a, b, c, d, e = string.byte(name, 2, 6)
  local index = ((((a * 131 + b) * 131 + c) * 131 + d) * 131 + e) % 1000000007 % (2 * unsplit)
  return index < buckets and index or index - unsplit
end
local function bucketAt(index) return string.format('%sd:%d', prefix, index) end
local function rank(value) return tonumber(string.match(value, '^%w+'), 36) end
local function isPinned(digest) return string.find(digest, ' P[^ ]+=1') ~= nil end
local function isLive(digest) return rank(digest) >= oldest or isPinned(digest) end
local function closedStep(digest) return digest and tonumber(string.match(digest, ' S=(%w+)') or '', 36) or -1 end

local function chunkOf(digest, n) return string.sub(digest, n * ${CHUNK_BYTES} + 1, (n + 1) * ${CHUNK_BYTES}) end
local function countChunks(digest) return math.ceil(#digest / ${CHUNK_BYTES}) end
-- What this script has read or written, by name. A digest that does not exist is ''.
local loaded = {}
local function load(name, bucket)
  if loaded[name] then return loaded[name] end
  bucket = bucket or bucketAt(indexOf(name))
  local digest, chunks = redis.call('HGET', bucket, name) or '', 1
  while #digest == chunks * ${CHUNK_BYTES} do
    digest, chunks = digest .. (redis.call('HGET', bucket, name .. '.' .. chunks) or ''), chunks + 1
  end
  loaded[name] = digest
  return digest
end
local function save(name, bucket, digest)
  local before = loaded[name]
  local chunks, chunksBefore = countChunks(digest), countChunks(before)
  for n = 0, math.max(chunks, chunksBefore) - 1 do
    local field, chunk = n == 0 and name or name .. '.' .. n, chunkOf(digest, n)
    if chunk == '' then redis.call('HDEL', bucket, field)
    elseif chunk ~= chunkOf(before, n) then redis.call('HSET', bucket, field, chunk) end
  end
  loaded[name], fields = digest, fields + chunks - chunksBefore
end
local function readDigest(name, bucket)
  local digest = load(name, bucket)
  return digest ~= '' and isLive(digest) and digest
end

local function fraction(value) return tonumber(string.match(value, '^%w+(%.%d+)') or 0) end
local function outranks(label, value, before)
  local lead = rank(value) - rank(before)
  if lead ~= 0 or string.sub(label, 2, 2) ~= 'L' then return lead > 0 end
  -- Of two charges at one stage, the greater fraction stands, then a checked one, and then the one that counts for longer.
  lead = fraction(value) - fraction(before)
  if lead ~= 0 then return lead > 0 end
  local wasUnchecked = string.sub(before, -2) == ':0'
  if wasUnchecked ~= (string.sub(value, -2) == ':0') then return wasUnchecked end
  return tonumber(string.match(value, ':(%d+):%w+$')) > tonumber(string.match(before, ':(%d+):%w+$'))
end
-- A closed step needs no pointer to its outcome, and a call that has made its write needs no starts.
-- A decision lists its intents, so it takes the place of the pointers to them.
local function withoutSpent(facts)
  if not string.find(facts, ' [jqB]') then return facts end
  return (string.gsub(facts, ' ([jqB])([^ =]*)=[^ ]*', function(kind, rest)
    local isSpent = (kind == 'j' and closedStep(facts) >= tonumber(rest))
      or (kind == 'q' and string.find(facts, ' d=', 1, true))
      or (kind == 'B' and string.find(facts, ' m=' .. string.sub(rest, 1, 8), 1, true))
    return isSpent and ''
  end))
end
local function combine(old, update)
  local oldTime, known = string.match(old, '^(%w+)(.*)')
  local time, facts = string.match(update, '^%w+'), known
  if time ~= oldTime and tonumber(time, 36) < tonumber(oldTime, 36) then time = oldTime end
  for label, value in string.gmatch(update, '( [^ =]+=)([^ ]*)') do
    local _, last = string.find(facts, label, 1, true)
    local before = last and string.byte(label, 2) <= 90 and string.match(facts, '^[^ ]*', last + 1)
    if not last then facts = facts .. label .. value
    elseif before and before ~= value and outranks(label, value, before) then
      facts = string.sub(facts, 1, last) .. value .. string.sub(facts, last + #before + 1)
    end
  end
  return time .. (facts == known and known or withoutSpent(facts))
end
-- Gives the digest as it was before, and as it is now.
local function mergeDigest(name, update)
  local bucket = bucketAt(indexOf(name))
  local old = readDigest(name, bucket)
  local new = old and combine(old, update) or update
  if new ~= old and (old or isLive(new)) then
    save(name, bucket, new)
    changed[#changed + 1] = name
    recount(old, new)
  end
  return old, new
end
local function mergeLines(lines)
  for name, update in string.gmatch(lines, '([^ ]+) ([^\\n]+)\\n') do mergeDigest(name, update) end
end

-- Like mergeDigest, with one command in place of two if the digest is new, as most are after a wipe.
local function restoreDigest(name, digest)
  local isNew = #digest < ${CHUNK_BYTES} and redis.call('HSETNX', bucketAt(indexOf(name)), name, digest) == 1
  if not isNew then return mergeDigest(name, digest) end
  fields = fields + 1
  recount(false, digest)
end

local function splitBucket()
  local from, to = bucketAt(buckets - unsplit), buckets
  buckets = buckets + 1
  local all = redis.call('HGETALL', from)
  local moving, names = {}, {}
  for i = 1, #all, 2 do
    if indexOf(all[i]) == to then
      names[#names + 1], moving[#moving + 1], moving[#moving + 2] = all[i], all[i], all[i + 1]
    end
    -- Lua can pass only so many arguments at once.
    if #names > 0 and (#names == 1000 or i == #all - 1) then
      redis.call('HSET', bucketAt(to), unpack(moving))
      redis.call('HDEL', from, unpack(names))
      moving, names = {}, {}
    end
  end
  if buckets == 2 * unsplit then unsplit = buckets end
end
atEnd[#atEnd + 1] = function()
  if fields ~= fieldsBefore then
    while fields > buckets * ${AVERAGE_FIELDS} do splitBucket() end
    redis.call('HSET', key('digests'), 'buckets', buckets, 'fields', fields)
  end
  if #changed > 0 and redis.call('APPEND', key('changed'), table.concat(changed, ' ') .. ' ') > ${MOST_CHANGED_BYTES} then
    redis.call('DEL', key('changed'), key('publishing'))
    redis.call('HSET', key('digests'), 'published', 'lost')
  end
end`;

const shared = LUA_DIGESTS;

const READ = script<{ name: string }, string | null>('readDigest', `return readDigest(args.name)`, { shared });

const MERGE = script<{ updates: string }>('mergeDigests', `mergeLines(args.updates)`, { shared });

const RESERVE = script<{ buckets: number }>(
  'reserveDigests',
  `if fields == 0 and args.buckets > buckets then redis.call('HSET', key('digests'), 'buckets', args.buckets) end`,
  { shared },
);

/** Expired digests are never read, so sweeping only frees memory. Each is gone within this share of a window. */
const SWEEPS_A_WINDOW = 32;
const MOST_BUCKETS_A_CALL = 100;

/**
 * Sweeps the buckets that are due by now, whoever swept last. Gives 1 if more are due. It gives pinned digests a new
 * `time`, so that they are published again before Kafka deletes the only copy that would outlast a wipe.
 */
const SWEEP = script<{ time: string }, 1 | null>(
  'sweepDigests',
  `local sweptAt, index = unpack(redis.call('HMGET', key('digests'), 'sweptAt', 'sweepNext'))
local roundMs = windowMs / ${SWEEPS_A_WINDOW}
sweptAt, index = math.max(tonumber(sweptAt) or 0, now() - roundMs), tonumber(index) or 0
local due = math.floor((now() - sweptAt) / roundMs * buckets + 0.001)
for _ = 1, math.min(due, ${MOST_BUCKETS_A_CALL}) do
  local bucket = bucketAt(index % buckets)
  local all = redis.call('HGETALL', bucket)
  for i = 1, #all, 2 do
    if not string.find(all[i], '.', 1, true) and rank(all[i + 1]) < oldest + windowMs / 2000 then
      local digest = load(all[i], bucket)
      if isPinned(digest) then mergeDigest(all[i], args.time)
      elseif not isLive(digest) then save(all[i], bucket, '') end
    end
  end
  index, sweptAt = (index + 1) % buckets, sweptAt + roundMs / buckets
end
redis.call('HSET', key('digests'), 'sweptAt', sweptAt, 'sweepNext', index)
return due > ${MOST_BUCKETS_A_CALL}`,
  { shared },
);

/** The table of digests. facts.ts says what is in them. */
export class Digests {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  /** Gives `undefined` if there is no such digest, or it has expired. */
  async read(name: string): Promise<Facts | undefined> {
    const digest = await this.#runner.run(READ, { name });
    return digest ? parseFacts(digest) : undefined;
  }

  /** Applies lines made by `update`. They outlast a wipe once housekeeping has published them, within seconds. */
  async merge(updates: string): Promise<void> {
    await this.#runner.run(MERGE, { updates });
  }

  /** Sizes an empty table for about this many digests, since growing it step by step would move each of them. */
  async reserve(count: number): Promise<void> {
    await this.#runner.run(RESERVE, { buckets: Math.floor(count / AVERAGE_FIELDS) });
  }

  async sweep(): Promise<void> {
    while (await this.#runner.run(SWEEP, { time: toBase36(Math.ceil(Date.now() / 1000)) }));
  }
}
