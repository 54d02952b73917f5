import { verifyRecords } from '../../producers/records.ts';
import type { Verdict } from '../../schemas/index.ts';
import type { Log } from '../core/health.ts';
import { parseJsonBytes, valueAt } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { catchUp, unprojected, type CatchUpOptions, type Range, type Reading } from './catch-up.ts';
import { partitionName } from './checkpoints.ts';
import { breakChain, restoreDigests, type Coverage } from './digest-log.ts';
import { verdictsKeptSince } from './hold-retention.ts';
import { canClose } from './project.ts';
import type { Rebuilding } from './store.ts';
import { upgrade } from './upgrade.ts';

/** Restoring a batch of digests takes about as long as projecting this many records. It only weights the progress. */
const RECORDS_A_DIGEST_BATCH = 200;

/**
 * Brings Redis level with the topics. After a restart or a failover, that is the few records past the checkpoints.
 * After a wipe, the published digests stand in for most records. What Redis already has stays.
 */
export async function rebuild(
  reading: Reading,
  log: Log,
  { signal, everything, onProgress }: Rebuilding,
): Promise<void> {
  const { kafka, pipeline } = reading;
  await upgrade(reading);
  let ranges = await unprojected(reading);
  if (everything) ranges = ranges.map((range) => ({ ...range, offset: 0 }));
  const { decisions, results, intents, digests } = pipeline.topics;
  const bulk = [decisions, results, intents];
  // The checkpoints of these topics move only once the digests are in, so an interrupted restore is done again.
  const isEmpty = ranges.every(({ topic, offset }) => offset === 0 || !bulk.includes(topic));
  const size = (parts: Range[]) => parts.reduce((sum, { offset, end }) => sum + Math.max(0, end - offset), 0);

  let [done, total] = [0, 0];
  const advance = (records: number) => onProgress(Math.min(0.99, (done += records) / total));
  let coverage: Coverage = { from: {}, to: {} };
  if (everything) await breakChain(reading);
  else if (isEmpty) {
    const [start = 0, end = 0] = await Promise.all(
      (['start', 'end'] as const).map(async (edge) =>
        (await kafka.offsets([digests], edge)).reduce((sum, { offset }) => sum + offset, 0),
      ),
    );
    total = (end - start) * RECORDS_A_DIGEST_BATCH + size(ranges.filter(({ topic }) => !bulk.includes(topic)));
    if (end > start)
      coverage = await restoreDigests(reading, signal, (count) => advance(count * RECORDS_A_DIGEST_BATCH));
  }

  // Records older than the window would leave nothing in Redis, though Kafka may keep them for days more.
  const windowStart =
    isEmpty && size(ranges) > 0 ? await kafka.offsets(bulk, Date.now() - pipeline.settings.dedupeWindowMs) : [];
  const firstInWindow = new Map(
    windowStart.map((each) => [partitionName(each), each.offset < 0 ? Infinity : each.offset]),
  );
  // The first cluster's note of how far the executors had come is of no use here. Without one, they would take the
  // intents whose results are forgotten for new ones.
  if (reading.failoverAt !== undefined && isEmpty && Object.keys(coverage.to).length === 0) {
    const forgotten = ranges
      .filter(({ topic }) => topic === intents)
      .map((range) => ({ ...range, offset: Math.min(range.end, firstInWindow.get(partitionName(range)) ?? 0) }));
    await reading.controls.noteFinishedBelow(forgotten);
  }
  const [before, after]: [Range[], Range[]] = [[], []];
  for (const range of ranges) {
    const name = partitionName(range);
    const offset = Math.min(range.end, Math.max(range.offset, firstInWindow.get(name) ?? 0));
    const [from = 0, to = 0] = bulk.includes(range.topic) ? [coverage.from[name], coverage.to[name]] : [];
    // Digests of a topic that has since been created again say nothing of its present records.
    const isCovered = from < to && offset < to && to <= range.end;
    before.push({ ...range, offset, end: isCovered ? from : range.end });
    after.push({ ...range, offset: isCovered ? to : range.end });
  }

  total = done + size(before) + size(after);
  const isForgotten = await forgottenHolds(reading, ranges, signal);
  const options = { signal, again: everything, isForgotten, onRecords: advance };
  const [early, late] = [await catchUp(reading, before, options), await catchUp(reading, after, options)];
  await Promise.all(ranges.map((range) => reading.checkpoints.advance({ ...range, offset: range.end })));
  const counts = { records: early.records + late.records, unverified: early.unverified + late.unverified };
  log.info(counts, 'Redis was rebuilt from the topics');
  if (counts.unverified > 0)
    log.warn(counts, 'Some records are forged, or signed by a key that is not in INTENTGATE_KEYS');
}

/**
 * Finds the holds that were closed before the dedupe window, since projecting one would reserve its item's id again. It
 * also finds the holds and pauses that have outlasted whatever ended them: one that still stood would have a later copy.
 */
async function forgottenHolds(
  reading: Reading,
  ranges: Range[],
  signal: AbortSignal,
): Promise<CatchUpOptions['isForgotten']> {
  const { topics, settings } = reading.pipeline;
  const windowStart = Date.now() - settings.dedupeWindowMs;
  const keptSince = await verdictsKeptSince(reading);
  const unread = ranges.filter(({ topic }) => topic === topics.verdicts);
  const from = new Map(unread.map(({ partition, offset }) => [partition, String(offset)]));
  const verdicts = new Map<string, Verdict[]>();
  const batches = unread.some(({ offset, end }) => offset < end)
    ? reading.kafka.read(topics.verdicts, { from, signal })
    : [];
  for await (const messages of batches) {
    const candidates = messages.filter((message) => keptSince > -Infinity || claimedTime(message) < windowStart);
    for (const { kind, record } of (await verifyRecords(reading, candidates)).flatMap((signed) => signed ?? [])) {
      if (kind === 'verdict') verdicts.set(record.holdId, [...(verdicts.get(record.holdId) ?? []), record]);
    }
  }
  return ({ kind, record }, writtenAt) => {
    if (kind === 'notice') return record.action === 'pause' && writtenAt < keptSince;
    if (kind !== 'hold') return false;
    const closing = verdicts.get(record.id)?.find((verdict) => canClose(record, verdict));
    return closing ? Date.parse(closing.time) < windowStart : writtenAt < keptSince;
  };
}

/** The time that a record claims before it is verified. It only saves verifying records that are too recent. */
function claimedTime({ value }: Message): number {
  try {
    return Date.parse(String(valueAt(value && parseJsonBytes(value), ['time'])));
  } catch {
    return NaN;
  }
}
