import { createHash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import { DEMAND_LIFE_MS, type Demand, type Fleet, type QuotaReport } from '../adapters/claude/fleet.ts';
import { LUA_NOW } from '../adapters/redis/script.ts';

const DAY_MS = 86_400_000;

const NOW = `${LUA_NOW}
local time = now()`;

/** KEYS: demands (worker to "expiry demand"), hold. ARGV: worker, demand, hold in ms. */
const SHARE_QUOTA = `${NOW}
redis.call('HSET', KEYS[1], ARGV[1], string.format('%.0f %s', time + ${DEMAND_LIFE_MS}, ARGV[2]))
redis.call('PEXPIRE', KEYS[1], ${DEMAND_LIFE_MS})
local hold = redis.call('PTTL', KEYS[2])
if tonumber(ARGV[3]) > math.max(hold, 0) then
  redis.call('SET', KEYS[2], 1, 'PX', ARGV[3])
  hold = tonumber(ARGV[3])
end
local others, fields = {}, redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  local expiry, demand = string.match(fields[i + 1], '(%d+) (.*)')
  if tonumber(expiry) < time then redis.call('HDEL', KEYS[1], fields[i])
  elseif fields[i] ~= ARGV[1] then others[#others + 1] = demand end
end
return { hold, others }`;

/** KEYS: spend (worker to dollars), which expires at midnight. ARGV: worker, day, dollars. */
const SHARE_SPEND = `${NOW}
local today = math.floor(time / ${DAY_MS})
local own = tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0)
if tonumber(ARGV[2]) == today and tonumber(ARGV[3]) > own then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
  redis.call('EXPIREAT', KEYS[1], (today + 1) * ${DAY_MS / 1000})
end
local others, fields = 0, redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  if fields[i] ~= ARGV[1] then others = others + fields[i + 1] end
end
return { time, tostring(others) }`;

/** KEYS: step. ARGV: step. It expires, so that a limit which the API has since raised is tried again. */
const SHARE_STRICT_STEP = `
local known = tonumber(redis.call('GET', KEYS[1]) or 0)
if tonumber(ARGV[1]) <= known then return known end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ${DAY_MS})
return tonumber(ARGV[1])`;

/** The scripts run a few times a second at most, so they are sent whole, and a wiped script cache does not matter. */
export class RedisFleet implements Fleet {
  readonly #redis: Redis | Cluster;
  readonly #pipelineKey: string;
  readonly #quotaKey: string;

  constructor(redis: Redis | Cluster, pipelineName: string, model: string) {
    this.#redis = redis;
    this.#pipelineKey = `intentgate:{${pipelineName}}`;
    this.#quotaKey = `intentgate:{quota:${model}}`;
  }

  async shareQuota({ worker, endpoint, demand, holdMs }: QuotaReport): Promise<{ others: Demand[]; holdMs: number }> {
    // The URL may hold a gateway's password.
    const key = `${this.#quotaKey}:${createHash('sha256').update(endpoint).digest('hex').slice(0, 12)}`;
    const wanted = demand.map((share) => share.toFixed(3)).join();
    const reply = await this.#redis.eval(SHARE_QUOTA, 2, `${key}:demands`, `${key}:hold`, worker, wanted, holdMs);
    const [hold, others] = reply as [number, string[]];
    return { others: others.map((other) => other.split(',').map(Number)), holdMs: Math.max(0, hold) };
  }

  async shareSpend(worker: string, day: number, dollars: number): Promise<{ now: number; others: number }> {
    const reply = await this.#redis.eval(SHARE_SPEND, 1, `${this.#pipelineKey}:spend`, worker, day, dollars);
    const [now, others] = reply as [number, string];
    return { now, others: Number(others) };
  }

  async shareStrictStep(prefixHash: string, step: number): Promise<number> {
    return (await this.#redis.eval(SHARE_STRICT_STEP, 1, `${this.#pipelineKey}:strict:${prefixHash}`, step)) as number;
  }
}
