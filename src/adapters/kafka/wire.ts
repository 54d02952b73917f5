// The few requests and replies that we encode ourselves, because kafkajs lacks them or loses what we need of them.
import type { Reply, Request } from './protocol.ts';

export interface Encoder {
  writeInt8(value: number): this;
  writeInt16(value: number): this;
  writeInt32(value: number): this;
  writeUVarInt(value: number): this;
  writeString(value: string | null): this;
  writeBytes(value: Buffer): this;
  writeBuffer(value: Buffer): this;
}
export interface Decoder {
  readInt16(): number;
  readInt32(): number;
  readInt64(): bigint;
  readUVarInt(): number;
  readString(): string;
  readBytes(length?: number): Buffer | null;
  readArray<T>(read: () => T): T[];
  forward(bytes: number): void;
}

/** Encodes a Produce request (versions 3 to 7). kafkajs's encoder cannot take batches that are already encoded. */
export function encodeProduce(out: Encoder, { timeout, topics }: Request<'Produce'>): Encoder {
  const [transactionalId, allReplicas] = [null, -1];
  out.writeString(transactionalId).writeInt16(allReplicas).writeInt32(timeout).writeInt32(topics.length);
  for (const { topic, partitions } of topics) {
    out.writeString(topic).writeInt32(partitions.length);
    for (const { partition, batch } of partitions) out.writeInt32(partition).writeBytes(batch);
  }
  return out;
}

/** Decodes a Fetch reply (version 11). The batches stay as bytes, so that records are decoded only when needed. */
export function decodeFetch(from: Decoder): Reply<'Fetch'> {
  const readPartition = () => {
    const [partition, errorCode] = [from.readInt32(), from.readInt16()];
    from.forward(8); // Skip the high watermark.
    const lastStableOffset = Number(from.readInt64());
    from.forward(8); // Skip the log start offset.
    const aborted = from.readArray(() => ({ producerId: from.readInt64(), firstOffset: Number(from.readInt64()) }));
    from.forward(4); // Skip the preferred read replica.
    return { partition, errorCode, lastStableOffset, aborted, batches: from.readBytes() ?? Buffer.alloc(0) };
  };
  const [clientSideThrottleTime, errorCode] = [from.readInt32(), from.readInt16()];
  from.forward(4); // Skip the fetch session id.
  const responses = from.readArray(() => ({ topic: from.readString(), partitions: from.readArray(readPartition) }));
  return { clientSideThrottleTime, errorCode, responses };
}

/** Version 7 of Metadata adds leader epochs. Version 10, from Kafka 2.8, adds topic ids and has a compact encoding. */
export const METADATA = { withEpochs: 7, withTopicIds: 10 };
const NO_TOPIC_ID = Buffer.alloc(16);

export function encodeMetadata(out: Encoder, { topics }: Request<'Metadata'>, version: number): Encoder {
  const [noTags, no] = [0, 0];
  if (version === METADATA.withEpochs) {
    out.writeInt32(topics.length);
    for (const topic of topics) out.writeString(topic);
    return out.writeInt8(no); // Do not create missing topics.
  }
  // The first tags end the request's header, which kafkajs writes in the older form.
  out.writeInt8(noTags).writeUVarInt(topics.length + 1);
  for (const name of topics.map((topic) => Buffer.from(topic))) {
    out.writeBuffer(NO_TOPIC_ID).writeUVarInt(name.length + 1);
    out.writeBuffer(name).writeInt8(noTags);
  }
  // Do not create missing topics, nor list this user's rights on the cluster or the topics.
  return out.writeInt8(no).writeInt8(no).writeInt8(no).writeInt8(noTags);
}

export function decodeMetadata(from: Decoder, version: number): Reply<'Metadata'> {
  const isCompact = version === METADATA.withTopicIds;
  const int = () => from.readInt32();
  const compactLength = () => Math.max(0, from.readUVarInt() - 1);
  const text = () => (isCompact ? String(from.readBytes(compactLength())) : from.readString());
  const list = <T>(read: () => T) => (isCompact ? Array.from({ length: compactLength() }, read) : from.readArray(read));
  const skipTags = () => {
    for (let left = isCompact ? from.readUVarInt() : 0; left > 0; left--) {
      from.readUVarInt();
      from.forward(from.readUVarInt());
    }
  };
  const readBroker = () => {
    const [nodeId, host, port] = [int(), text(), int()];
    text(); // Skip the rack.
    skipTags();
    return { nodeId, host, port };
  };
  const readPartition = () => {
    from.forward(2); // Skip the error code, which adds nothing to a leader of -1.
    const [partitionId, leader, leaderEpoch, replicas] = [int(), int(), int(), list(int)];
    list(int); // Skip the replicas that are in sync,
    list(int); // and those that are offline.
    skipTags();
    return { partitionId, leader, leaderEpoch, replicas };
  };
  const readTopic = () => {
    const [topicErrorCode, topic] = [from.readInt16(), text()];
    const id = isCompact ? from.readBytes(NO_TOPIC_ID.length) : null;
    from.forward(1); // Skip whether it is internal.
    const partitionMetadata = list(readPartition);
    if (isCompact) from.forward(4); // Skip the user's rights.
    skipTags();
    const topicId = id && !id.equals(NO_TOPIC_ID) ? id.toString('base64url') : undefined;
    return { topicErrorCode, topic, topicId, partitionMetadata };
  };
  skipTags();
  const [clientSideThrottleTime, brokers, clusterId, controllerId] = [int(), list(readBroker), text(), int()];
  return { clientSideThrottleTime, brokers, clusterId, controllerId, topicMetadata: list(readTopic) };
}

export const OFFSET_FOR_LEADER_EPOCH_VERSION = 3;

export function encodeEpochEnd(out: Encoder, request: Request<'OffsetForLeaderEpoch'>): Encoder {
  const [notAReplica, one] = [-1, 1];
  out.writeInt32(notAReplica).writeInt32(one).writeString(request.topic).writeInt32(one);
  return out.writeInt32(request.partition).writeInt32(request.currentLeaderEpoch).writeInt32(request.leaderEpoch);
}

/** The request names one partition, so the reply has one too. */
export function decodeEpochEnd(from: Decoder): Reply<'OffsetForLeaderEpoch'> {
  const clientSideThrottleTime = from.readInt32();
  from.forward(4); // Skip the number of topics,
  from.readString(); // the topic,
  from.forward(4); // and its number of partitions.
  const errorCode = from.readInt16();
  from.forward(8); // Skip the partition and the epoch.
  return { clientSideThrottleTime, errorCode, endOffset: Number(from.readInt64()) };
}
