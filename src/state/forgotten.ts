import { verifyRecords } from '../../producers/records.ts';
import type { Hold, Stage, Verdict } from '../../schemas/index.ts';
import { reopens } from '../core/holds.ts';
import { parseJsonBytes, valueAt } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { windowStart } from '../core/pipeline/window.ts';
import type { CatchUpOptions, Range, Reading } from './catch-up.ts';
import { digestNames } from './facts.ts';
import { verdictsKeptSince } from './hold-retention.ts';
import { pinFact } from './holds.ts';
import { canClose } from './project.ts';

/** How many records a stage has ever published. Kafka knows this even after it has deleted them all. */
export async function countPublished({ kafka, pipeline }: Reading, stage: Stage): Promise<number> {
  const { intents, decisions, digests, results } = pipeline.topics;
  const ends = await kafka.offsets(stage === 'executor' ? [results] : [intents, decisions, digests], 'end');
  return ends.reduce((sum, { offset }) => sum + offset, 0);
}

/**
 * Finds the holds that were finished before the dedupe window, since projecting one would reserve its item's id again. It
 * also finds the holds and pauses that have outlasted whatever ended them: one that still stood would have a later copy.
 * Call it once the digests have been restored.
 */
export async function forgottenRecords(
  reading: Reading,
  ranges: Range[],
  signal: AbortSignal,
): Promise<CatchUpOptions['isForgotten']> {
  const { topics } = reading.pipeline;
  const start = windowStart(reading.pipeline);
  const keptSince = await verdictsKeptSince(reading);
  const unread = ranges.filter(({ topic }) => topic === topics.verdicts);
  const from = new Map(unread.map(({ partition, offset }) => [partition, String(offset)]));
  const verdicts = new Map<string, Verdict[]>();
  const batches = unread.some(({ offset, end }) => offset < end)
    ? reading.kafka.read(topics.verdicts, { from, signal })
    : [];
  for await (const messages of batches) {
    const candidates = messages.filter((message) => keptSince > -Infinity || claimedTime(message) < start);
    for (const { kind, record } of (await verifyRecords(reading, candidates)).flatMap((signed) => signed ?? [])) {
      if (kind === 'verdict') verdicts.set(record.holdId, [...(verdicts.get(record.holdId) ?? []), record]);
    }
  }
  const published = new Map<Stage, Promise<number>>();

  /**
   * The records of an old verdict's outcome may be gone, so it counts as waiting only if there is proof. While a decider
   * runs, it keeps publishing the hold's pin. While none does, the verdict's stage may have published nothing at all.
   */
  async function isWaiting({ id, itemRef }: Hold, verdict: Verdict): Promise<boolean> {
    if (!reopens(verdict)) return false;
    const pin = (await reading.digests.read(digestNames.item(itemRef)))?.[pinFact(id)];
    if (pin || verdict.published === undefined) return pin === '1';
    const { stage } = verdict;
    if (!published.has(stage)) published.set(stage, countPublished(reading, stage));
    return verdict.published === (await published.get(stage));
  }

  return async ({ kind, record }, writtenAt) => {
    if (kind === 'notice') return record.action === 'pause' && writtenAt < keptSince;
    if (kind !== 'hold') return false;
    const closing = verdicts.get(record.id)?.find((verdict) => canClose(record, verdict));
    if (!closing) return writtenAt < keptSince;
    return Date.parse(closing.time) < start && !(await isWaiting(record, closing));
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
