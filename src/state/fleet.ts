import { createHash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import { DAY_MS, DEMAND_LIFE_MS, type Fleet, type QuotaReport, type SharedSpend } from '../adapters/claude/fleet.ts';
import { LUA_NOW } from '../adapters/redis/script.ts';
import { BATCH_REPORTS, LUA_RESERVED } from './batches.ts';

/** Stores one worker's demand with its expiry time. Returns the longest rate-limit wait and the others' demands. */
const SHARE_QUOTA = `${LUA_NOW}
local time, demands, throttled = now(), KEYS[1], KEYS[2]
local worker, ownDemand, retryAfterMs = ARGV[1], ARGV[2], tonumber(ARGV[3])
redis.call('HSET', demands, worker, string.format('%.0f %s', time + ${DEMAND_LIFE_MS}, ownDemand))
redis.call('PEXPIRE', demands, ${DEMAND_LIFE_MS})
local longestMs = math.max(redis.call('PTTL', throttled), 0)
if retryAfterMs > longestMs then redis.call('SET', throttled, 1, 'PX', retryAfterMs) end
local others, fields = {}, redis.call('HGETALL', demands)
for i = 1, #fields, 2 do
  local expiry, demand = string.match(fields[i + 1], '(%d+) (.*)')
  if tonumber(expiry) < time then redis.call('HDEL', demands, fields[i])
  elseif fields[i] ~= worker then others[#others + 1] = demand end
end
return { math.max(longestMs, retryAfterMs), others }`;

/** Stores what one worker has spent today, until midnight. Returns Redis's time, the others' total and the reserve. */
const SHARE_SPEND = `${LUA_NOW}${LUA_RESERVED}
local time, spend, worker, day, dollars = now(), KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local today = math.floor(time / ${DAY_MS})
if day == today and tonumber(dollars) > tonumber(redis.call('HGET', spend, worker) or 0) then
  redis.call('HSET', spend, worker, dollars)
  redis.call('EXPIREAT', spend, (today + 1) * ${DAY_MS / 1000})
end
local others, fields = 0, redis.call('HGETALL', spend)
for i = 1, #fields, 2 do
  if fields[i] ~= worker then others = others + fields[i + 1] end
end
return { time, tostring(others), tostring(reservedIn(KEYS[2])) }`;

/** Keeps the highest step reported. It expires after a day, in case the API has raised its limits since. */
const SHARE_STRICT_STEP = `
local key, step = KEYS[1], tonumber(ARGV[1])
local known = tonumber(redis.call('GET', key) or 0)
if step > known then redis.call('SET', key, step, 'PX', ${DAY_MS}) end
return math.max(step, known)`;

/** Sends each script in full every time. They run only a few times a second, so caching them would gain nothing. */
export class RedisFleet implements Fleet {
  readonly #redis: Redis | Cluster;
  readonly #pipelineKey: string;
  readonly #quotaKey: string;

  constructor(redis: Redis | Cluster, pipelineName: string, model: string) {
    this.#redis = redis;
    this.#pipelineKey = `intentgate:{${pipelineName}}`;
    this.#quotaKey = `intentgate:{quota:${model}}`;
  }

  async shareQuota({ worker, endpoint, demand, retryAfterMs }: QuotaReport) {
    // The URL is hashed because it may contain a gateway's password.
    const key = `${this.#quotaKey}:${createHash('sha256').update(endpoint).digest('hex').slice(0, 12)}`;
    const wanted = demand.map((share) => share.toFixed(3)).join();
    // The `:hold` key exists for as long as a rate-limit wait lasts. Workers of older releases read it by that name.
    const reply = await this.#redis.eval(SHARE_QUOTA, 2, `${key}:demands`, `${key}:hold`, worker, wanted, retryAfterMs);
    const [longestMs, others] = reply as [number, string[]];
    return { others: others.map((other) => other.split(',').map(Number)), retryAfterMs: longestMs };
  }

  async shareSpend(worker: string, day: number, dollars: number): Promise<SharedSpend> {
    const keys = ['spend', BATCH_REPORTS].map((name) => `${this.#pipelineKey}:${name}`);
    const reply = await this.#redis.eval(SHARE_SPEND, 2, ...keys, worker, day, dollars);
    const [now, others, reserved] = reply as [number, string, string];
    return { now, others: Number(others), reserved: Number(reserved) };
  }

  async shareStrictStep(prefixHash: string, step: number): Promise<number> {
    return (await this.#redis.eval(SHARE_STRICT_STEP, 1, `${this.#pipelineKey}:strict:${prefixHash}`, step)) as number;
  }
}
