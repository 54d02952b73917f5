import { toFields } from '../adapters/redis/script.ts';
import type { Access } from './access.ts';
import { clearing } from './effects.ts';
import { digestNames, shortFingerprint, update } from './facts.ts';
import { script } from './scripts.ts';

// Format 1 copied whole records into Redis. Nearly all of that is on the topics too, so it is deleted, and the rebuild
// that follows makes digests of it. Three things were only in Redis, and are kept: the journals of unfinished work, the
// starts that are known to have had no effect, and the calls of open holds, whose results Kafka may have deleted.

type Kept = [name: string, fields: string[]][];

/** Deletes what a part of the keys has of format 1, and gives the entries that need converting. */
const SCAN = script<{ cursor: string }, [cursor: string, kept: Kept, oldEpoch: string | null] | null>(
  'scanFormat1',
  `if redis.call('HGET', key('ready'), 'format') == '2' then return false end
local cursor, keys = unpack(redis.call('SCAN', args.cursor, 'MATCH', prefix .. '*', 'COUNT', 1000))
local spent = { hold = 1, open = 1, cause = 1, causes = 1, expiring = 1, lane = 1, served = 1, workers = 1,
  ['hold-ids'] = 1, ['closed-holds'] = 1, ['verdicts-read'] = 1 }
local kept = {}
for _, full in ipairs(keys) do
  local name = string.sub(full, #prefix + 1)
  local kind = string.match(name, '^[^:]+')
  local isWork = kind == 'item' or kind == 'intent' or kind == 'effect' or kind == 'calls'
  local fields = isWork and ' ' .. table.concat(redis.call('HKEYS', full), ' ')
  if isWork and (string.find(fields, ' %d+:') or (kind == 'effect' and not string.find(fields, ' done'))) then
    kept[#kept + 1] = { name, redis.call('HGETALL', full) }
  elseif spent[kind] or (isWork and not (kind == 'calls' and string.find(fields, ' pinned'))) then
    redis.call('DEL', full)
  end
end
return { cursor, kept, redis.call('HGET', key('ready'), 'was') }`,
);

const REWRITE = script<{ name: string; fields: Record<string, string> }>(
  'rewriteEntry',
  `redis.call('DEL', key(args.name))
for field, value in pairs(args.fields) do redis.call('HSET', key(args.name), field, value) end
expireAt(key(args.name), now() + windowMs)`,
);

const FINISH = script<object>('finishUpgrade', `redis.call('HSET', key('ready'), 'format', 2)`);

/** Converts whatever Redis has in format 1. It can be interrupted and run again, and does nothing once it has finished. */
export async function upgrade(access: Access): Promise<void> {
  for (let cursor = '0'; ;) {
    const reply = await access.runner.run(SCAN, { cursor });
    if (!reply) return;
    await Promise.all(reply[1].map(([name, flat]) => convert(access, name, toFields(flat), reply[2])));
    if ((cursor = reply[0]) === '0') break;
  }
  await access.runner.run(FINISH, {});
}

async function convert({ runner, digests }: Access, name: string, old: Map<string, string>, oldEpoch: string | null) {
  const [kind, id = ''] = name.split(':');
  if (kind === 'effect') {
    const starts = [...old.keys()]
      .filter((field) => field.startsWith('start:'))
      .map((field) => field.slice('start:'.length));
    const cleared = starts.filter((start) => old.get(`start:${start}`) === '' || old.get(`back:${start}`) === oldEpoch);
    if (cleared.length > 0) await digests.merge(update(digestNames.effect(id), Date.now(), clearing(cleared)));
  }
  const fields = Object.fromEntries([...old].filter(([field]) => /^\d+:/.test(field)));
  const fingerprint = old.get('fp');
  if (fingerprint) fields.fp = fingerprint.length === 32 ? shortFingerprint(fingerprint) : fingerprint;
  await runner.run(REWRITE, { name, fields });
}
