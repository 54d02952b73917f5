import type { Code } from '../../schemas/index.ts';

/** Every field that is given must match. */
export interface QueuedFilter {
  contract?: string;
  tool?: string;
  /** When the intent was decided: a time, or an age such as `90m`, `2h` or `3d`. */
  since?: string;
  until?: string;
}

export interface QueuedGroup {
  /** Absent if the intents are from a version that did not record it. */
  contract?: string;
  tool: string;
  count: number;
  oldest: string;
  newest: string;
}

/** The intents that have neither ended nor expired. Some may be running. */
export interface Queued {
  total: number;
  /** The largest first. */
  groups: QueuedGroup[];
  /** Given as `until`, it leaves out whatever has been decided since this count. */
  until: string;
}

export interface RecallRequest extends QueuedFilter {
  /** In place of a filter: every queued intent. */
  all?: boolean;
  /** Required, except in a dry run. */
  reason?: string;
  /** Lists what would be recalled, and does nothing. */
  dryRun?: boolean;
}

/**
 * `ran`: it had started, and succeeded. `inDoubt`: it had started, and may have had an effect. `noEffect`: it ended in
 * some other way, as by failing or by repeating an earlier write. `pending`: it has not ended.
 */
export type RecallState = 'recalled' | 'ran' | 'inDoubt' | 'noEffect' | 'pending';

export interface RecallEntry {
  intentId: string;
  /** What `undo` takes. */
  itemId: string;
  tool: string;
  state: RecallState;
  code?: Code;
  /** Its dead letter, if it has one. */
  holdId?: string;
}

/** `total` is the sum of the counts of the states. */
export interface RecallReport extends Queued, Record<RecallState, number> {
  dryRun: boolean;
  /** Each intent that was queued when the recall began. */
  intents: RecallEntry[];
  /** Why some are still pending. */
  stalled?: string;
}
