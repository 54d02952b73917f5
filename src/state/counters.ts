import { ROUNDING } from '../core/gate/limits.ts';

// A charge on a limit is a fact of its call's digest: `L<counter>=<stage>:<amount>:<until>:<checked>`. So it is counted
// once however often it is projected, and it comes back with the digests after a wipe. Each counter has a key,
// `limit:<counter>`, which adds up those facts by the time until which they count. It follows every change of a digest.
//
// The key holds two sums, in MessagePack. The second is of the checked charges: those that were found to fit, or whose
// writes have started, without a person's leave to pass the limit. An executor checks that sum, because Redis may have
// lost a reservation whose intent was on its way. `<checked>` is 0 for no, 1 for yes, or a mark of the epoch in which
// the decider found the charge to fit. While that epoch lasts, Redis has lost nothing, and the executor need not check.

/** Lua that defines `recount(old, new)` for two values of a digest, `excessOf` and `withoutFalseMarks`. */
export const LUA_COUNTERS = `
local counters = {}
local function parseCharge(value)
  if not value then return 0 end
  local amount, untilMs, checked = string.match(value, ':([^:]+):(%d+):(%w)')
  untilMs = tonumber(untilMs)
  if not untilMs or untilMs <= now() then return 0 end
  return tonumber(amount), untilMs, checked ~= '0'
end
local function sumOf(parts)
  local sum = { total = 0, parts = parts or {} }
  for untilMs, amount in pairs(sum.parts) do
    if untilMs <= now() then parts[untilMs] = nil else sum.total = sum.total + amount end
  end
  return sum
end
-- A counter is read once in a script, changed in memory, and saved at the end.
local function counterOf(name)
  if counters[name] then return counters[name] end
  local counterKey = prefix .. 'limit:' .. name
  local all, checked = cmsgpack.unpack(redis.call('GET', counterKey) or '')
  counters[name] = { key = counterKey, all = sumOf(all), checked = sumOf(checked), isChanged = false }
  return counters[name]
end
local function add(sum, untilMs, amount)
  local part = (sum.parts[untilMs] or 0) + amount
  sum.total, sum.parts[untilMs] = sum.total + amount, part > math.abs(amount) * ${ROUNDING} and part or nil
end
local function count(name, value, sign)
  local amount, untilMs, isChecked = parseCharge(value)
  if amount == 0 then return end
  local counter = counterOf(name)
  counter.isChanged = true
  add(counter.all, untilMs, sign * amount)
  if isChecked then add(counter.checked, untilMs, sign * amount) end
end
local function saveCounter(counter)
  local last = table.maxn(counter.all.parts)
  if last == 0 then return redis.call('DEL', counter.key) end
  redis.call('SET', counter.key, cmsgpack.pack(counter.all.parts, counter.checked.parts), 'PXAT', string.format('%d', last))
end
atEnd[#atEnd + 1] = function()
  for _, counter in pairs(counters) do
    if counter.isChanged then saveCounter(counter) end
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
    local reserved, _, isChecked = parseCharge(chargeIn(readDigest(charge.call), charge.counter))
    if charge.amount > 0 and (reserved == 0 or isExecutor) then
      -- Even a charge in the second sum is compared, since a rebuild counts it without asking whether it fits.
      local others = counterOf(charge.counter)[reserved == 0 and 'all' or 'checked'].total - (isChecked and reserved or 0)
      local used = others + (added[charge.counter] or 0)
      if used + charge.amount > charge.max * (1 + ${ROUNDING}) then return number, tostring(used) end
      added[charge.counter] = (added[charge.counter] or 0) + charge.amount
    end
  end
end
-- A charge that is reserved already is not checked again, so none of that turn's charges may be marked.
local function withoutFalseMarks(reservation, readDigest)
  for _, charge in ipairs(reservation.checks) do
    if chargeIn(readDigest(charge.call), charge.counter) then return (string.gsub(reservation.updates, ':%w+([ \\n])', ':0%1')) end
  end
  return reservation.updates
end`;
