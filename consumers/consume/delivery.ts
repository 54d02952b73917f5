import type { Message } from '../../src/core/message.ts';

export interface Delivery {
  readonly message: Message;
  /** A sequence number that rises with each record this consumer delivers, across all its partitions. */
  readonly order: number;
  /** Aborts when the record's partition is revoked or the consumer begins to stop. */
  readonly signal: AbortSignal;
  /** Resolves when every earlier record of the lane has finished. Rejects if the signal aborts first. */
  readonly waitForLane: () => Promise<void>;
}

/**
 * Handles one record, which is finished when the promise resolves. If it rejects after the signal has aborted, the
 * record is left for the partition's next owner. Any other rejection is reported as a bug, and the call is retried.
 */
export type Handle = (delivery: Delivery) => Promise<void>;

/** Names a record's lane: the records of a partition that must finish in order. `undefined` means any order. */
export type LaneOf = (message: Message) => string | undefined;

export const laneOfKey: LaneOf = ({ key }) => key?.toString('latin1');
