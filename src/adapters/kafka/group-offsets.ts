import type { Cluster } from './cluster.ts';
import { check } from './faults.ts';
import type { Connection } from './connection.ts';
import { byTopic, flatten, type Partition, type Position } from './partitions.ts';
import type { Address } from './settings.ts';

export interface Commit extends Position {
  metadata?: string;
}

export async function findCoordinator(cluster: Cluster, groupId: string): Promise<Address> {
  const { errorCode, coordinator } = await cluster.sendToAny('GroupCoordinator', { groupId });
  check(errorCode, `find the coordinator of group ${groupId}`);
  return coordinator;
}

/** Reads the group's committed offsets. A partition that has none is left out of the result. */
export async function committedOffsets(coordinator: Connection, groupId: string, of: Partition[]): Promise<Commit[]> {
  if (of.length === 0) return [];
  const reply = await coordinator.send('OffsetFetch', { groupId, topics: byTopic(of) });
  check(reply.errorCode, `read the offsets of group ${groupId}`);
  return flatten(reply.responses).flatMap(({ topic, partition, offset, metadata, errorCode }) => {
    check(errorCode, `read the offsets of group ${groupId} on topic ${topic}`);
    return Number(offset) < 0 ? [] : [{ topic, partition, offset: Number(offset), metadata: metadata ?? undefined }];
  });
}
