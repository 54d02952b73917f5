import { groupProtocol } from './kafkajs.ts';
import { byTopic, nameOf, type Partition } from './partitions.ts';

export const ASSIGNOR = 'intentgate-sticky';

export interface Subscriber {
  memberId: string;
  topics: string[];
  owned: Partition[];
}

/**
 * Spreads each topic evenly over the members that read it, and moves as few partitions as that allows: a partition
 * that moves loses its work in progress.
 */
export function assign(members: Subscriber[], partitionCount: (topic: string) => number): Map<string, Partition[]> {
  const shares = members.map((member) => ({
    ...member,
    has: new Set(member.owned.map(nameOf)),
    gets: [] as Partition[],
  }));
  for (const topic of new Set(members.flatMap(({ topics }) => topics))) {
    const free = new Set(Array.from({ length: partitionCount(topic) }, (_, partition) => ({ topic, partition })));
    const readers = shares
      .filter(({ topics }) => topics.includes(topic))
      .map(({ has, gets }) => ({ gets, room: 0, kept: [...free].filter((each) => has.has(nameOf(each))) }));

    // The odd partitions go to those who already have more than the even share, and then to the least loaded.
    const even = Math.floor(free.size / readers.length);
    const odd = free.size % readers.length;
    readers.sort(
      (a, b) => Number(b.kept.length > even) - Number(a.kept.length > even) || a.gets.length - b.gets.length,
    );
    readers.forEach((reader, rank) => (reader.room = even + (rank < odd ? 1 : 0)));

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
  return new Map(shares.map(({ memberId, gets }) => [memberId, gets]));
}

// Both messages are in the standard consumer format, so brokers and Kafka's own tools can read them.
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
