/** cjson takes a table with numbers for keys to be a list, so the keys are made text. */
const AS_JSON = `local sums = { {}, {} }
for index, parts in ipairs({ cmsgpack.unpack(redis.call('GET', KEYS[1]) or '') }) do
  for untilMs, amount in pairs(parts) do sums[index][tostring(untilMs)] = amount end
end
return cjson.encode(sums)`;

/** The two sums in a limit's key, each as its amounts by the time until which they count. */
export async function partsOfSums(redis, key) {
  return JSON.parse(await redis.eval(AS_JSON, 1, key));
}
