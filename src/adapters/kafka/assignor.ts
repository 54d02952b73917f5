import { groupProtocol } from './kafkajs.ts';
import { byTopic, nameOf, type Partition } from './partitions.ts';

export const ASSIGNOR = 'intentgate-sticky';

export interface Subscriber {
  memberId: string;
  topics: string[];
  owned: Partition[];
}

/**
 * Spreads each topic's partitions evenly over its subscribers. Members keep the partitions they own where possible,
 * because the unfinished work on a partition is lost when it moves.
 */
export function assign(members: Subscriber[], partitionCount: (topic: string) => number): Map<string, Partition[]> {
  const plans = members.map((member) => ({
    ...member,
    has: new Set(member.owned.map(nameOf)),
    gets: [] as Partition[],
  }));
  for (const topic of new Set(members.flatMap(({ topics }) => topics))) {
    const free = new Set(Array.from({ length: partitionCount(topic) }, (_, partition) => ({ topic, partition })));
    const readers = plans
      .filter(({ topics }) => topics.includes(topic))
      .map(({ has, gets }) => ({ gets, room: 0, kept: [...free].filter((each) => has.has(nameOf(each))) }));

    // Leftover partitions go first to members that already own extra ones, so fewer move, then to the least loaded.
    const even = Math.floor(free.size / readers.length);
    const leftover = free.size % readers.length;
    readers.sort(
      (a, b) => Number(b.kept.length > even) - Number(a.kept.length > even) || a.gets.length - b.gets.length,
    );
    readers.forEach((reader, rank) => (reader.room = even + (rank < leftover ? 1 : 0)));

    const give = (reader: (typeof readers)[number], candidates: Iterable<Partition>) => {
      for (const each of candidates) {
        if (reader.room === 0) return;
        if (!free.delete(each)) continue;
        reader.gets.push(each);
        reader.room--;
      }
    };
    for (const reader of readers) give(reader, reader.kept);
    for (const reader of readers) give(reader, free);
  }
  return new Map(plans.map(({ memberId, gets }) => [memberId, gets]));
}

// Subscriptions and assignments use the standard consumer format, so that brokers and Kafka's tools can read them.
const { MemberAssignment, MemberMetadata } = groupProtocol;

export function encodeAssignment(partitions: Partition[]): Buffer {
  const numbers = byTopic(partitions).map((each) => [each.topic, each.partitions.map(({ partition }) => partition)]);
  return MemberAssignment.encode({ version: 0, assignment: Object.fromEntries(numbers), userData: Buffer.alloc(0) });
}

export function decodeAssignment(bytes: Buffer): Partition[] {
  return Object.entries(MemberAssignment.decode(bytes)?.assignment ?? {}).flatMap(([topic, partitions]) =>
    partitions.map((partition) => ({ topic, partition })),
  );
}

export function encodeSubscription(topics: string[], owned: Partition[]): Buffer {
  return MemberMetadata.encode({ version: 0, topics, userData: encodeAssignment(owned) });
}

export function decodeSubscription(member: { memberId: string; memberMetadata: Buffer }): Subscriber {
  const { topics = [], userData = Buffer.alloc(0) } = MemberMetadata.decode(member.memberMetadata) ?? {};
  return { memberId: member.memberId, topics, owned: decodeAssignment(userData) };
}
