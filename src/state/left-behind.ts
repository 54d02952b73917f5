// A mirror copies each topic at its own pace. So a decision can have been copied while its intents were left behind, and
// a rebuild that took its item for finished would lose those calls.
import { verifyRecords, type AnyRecord } from '../../producers/records.ts';
import type { Range, Reading } from './catch-up.ts';
import { partitionName } from './checkpoints.ts';
import { mayLackRecords } from './failover.ts';

/** 52 bits that name one call of one answer. They take eight bytes, as there may be many millions. */
const callNumber = (intentId: string, turnHash: string) =>
  Number.parseInt(intentId.slice(0, 7) + turnHash.slice(0, 6), 16);

/** Gives a test for the decisions in these ranges that must be made again, because nothing would run their calls. */
export async function decisionsWithoutCalls(
  reading: Reading,
  ranges: readonly Range[],
  signal: AbortSignal,
): Promise<(signed: AnyRecord) => boolean> {
  if (!(await hasCopiedDecisions(reading, ranges))) return () => false;
  const calls = await survivingCalls(reading, signal);
  return ({ kind, record }) => {
    if (kind !== 'decision' || !record.turnHash || !mayLackRecords(reading, Date.parse(record.time))) return false;
    // A turn's intents are on one partition and run in order, so the last one speaks for them all.
    return !includes(calls, callNumber(record.intents.at(-1) ?? '', record.turnHash));
  };
}

async function hasCopiedDecisions({ kafka, pipeline, failoverAt }: Reading, ranges: readonly Range[]) {
  const unread = ranges.filter(({ topic, offset, end }) => topic === pipeline.topics.decisions && offset < end);
  if (failoverAt === undefined || !kafka.mirrorWasBehind || unread.length === 0) return false;
  const later = await kafka.offsets([pipeline.topics.decisions], failoverAt + 1);
  const firstLater = new Map(later.map((each) => [partitionName(each), each.offset < 0 ? Infinity : each.offset]));
  return unread.some((range) => range.offset < (firstLater.get(partitionName(range)) ?? Infinity));
}

/** The calls that are on the intents topic or have succeeded, in rising order. */
async function survivingCalls(reading: Reading, signal: AbortSignal): Promise<Float64Array> {
  const { intents, results } = reading.pipeline.topics;
  const calls: number[] = [];
  for (const topic of [intents, results]) {
    for await (const messages of reading.kafka.read(topic, { signal })) {
      for (const { kind, record } of (await verifyRecords(reading, messages)).flatMap((signed) => signed ?? [])) {
        if (kind === 'intent') calls.push(callNumber(record.id, record.turnHash));
        if (kind === 'result' && record.status === 'ok') calls.push(callNumber(record.intentId, record.turnHash));
      }
    }
  }
  return Float64Array.from(calls).sort();
}

function includes(sorted: Float64Array, wanted: number): boolean {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] as number) < wanted) low = middle + 1;
    else high = middle;
  }
  return sorted[low] === wanted;
}
