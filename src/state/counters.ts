import { ROUNDING } from '../core/gate/limits.ts';

// A charge on a limit is a fact of its call's digest: `L<counter>=<stage>:<amount>:<until>:<cleared>`. So it is counted
// once however often it is projected, and it comes back with the digests after a wipe. Each counter has a hash,
// `limit:<counter>`, which adds up those facts by the time until which they count. It follows every change of a digest.
//
// A counter has a second sum, in the fields that begin with `r`: the writes that were found to fit, or have started,
// without a person's leave to pass the limit. Their `cleared` is not 0. An executor checks that sum, because Redis may
// have lost a reservation whose intent was on its way. It need not if `cleared` names the present epoch.

/** Lua that defines `recount(old, new)` for two values of a digest, `excessOf` and `withoutFalseClearing`. */
export const LUA_COUNTERS = `
local counters = {}
local function parseCharge(value)
  local amount, untilMs, running = string.match(value or '', '^[%w.]+:([^:]+):(%d+):(%w)')
  if not amount or tonumber(untilMs) <= now() then return 0 end
  return tonumber(amount), untilMs, running ~= '0'
end
-- A counter is read once in a script, changed in memory, and saved at the end.
local function counterOf(name)
  if counters[name] then return counters[name] end
  local counter = { all = 0, running = 0, last = 0, largest = 0, values = {}, changed = {} }
  local fields = redis.call('HGETALL', key('limit:' .. name))
  for i = 1, #fields, 2 do
    local field, value = fields[i], tonumber(fields[i + 1])
    local part = string.byte(field) == ${'r'.charCodeAt(0)} and 'running' or 'all'
    local untilMs = tonumber(part == 'all' and field or string.sub(field, 2))
    if untilMs <= now() then counter.changed[field] = true
    else counter.values[field], counter[part], counter.last = value, counter[part] + value, math.max(counter.last, untilMs) end
  end
  counters[name] = counter
  return counter
end
local function add(counter, part, field, amount)
  counter[part], counter.values[field] = counter[part] + amount, (counter.values[field] or 0) + amount
  counter.changed[field] = true
end
local function count(name, value, sign)
  local amount, untilMs, running = parseCharge(value)
  if amount == 0 then return end
  local counter = counterOf(name)
  counter.largest = math.max(counter.largest, amount)
  add(counter, 'all', untilMs, sign * amount)
  if running then add(counter, 'running', 'r' .. untilMs, sign * amount) end
end
local function saveCounter(hash, counter)
  local kept, emptied, last = {}, {}, 0
  for field in pairs(counter.changed) do
    local value = counter.values[field] or 0
    if value > counter.largest * ${ROUNDING} then kept[#kept + 1], kept[#kept + 2] = field, string.format('%.17g', value)
    else emptied[#emptied + 1], counter.values[field] = field, nil end
  end
  if #kept > 0 then redis.call('HSET', hash, unpack(kept)) end
  if #emptied > 0 then redis.call('HDEL', hash, unpack(emptied)) end
  for field in pairs(counter.values) do last = math.max(last, tonumber(field) or 0) end
  if last ~= counter.last then redis.call('PEXPIREAT', hash, string.format('%d', last)) end
end
atEnd[#atEnd + 1] = function()
  for name, counter in pairs(counters) do
    if next(counter.changed) then saveCounter(key('limit:' .. name), counter) end
  end
end
local function chargeIn(digest, counter)
  local _, last = string.find(digest or '', ' L' .. counter .. '=', 1, true)
  return last and string.match(digest, '^[^ ]*', last + 1)
end
local function recount(old, new)
  if not string.find(new, ' L', 1, true) then return end
  for counter, value in string.gmatch(new, ' L([^=]+)=([^ ]+)') do
    local before = chargeIn(old, counter)
    if value ~= before then
      count(counter, before, -1)
      count(counter, value, 1)
    end
  end
end
-- Gives the number of the first charge that does not fit, and how much of its limit is in use.
local function excessOf(charges, readDigest, isExecutor)
  local added = {}
  for number, charge in ipairs(charges) do
    local reserved, _, running = parseCharge(chargeIn(readDigest(charge.call), charge.counter))
    if charge.amount > 0 and (reserved == 0 or isExecutor) then
      -- A charge that is running already is checked too, since a rebuild counts it without asking whether it fits.
      local others = counterOf(charge.counter)[reserved == 0 and 'all' or 'running'] - (running and reserved or 0)
      local used = others + (added[charge.counter] or 0)
      if used + charge.amount > charge.max * (1 + ${ROUNDING}) then return number, tostring(used) end
      added[charge.counter] = (added[charge.counter] or 0) + charge.amount
    end
  end
end
-- A charge that is reserved already has not been checked again, so a second reservation must not clear it.
local function withoutFalseClearing(reservation, readDigest)
  for _, charge in ipairs(reservation.checks) do
    if chargeIn(readDigest(charge.call), charge.counter) then return (string.gsub(reservation.updates, ':%w+([ \\n])', ':0%1')) end
  end
  return reservation.updates
end`;
