import { toFields } from '../adapters/redis/script.ts';
import type { Items } from './items.ts';
import { script, type ScriptRunner } from './scripts.ts';

// The batches topic has the lasting record of every batch. Redis has only a report on each partition of a batched
// source, which the partition's owner writes again every few seconds. So a rebuild has nothing to restore.

const DAY_MS = 86_400_000;
/** Every batch has ended after a day, so a report that nobody has renewed for longer than that says nothing. */
const REPORT_LIFE_MS = DAY_MS + 3_600_000;

export interface PartitionReport {
  topic: string;
  partition: number;
  /** Milliseconds since 1970. */
  time: number;
  /** The batches that have not ended, their requests, and the estimate of their cost in US dollars. */
  running: number;
  requests: number;
  reserved: number;
  /** When the first item of the oldest running batch began to wait, in milliseconds since 1970. */
  oldestSince?: number;
  /** Why items are asked in real time, if they are. */
  realTime?: string;
  /** The batches that ended on `day`, which counts UTC days since 1970. */
  ended: {
    day: number;
    answers: number;
    unanswered: number;
    inDoubt: number;
    dollars: number;
    realTimeDollars: number;
  };
}

/** Defines `reservedIn(key)`, the dollars that running batches are expected to cost. It needs `now()`. */
export const LUA_RESERVED = `
local function reservedIn(reports)
  local sum, fields = 0, redis.call('HGETALL', reports)
  for i = 1, #fields, 2 do
    local expiry, dollars = string.match(fields[i + 1], '^(%S+) (%S+)')
    if tonumber(expiry) < now() then redis.call('HDEL', reports, fields[i]) else sum = sum + dollars end
  end
  return sum
end`;

export const BATCH_REPORTS = 'batches';

/** What a partition's ended batches cost today stands in `spend` like the total of one more worker. */
const REPORT = script<{ name: string; report: string; reserved: string; day: number; dollars: string }, string>(
  'reportBatches',
  `${LUA_RESERVED}
local reports, spend, today = key('${BATCH_REPORTS}'), key('spend'), math.floor(now() / ${DAY_MS})
redis.call('HSET', reports, args.name, string.format('%.0f %s %s', now() + ${REPORT_LIFE_MS}, args.reserved, args.report))
redis.call('PEXPIRE', reports, ${REPORT_LIFE_MS})
if args.day == today and tonumber(args.dollars) > tonumber(redis.call('HGET', spend, args.name) or 0) then
  redis.call('HSET', spend, args.name, args.dollars)
  redis.call('EXPIREAT', spend, (today + 1) * ${DAY_MS / 1000})
end
local total = reservedIn(reports)
for _, dollars in ipairs(redis.call('HVALS', spend)) do total = total + dollars end
return tostring(total)`,
);

const READ = script<object, string[]>(
  'readBatches',
  `${LUA_RESERVED}
reservedIn(key('${BATCH_REPORTS}'))
return redis.call('HGETALL', key('${BATCH_REPORTS}'))`,
  { guarded: false },
);

/** Gives the dollars that the whole pipeline has spent today and reserved, this report included. */
export async function reportBatches(store: ScriptRunner, report: PartitionReport): Promise<number> {
  const { topic, partition, reserved, ended } = report;
  const [name, dollars] = [`${topic}/${partition}`, String(ended.dollars)];
  const args = { name, report: JSON.stringify(report), reserved: String(reserved), day: ended.day, dollars };
  return Number(await store.run(REPORT, args));
}

export async function readBatchReports(store: ScriptRunner): Promise<PartitionReport[]> {
  const values = [...toFields(await store.run(READ, {})).values()];
  return values.map((value) => JSON.parse(value.slice(value.indexOf('{'))) as PartitionReport);
}

/**
 * Runs the work while no other worker is sending a batch for the partition. A partition can move during a create, and
 * its new owner would otherwise read the batches topic before the batch is on it, and buy the same answers.
 */
export async function whileNoneSends<T>(
  { items }: { items: Items },
  { topic, partition }: { topic: string; partition: number },
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const journal = items.journal(items.refOfRecord(['batches', topic, partition]), 'decider');
  await journal.open(0, signal);
  try {
    return await work();
  } finally {
    await journal.claim.release();
  }
}
