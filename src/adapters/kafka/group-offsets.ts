import type { Cluster } from './cluster.ts';
import { check } from './faults.ts';
import type { Link } from './link.ts';
import { byTopic, flatten, type Partition, type Position } from './partitions.ts';
import type { Address } from './settings.ts';

export async function findCoordinator(cluster: Cluster, groupId: string): Promise<Address> {
  const { errorCode, coordinator } = await cluster.ask('GroupCoordinator', { groupId });
  check(errorCode, `find the coordinator of group ${groupId}`);
  return coordinator;
}

/** Partitions that the group has never committed are left out. */
export async function committedOffsets(coordinator: Link, groupId: string, of: Partition[]): Promise<Position[]> {
  if (of.length === 0) return [];
  const reply = await coordinator.send('OffsetFetch', { groupId, topics: byTopic(of) });
  check(reply.errorCode, `read the offsets of group ${groupId}`);
  return flatten(reply.responses).flatMap(({ topic, partition, offset, errorCode }) => {
    check(errorCode, `read the offsets of group ${groupId} on topic ${topic}`);
    return Number(offset) < 0 ? [] : [{ topic, partition, offset: Number(offset) }];
  });
}

/**
 * Where the group starts on partitions that it has never committed. `latest` holds only while the whole topic is new
 * to the group, and then gives a start for every partition, so that one commit fixes them all. A partition that is
 * added later is read from its first record.
 */
export async function firstOffsets(
  cluster: Cluster,
  coordinator: Link,
  groupId: string,
  { topic, from, partitions }: { topic: string; from?: 'earliest' | 'latest'; partitions: Partition[] },
): Promise<{ fixed: Position[]; fresh: Position[] }> {
  const layout = await cluster.layout([topic]);
  const all = layout.partitions(topic);
  const fixed = await committedOffsets(coordinator, groupId, all);
  if (from === 'latest' && fixed.length === 0) return { fixed, fresh: await cluster.offsets(layout, all, 'end') };
  const rest = partitions.filter(({ partition }) => !fixed.some((each) => each.partition === partition));
  return { fixed, fresh: await cluster.offsets(layout, rest, 'start') };
}
