export interface Partition {
  topic: string;
  partition: number;
}

/** An offset fits in a number: at a million records a second, a partition takes 285 years to reach 2^53. */
export interface Position extends Partition {
  offset: number;
}

export function nameOf({ topic, partition }: Partition): string {
  return `${topic}[${partition}]`;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Groups partitions under their topics, which is the shape that Kafka's requests take. */
export function byTopic<T extends Partition>(partitions: Iterable<T>): { topic: string; partitions: T[] }[] {
  return Array.from(
    groupBy(partitions, (each) => each.topic),
    ([topic, each]) => ({ topic, partitions: each }),
  );
}

/** Flattens a reply's partitions, which are grouped under their topics, into one flat list. */
export function flatten<T>(topics: { topic: string; partitions: T[] }[]): (T & { topic: string })[] {
  return topics.flatMap(({ topic, partitions }) => partitions.map((each) => ({ topic, ...each })));
}

/** Hashes a key with MurmurHash2 exactly as Kafka's Java producer does, so that both pick the same partition. */
export function partitionOfKey(key: Buffer, partitions: number): number {
  const mix = (value: number) => Math.imul(value, 0x5bd1e995);
  const tail = key.length % 4;
  let hash = 0x9747b28c ^ key.length;
  for (let at = 0; at < key.length - tail; at += 4) {
    const word = mix(key.readInt32LE(at));
    hash = mix(hash) ^ mix(word ^ (word >>> 24));
  }
  if (tail > 0) hash = mix(hash ^ key.readUIntLE(key.length - tail, tail));
  hash = mix(hash ^ (hash >>> 13));
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitions;
}
