import { EPOCH_KEY, script } from './scripts.ts';

// The epoch is the run id of the server that the topics were projected into, followed by a random part. A wipe removes
// it. A restart or a failover, which may have lost recent writes, changes the run id. During a rebuild, the key has
// the rebuilder's lock instead. A user who may not call INFO has no run id, and accepts any epoch.
//
// Release 0.1 keeps its own epoch in the string `ready`. While that is a hash instead, every script of 0.1 fails.

const options = {
  guarded: false,
  shared: `
local info = redis.pcall('INFO', 'server')
local server = type(info) == 'string' and string.match(info, 'run_id:(%w+)')
local function read()
  local stored = redis.call('GET', key('${EPOCH_KEY}'))
  local locker = stored and string.match(stored, '^rebuilding:(%w+):')
  if locker then return (not server or locker == server or locker == 'hidden') and 'rebuilding' or 'stale', '' end
  return stored and (not server or string.match(stored, '^%w+') == server) and 'ready' or 'stale', stored or ''
end`,
};

export type Heartbeat = [
  state: 'ready' | 'rebuilding' | 'stale',
  epoch: string,
  percent: string | null,
  seesRunId: 1 | null,
];

/** Renews the worker's lease, and says what state Redis is in. */
export const HEARTBEAT = script<{ worker: string; leaseMs: number }, Heartbeat>(
  'heartbeat',
  `redis.call('ZREMRANGEBYSCORE', key('leases'), 0, now())
redis.call('ZADD', key('leases'), now() + args.leaseMs, args.worker)
local state, stored = read()
return { state, stored, redis.call('GET', key('rebuilt-percent')), server and 1 or false }`,
  options,
);

/** Takes the lock on rebuilding if Redis is in one of the given states. The lock is the rebuild's own epoch. */
export const BEGIN_REBUILD = script<
  { token: string; leaseMs: number; states: string },
  ['locked', string] | ['no' | 'release']
>(
  'beginRebuild',
  `if not string.find(args.states, (read())) then return { 'no' } end
if redis.call('TYPE', key('ready')).ok == 'string' then
  if redis.call('ZCOUNT', key('workers'), now(), '+inf') > 0 then return { 'release' } end
  local was = redis.call('GET', key('ready'))
  redis.call('DEL', key('ready'))
  if string.match(was, '^%w+') == server then redis.call('HSET', key('ready'), 'was', was) end
end
redis.call('HSETNX', key('ready'), 'format', 1)
local lock = 'rebuilding:' .. (server or 'hidden') .. ':' .. args.token
redis.call('SET', key('${EPOCH_KEY}'), lock, 'PX', args.leaseMs)
return { 'locked', lock }`,
  options,
);

export const RENEW_REBUILD = script<{ leaseMs: number; percent: number }>(
  'renewRebuild',
  `redis.call('PEXPIRE', key('${EPOCH_KEY}'), args.leaseMs)
redis.call('SET', key('rebuilt-percent'), args.percent, 'PX', args.leaseMs)`,
);

export const FINISH_REBUILD = script<object>(
  'finishRebuild',
  `redis.call('SET', key('${EPOCH_KEY}'), string.sub(epoch, #'rebuilding:' + 1))
redis.call('DEL', key('rebuilt-percent'))`,
);
