// Where Kafka does not keep holds and verdicts for ever, those that are still needed are written again before they
// expire. So an open hold or a standing pause always has a recent copy, and an old copy says nothing by itself.
import type { TopicDescription } from '../adapters/kafka/index.ts';
import type { Reading } from './catch-up.ts';
import { holdKeys } from './holds.ts';
import { script, type ScriptRunner } from './scripts.ts';

/** Kafka's default, which is assumed of a topic that hides its retention. */
const USUAL_RETENTION_MS = 7 * 86_400_000;
/** A copy can be written just after the verdict that makes it needless, and must not count for longer than that does. */
const MOST_MARGIN_MS = 600_000;

/** The shortest time for which these topics keep a record. It is `Infinity` if they all keep it for ever. */
export async function retentionOf({ kafka, pipeline }: Reading, topics: string[]): Promise<number> {
  const keptMs = ({ retentionMs, hidden }: TopicDescription) => {
    if (hidden?.includes('retention.ms')) return Math.min(USUAL_RETENTION_MS, pipeline.settings.dedupeWindowMs);
    return retentionMs === -1 ? Infinity : retentionMs;
  };
  return Math.min(...[...(await kafka.describeTopics(topics)).values()].map(keptMs));
}

/**
 * A hold or a pause that was written before this time may have been ended by a record that has expired. Kafka deletes
 * whole segments, so a hold can outlast its verdict even if their topics have the same retention.
 */
export async function verdictsKeptSince(reading: Reading): Promise<number> {
  const { verdicts } = reading.pipeline.topics;
  const isWhole = (await reading.kafka.offsets([verdicts], 'start')).every(({ offset }) => offset === 0);
  // A copy starts at 0 whatever its original had lost.
  if (isWhole && reading.failoverAt === undefined) return -Infinity;
  const retentionMs = await retentionOf(reading, [verdicts]);
  return Date.now() - retentionMs + Math.min(MOST_MARGIN_MS, retentionMs / 10);
}

/** A hold that is open, or whose verdict has not yet had an outcome. */
export interface NeededHold {
  id: string;
  pointer: string;
  verdictId?: string;
}

const NEEDED = script<{ after: string }, [last: string, holds: [id: string, at: string, verdictId: string][]]>(
  'neededHolds',
  `local ids, needed = redis.call('ZRANGEBYLEX', key('hold-ids'), '(' .. args.after, '+', 'LIMIT', 0, 500), {}
for _, id in ipairs(ids) do
  local hold = key('${holdKeys.hold('')}' .. id)
  if redis.call('PTTL', hold) == -1 then
    local at, verdict = unpack(redis.call('HMGET', hold, 'at', 'verdict'))
    if at then needed[#needed + 1] = { id, at, verdict and cjson.decode(verdict).id or '' } end
  end
end
return { ids[#ids] or '', needed }`,
);

export async function* neededHolds(runner: ScriptRunner): AsyncIterable<NeededHold> {
  let after = '';
  do {
    const [last, holds] = await runner.run(NEEDED, { after });
    for (const [id, pointer, verdictId] of holds) yield { id, pointer, verdictId: verdictId || undefined };
    after = last;
  } while (after);
}
