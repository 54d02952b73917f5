import type { PipelineDefinition } from './definition.ts';

/** A batch that has not ended by then expires, so no longer wait is of use. */
export const LONGEST_BATCH_WAIT_MS = 24 * 3_600_000;

export interface BatchedSource {
  topic: string;
  maxWaitMs: number;
}

/** The sources whose first answers come through Message Batches. */
export function batchedSources({ sources }: Pick<PipelineDefinition, 'sources'>): BatchedSource[] {
  return sources.flatMap(({ topic, batch }) =>
    batch ? { topic, maxWaitMs: (batch !== true && batch.maxWaitMs) || LONGEST_BATCH_WAIT_MS } : [],
  );
}
