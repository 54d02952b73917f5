import type { Cluster, Layout } from './cluster.ts';
import type { Cursor } from './cursor.ts';
import { check, KafkaFault } from './faults.ts';
import { nameOf } from './partitions.ts';
import type { Address } from './settings.ts';

/** A partition's leader. Kafka raises the epoch each time the leader changes. */
export interface Leader {
  address: Address;
  epoch: number;
}

/**
 * Finds the leader that a cursor should fetch from, and makes sure that its log still has what the cursor has read.
 * If it does not, the cursor is told and there is no leader to give. `known` is the result of the previous call.
 */
export async function verifiedLeader(
  cluster: Cluster,
  layout: Layout,
  cursor: Cursor,
  known: Leader | undefined,
): Promise<Leader | undefined> {
  layout.require(cursor.topic);
  const topicId = layout.topicId(cursor.topic);
  if (topicId && topicId === cursor.formerTopicId) throw outOfDate(cursor.topic);
  if (topicId && topicId !== (cursor.topicId ??= topicId)) {
    cursor.diverge('replaced');
    return undefined;
  }

  const leader = { address: layout.leader(cursor), epoch: layout.leaderEpoch(cursor) };
  // Without a topic id, a lower epoch may also mean that the topic was made again.
  if (topicId && known && leader.epoch < known.epoch) throw outOfDate(cursor.topic);
  const { lastBatch } = cursor;
  if (!lastBatch || leader.epoch <= lastBatch.epoch || leader.epoch === known?.epoch) return leader;

  const { topic, partition } = cursor;
  const request = { topic, partition, currentLeaderEpoch: leader.epoch, leaderEpoch: lastBatch.epoch };
  const { errorCode, endOffset } = await cluster.connection(leader.address).send('OffsetForLeaderEpoch', request);
  check(errorCode, `compare the log of ${nameOf(cursor)} with what was read`);
  if (endOffset < 0 || endOffset >= lastBatch.offsetAfter) return leader;
  cursor.diverge({ truncatedAt: endOffset });
  return undefined;
}

export function outOfDate(topic: string): KafkaFault {
  const message = `A broker's view of topic ${topic} is out of date. Check that it can reach the rest of the cluster.`;
  return new KafkaFault('STALE_METADATA', message, true);
}
