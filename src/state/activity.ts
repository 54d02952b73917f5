import type { Queue } from '../core/holds.ts';
import { holdKeys } from './holds.ts';
import { guardedScript, toFields, type ScriptRunner } from '../adapters/redis/script.ts';

export type WorkerRole = 'decider' | 'executor';

/** Named figures that add up across workers and over time. */
export type Counts = Record<string, number>;

export interface WorkerReport {
  id: string;
  role: WorkerRole;
  state: 'starting' | 'running' | 'stopping';
  host: string;
  pid: number;
  startedAt: string;
  group: string;
  /** The tools that an executor has handlers for. */
  tools: string[];
  /** Of this worker's partitions, verdicts included. Absent while it starts. */
  lag?: number;
  /** Why it is not making progress, by part. */
  troubles: Record<string, string>;
}

export type OpenHolds = Record<Queue, { open: number; oldestAgeMs: number | null }>;

/** What the fleet did in one step of time, and its lag at the last report in that step. */
export interface Bucket {
  /** Steps since 1970. */
  index: number;
  counts: Counts;
  lag: Partial<Record<WorkerRole, number>>;
}

export interface Series {
  stepMs: number;
  steps: number;
}

const [MINUTE, DAY] = [60_000, 86_400_000];

/** Each series is a ring in one hash, so its size is fixed. Finest first. */
export const SERIES = {
  halfHour: { stepMs: 10_000, steps: 180 },
  threeHours: { stepMs: MINUTE, steps: 180 },
  day: { stepMs: 10 * MINUTE, steps: 144 },
  today: { stepMs: DAY, steps: 1 },
} satisfies Record<string, Series>;

export const REPORT_EVERY_MS = 2000;
const SILENT_IS_GONE_MS = 5 * REPORT_EVERY_MS;

const ALL_SERIES = Object.values(SERIES);
const seriesKey = ({ stepMs }: Series) => `activity:${stepMs}`;
const FLEET_KEYS = ['activity:workers', 'activity:tools', holdKeys.open('deadLetters'), holdKeys.open('approvals')];

/** Every script here has FLEET_KEYS first. Redis's clock is the only one, so the workers' clocks need not agree. */
const LUA_FLEET = `
local time = now()
local function holds(key)
  return { redis.call('ZCARD', key), redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] or '' }
end
local function live()
  local reports, fields = {}, redis.call('HGETALL', K[1])
  for i = 1, #fields, 2 do
    local seen, report = string.match(fields[i + 1], '^(%d+) (.*)')
    if time - seen > ${SILENT_IS_GONE_MS} then redis.call('HDEL', K[1], fields[i]) else reports[#reports + 1] = report end
  end
  return reports
end`;

/** K: the fleet's, the worker's last number, each series. A: report, number, counts, whether it is the last. */
const REPORT = guardedScript(
  'reportActivity',
  `${LUA_FLEET}
local answer = { time, holds(K[3]), holds(K[4]) }
if tonumber(A[2]) <= tonumber(redis.call('GET', K[5]) or 0) then return answer end
redis.call('SET', K[5], A[2], 'PX', ${DAY})

local own = cjson.decode(A[1])
if A[4] == 'last' then redis.call('HDEL', K[1], own.id)
else redis.call('HSET', K[1], own.id, string.format('%.0f %s', time, A[1])) end
redis.call('PEXPIRE', K[1], ${SILENT_IS_GONE_MS})
for _, tool in ipairs(own.tools) do redis.call('HSET', K[2], tool, own.group) end
redis.call('PEXPIRE', K[2], ${7 * DAY})

-- A group's members share its lag. Each group reads every intent, so a stage is as far behind as its last group.
local groups, lag = {}, {}
for _, text in ipairs(live()) do
  local report = cjson.decode(text)
  if report.lag then
    groups[report.group] = (groups[report.group] or 0) + report.lag
    lag[report.role] = math.max(lag[report.role] or 0, groups[report.group])
  end
end

local counts = cjson.decode(A[3])
for place, series in ipairs({ ${ALL_SERIES.map(({ stepMs, steps }) => `{ ${stepMs}, ${steps} }`).join(', ')} }) do
  local key, index = K[5 + place], math.floor(time / series[1])
  local bucket = cjson.decode(redis.call('HGET', key, index % series[2]) or '{}')
  if bucket.index ~= index then bucket = { index = index, counts = {}, lag = {} } end
  for name, count in pairs(counts) do bucket.counts[name] = (bucket.counts[name] or 0) + count end
  for role, records in pairs(lag) do bucket.lag[role] = records end
  redis.call('HSET', key, index % series[2], cjson.encode(bucket))
  redis.call('PEXPIRE', key, series[1] * series[2])
end
return answer`,
);

const READ_FLEET = guardedScript(
  'readFleet',
  `${LUA_FLEET}
return { time, holds(K[3]), holds(K[4]), live(), redis.call('HGETALL', K[2]) }`,
);

const READ_SERIES = guardedScript('readSeries', `return { now(), redis.call('HVALS', K[1]) }`);

type QueueReply = [open: number, oldest: string];
type HoldsReply = [now: number, deadLetters: QueueReply, approvals: QueueReply];

function toOpenHolds(...[now, deadLetters, approvals]: HoldsReply): OpenHolds {
  const queue = ([open, oldest]: QueueReply) => ({
    open,
    oldestAgeMs: oldest ? Math.max(0, now - Number(oldest)) : null,
  });
  return { deadLetters: queue(deadLetters), approvals: queue(approvals) };
}

/** What the workers are doing, for people to look at. No work depends on it, and a rebuild does not restore it. */
export class Activity {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  /** Adds the counts, unless the worker has already sent this number or a later one. */
  async report(worker: WorkerReport, number: number, counts: Counts, isLast = false): Promise<OpenHolds> {
    const keys = [...FLEET_KEYS, `activity:sent:${worker.id}`, ...ALL_SERIES.map(seriesKey)];
    const args = [JSON.stringify(worker), number, JSON.stringify(counts), isLast ? 'last' : ''];
    return toOpenHolds(...((await this.#runner.run(REPORT, keys, args)) as HoldsReply));
  }

  /** `lastGroups` has, for each tool, the group of the executor that served it last. */
  async fleet(): Promise<{ now: number; holds: OpenHolds; workers: WorkerReport[]; lastGroups: Map<string, string> }> {
    const reply = (await this.#runner.run(READ_FLEET, FLEET_KEYS, [])) as [...HoldsReply, string[], unknown];
    const [now, deadLetters, approvals, reports, tools] = reply;
    const workers = reports.map((report) => JSON.parse(report) as WorkerReport);
    return { now, holds: toOpenHolds(now, deadLetters, approvals), workers, lastGroups: toFields(tools) };
  }

  /** The latest steps, oldest first. The last is still filling, and one without a report is empty. */
  async series(series: Series, steps: number): Promise<{ now: number; buckets: Bucket[] }> {
    const [now, values] = (await this.#runner.run(READ_SERIES, [seriesKey(series)], [])) as [number, string[]];
    const stored = new Map(values.map((value) => JSON.parse(value) as Bucket).map((bucket) => [bucket.index, bucket]));
    const first = Math.floor(now / series.stepMs) - steps + 1;
    const at = (index: number) => stored.get(index) ?? { index, counts: {}, lag: {} };
    return { now, buckets: Array.from({ length: steps }, (_, step) => at(first + step)) };
  }
}
