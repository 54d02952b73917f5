import { ROUNDING } from '../core/gate/limits.ts';

// A charge on a limit is a fact of its call's digest: `L<counter>=<stage>:<amount>:<until>:<running>`. So it is counted
// once however often it is projected, and it comes back with the digests after a wipe. Each counter has a hash,
// `limit:<counter>`, which adds up those facts by the time until which they count. It follows every change of a digest.
//
// A counter has a second sum, in the fields that begin with `r`: the writes that have started without a person's leave
// to pass the limit. An executor checks that one, because Redis may have lost a reservation whose intent was on its way.

/** Lua that defines `recount(old, new)` for two values of a digest, and `excessOf(charges, readDigest, isExecutor)`. */
export const LUA_COUNTERS = `
local sums, unsaved = {}, {}
local function parseCharge(value)
  local amount, untilMs, running = string.match(value or '', '^%w+:([^:]+):(%d+):(%d)')
  if not amount or tonumber(untilMs) <= now() then return 0 end
  return tonumber(amount), untilMs, running == '1'
end
-- Changes are added up and saved at the end of the script, because many of them cancel out or go to one field.
local function count(counter, value, sign)
  local amount, untilMs, running = parseCharge(value)
  if amount == 0 then return end
  local changes = unsaved[counter] or { fields = {}, largest = 0 }
  unsaved[counter], changes.largest = changes, math.max(changes.largest, amount)
  changes.fields[untilMs] = (changes.fields[untilMs] or 0) + sign * amount
  if running then changes.fields['r' .. untilMs] = (changes.fields['r' .. untilMs] or 0) + sign * amount end
  local sum = sums[counter]
  if sum then sum.all, sum.running = sum.all + sign * amount, sum.running + (running and sign * amount or 0) end
end
local function saveCounter(counter)
  local hash, changes, last, emptied = key('limit:' .. counter), unsaved[counter], 0, false
  unsaved[counter] = nil
  local nothing = changes.largest * ${ROUNDING}
  for field, change in pairs(changes.fields) do
    if math.abs(change) > nothing then
      if tonumber(redis.call('HINCRBYFLOAT', hash, field, change)) > nothing then last = math.max(last, tonumber(field) or 0)
      else emptied = redis.call('HDEL', hash, field) == 1 end
    end
  end
  -- A queued write gives its counter a long life. Once it has ended, the counter need only outlast its latest field.
  if emptied then
    for _, field in ipairs(redis.call('HKEYS', hash)) do last = math.max(last, tonumber(field) or 0) end
  end
  if emptied or (last > 0 and redis.call('PTTL', hash) < last - now()) then
    redis.call('PEXPIREAT', hash, string.format('%d', last))
  end
end
atEnd[#atEnd + 1] = function()
  for counter in pairs(unsaved) do saveCounter(counter) end
end
local function chargeIn(digest, counter)
  local _, last = string.find(digest or '', ' L' .. counter .. '=', 1, true)
  return last and string.match(digest, '^[^ ]*', last + 1)
end
local function recount(old, new)
  for counter, value in string.gmatch(new, ' L([^=]+)=([^ ]+)') do
    local before = chargeIn(old, counter)
    if value ~= before then
      count(counter, before, -1)
      count(counter, value, 1)
    end
  end
end
local function sumOf(counter)
  if sums[counter] then return sums[counter] end
  if unsaved[counter] then saveCounter(counter) end
  local hash, sum, time = key('limit:' .. counter), { all = 0, running = 0 }, now()
  local fields = redis.call('HGETALL', hash)
  for i = 1, #fields, 2 do
    local mark, untilMs = string.match(fields[i], '(r?)(%d+)')
    local part = mark == 'r' and 'running' or 'all'
    if tonumber(untilMs) > time then sum[part] = sum[part] + fields[i + 1]
    else redis.call('HDEL', hash, fields[i]) end
  end
  sums[counter] = sum
  return sum
end
-- Gives the number of the first charge that does not fit, and how much of its limit is in use.
local function excessOf(charges, readDigest, isExecutor)
  local added = {}
  for number, charge in ipairs(charges) do
    local reserved, _, running = parseCharge(chargeIn(readDigest(charge.call), charge.counter))
    if charge.amount > 0 and (reserved == 0 or isExecutor) then
      -- A charge that is running already is checked too, since a rebuild counts it without asking whether it fits.
      local others = sumOf(charge.counter)[reserved == 0 and 'all' or 'running'] - (running and reserved or 0)
      local used = others + (added[charge.counter] or 0)
      if used + charge.amount > charge.max * (1 + ${ROUNDING}) then return number, tostring(used) end
      added[charge.counter] = (added[charge.counter] or 0) + charge.amount
    end
  end
end`;
