import type { Recall } from '../core/recall.ts';
import type { Access } from './access.ts';
import { script } from './scripts.ts';

/** Executors judge an intent's expiry by their own clocks, so a recall is kept a little past its own. */
const CLOCK_SKEW_MS = 10 * 60_000;

const NOTE = script<{ json: string; keepUntil: number }>(
  'noteRecall',
  `redis.call('ZADD', key('recalls'), args.keepUntil, args.json)
redis.call('ZREMRANGEBYSCORE', key('recalls'), '-inf', now())
local last = redis.call('ZRANGE', key('recalls'), -1, -1, 'WITHSCORES')[2]
if last then redis.call('PEXPIREAT', key('recalls'), last) end`,
);

const READ = script<object, string[]>(
  'readRecalls',
  `return redis.call('ZRANGEBYSCORE', key('recalls'), now(), '+inf')`,
);

/** Keeps a recall until every intent that it names has expired. */
export async function noteRecall({ runner }: Access, recall: Recall): Promise<void> {
  await runner.run(NOTE, { json: JSON.stringify(recall), keepUntil: Date.parse(recall.expiresAt) + CLOCK_SKEW_MS });
}

export async function readRecalls({ runner }: Access): Promise<Recall[]> {
  return (await runner.run(READ, {})).map((json) => JSON.parse(json) as Recall);
}
