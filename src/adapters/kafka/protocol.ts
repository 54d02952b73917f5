import type { Address } from './settings.ts';

interface Coded {
  errorCode: number;
}

type Topics<T> = { topic: string; partitions: (T & { partition: number })[] }[];
type Member = { groupId: string; memberId: string };

export interface AbortedTransaction {
  producerId: bigint;
  firstOffset: number;
}

export interface Fetched extends Coded {
  lastStableOffset: number;
  aborted: AbortedTransaction[];
  /** The raw record batches. The last one may be incomplete, if the fetch's size limit cut it short. */
  batches: Buffer;
}

/** The Kafka requests that we send, under kafkajs's names. Each reply lists only the fields that we read. */
export interface Api {
  Metadata(request: { topics: string[] }): {
    brokers: (Address & { nodeId: number })[];
    clusterId: string;
    controllerId: number;
    topicMetadata: {
      topic: string;
      topicId: string | undefined;
      topicErrorCode: number;
      partitionMetadata: { partitionId: number; leader: number; leaderEpoch: number; replicas: number[] }[];
    }[];
  };
  /** Asks the leader where, in its own log, the records of an earlier leader end. */
  OffsetForLeaderEpoch(request: {
    topic: string;
    partition: number;
    currentLeaderEpoch: number;
    leaderEpoch: number;
  }): Coded & { endOffset: number };
  ListOffsets(request: { isolationLevel: number; topics: Topics<{ timestamp: number }> }): {
    responses: Topics<Coded & { offset: string }>;
  };
  Fetch(request: {
    isolationLevel: number;
    maxWaitTime: number;
    minBytes: number;
    maxBytes: number;
    topics: Topics<{ fetchOffset: number; maxBytes: number; currentLeaderEpoch?: number }>;
  }): Coded & { responses: Topics<Fetched> };
  Produce(request: { timeout: number; topics: Topics<{ batch: Buffer }> }): {
    topics: { topicName: string; partitions: (Coded & { partition: number; baseOffset: string })[] }[];
  };

  GroupCoordinator(request: { groupId: string }): Coded & { coordinator: Address };
  JoinGroup(
    request: Member & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: 'consumer';
      groupProtocols: { name: string; metadata: Buffer }[];
    },
  ): Coded & { generationId: number; memberId: string; members: { memberId: string; memberMetadata: Buffer }[] };
  SyncGroup(
    request: Member & { generationId: number; groupAssignment: { memberId: string; memberAssignment: Buffer }[] },
  ): Coded & { memberAssignment: Buffer };
  Heartbeat(request: Member & { groupGenerationId: number }): Coded;
  LeaveGroup(request: Member): Coded;
  OffsetFetch(request: { groupId: string; topics: Topics<object> }): Coded & {
    responses: Topics<Coded & { offset: string; metadata: string | null }>;
  };
  OffsetCommit(
    request: Member & { groupGenerationId: number; topics: Topics<{ offset: number; metadata?: string }> },
  ): {
    responses: Topics<Coded>;
  };

  DescribeConfigs(request: { resources: { type: number; name: string; configNames: string[] }[] }): {
    resources: (Coded & { resourceName: string; configEntries: { configName: string; configValue: string }[] })[];
  };
  CreateTopics(request: {
    timeout: number;
    topics: {
      topic: string;
      numPartitions: number;
      replicationFactor: number;
      configEntries: { name: string; value: string }[];
    }[];
  }): { topicErrors: (Coded & { topic: string; errorMessage: string | null })[] };
  DeleteTopics(request: { timeout: number; topics: string[] }): { topicErrors: (Coded & { topic: string })[] };
}

export type Request<Name extends keyof Api> = Parameters<Api[Name]>[0];
/** `clientSideThrottleTime` is how many milliseconds the client must wait before its next request, for a quota. */
export type Reply<Name extends keyof Api> = ReturnType<Api[Name]> & { clientSideThrottleTime?: number };

export const READ_COMMITTED = 1;
