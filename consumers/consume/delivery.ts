import type { Message } from '../../src/core/message.ts';

export interface Delivery {
  readonly message: Message;
  /** Counts up as records are handed out by this consumer. */
  readonly order: number;
  /** Aborts when the partition is lost or the consumer begins to stop. */
  readonly signal: AbortSignal;
  /** Resolves when every earlier record of the lane has finished. Rejects if the signal aborts first. */
  readonly waitForLane: () => Promise<void>;
}

/**
 * The record is finished when this resolves. A rejection after the signal has aborted abandons it, for the partition's
 * next owner. Any other rejection is a bug: it is reported, and the same delivery is handled again.
 */
export type Handle = (delivery: Delivery) => Promise<void>;

/** Records of one partition with the same lane take turns. `undefined` is no lane. */
export type LaneOf = (message: Message) => string | undefined;

export const laneOfKey: LaneOf = ({ key }) => key?.toString('latin1');
