import type { Topics } from './pipeline/definition.ts';
import type { Pipeline } from './pipeline/index.ts';

const MIB = 1024 * 1024;
const DAY_MS = 86_400_000;

/** A record must fit the largest answer that the limits allow, together with its sealed journal entry. */
export const RECORD_BYTES = 8 * MIB;
/** The smallest limit that records can be made to fit. Some services mean this by a megabyte. */
export const LEAST_RECORD_BYTES = 1_000_000;
export const SOURCE_BYTES = MIB + 12;

export interface TopicNeeds {
  name: string;
  /** As in Kafka, -1 keeps records for ever. */
  retentionMs: number;
  maxMessageBytes: number;
}

export function sourceNeeds(pipeline: Pipeline): TopicNeeds[] {
  const retentionMs = Math.min(7 * DAY_MS, Math.ceil(pipeline.settings.dedupeWindowMs / 2));
  return pipeline.definition.sources.map(({ topic: name, upstream }) =>
    // Another pipeline's topic is planned as that pipeline would plan it, so that either can be set up first.
    upstream
      ? { name, ...upstream, maxMessageBytes: RECORD_BYTES }
      : { name, retentionMs, maxMessageBytes: SOURCE_BYTES },
  );
}

/** Redis is rebuilt from these topics, so they keep records for the dedupe window, and holds and verdicts for longer. */
export function ownTopicNeeds(pipeline: Pipeline, largestSourceBytes: number): TopicNeeds[] {
  const holdBytes = Math.max(RECORD_BYTES, 2 * largestSourceBytes + MIB);
  return (Object.entries(pipeline.topics) as [keyof Topics | 'batches', string][]).map(([use, name]) => {
    const isHold = use === 'deadLetters' || use === 'approvals';
    // A batch may run for a day, however short the dedupe window is.
    const windowMs = Math.max(pipeline.settings.dedupeWindowMs, use === 'batches' ? 2 * DAY_MS : 0);
    return {
      name,
      retentionMs: isHold || use === 'verdicts' ? (pipeline.definition.closedHoldRetentionMs ?? -1) : windowMs,
      maxMessageBytes: isHold ? holdBytes : RECORD_BYTES,
    };
  });
}

export function topicConfig({ retentionMs, maxMessageBytes }: TopicNeeds): Record<string, string> {
  return {
    'cleanup.policy': 'delete',
    'retention.ms': String(retentionMs),
    'retention.bytes': '-1',
    'max.message.bytes': String(maxMessageBytes),
  };
}
