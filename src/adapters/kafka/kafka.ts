import type { Log } from '../../core/health.ts';
import type { Message } from '../../core/message.ts';
import { onAbort } from '../../core/waiting.ts';
import { Cluster } from './cluster.ts';
import { briefly, KafkaFault, refusal, typeOf } from './faults.ts';
import { committedOffsets, findCoordinator } from './group-offsets.ts';
import { nameOf, type Position } from './partitions.ts';
import { readTopic } from './read.ts';
import type { KafkaSettings } from './settings.ts';

export interface TopicDescription {
  partitions: number;
  /** -1 is unlimited. */
  retentionMs: number;
  /** -1 is unlimited. */
  retentionBytes: number;
  maxMessageBytes: number;
  cleanupPolicy: string;
}

export interface NewTopic {
  name: string;
  partitions: number;
  config?: Record<string, string>;
}

const DESCRIBED = ['retention.ms', 'retention.bytes', 'max.message.bytes', 'cleanup.policy'];

/** How long a cluster may take to act on a change of topics, or to set up its first group. */
const SETTLE_MS = 15_000;

/** A Kafka cluster. It connects on first use. Its calls fail within seconds, with a `UsageError`. */
export class Kafka {
  readonly #settings: KafkaSettings;
  readonly #log: Log;
  readonly #admin: Cluster;

  constructor(settings: KafkaSettings, log: Log) {
    this.#settings = settings;
    this.#log = log;
    this.#admin = new Cluster(settings, log);
  }

  /** Connections for one publisher, consumer or reader. They close with this object at the latest. */
  connect(): Cluster {
    const cluster = new Cluster(this.#settings, this.#log);
    onAbort(
      cluster.closed,
      onAbort(this.#admin.closed, () => cluster.close()),
    );
    return cluster;
  }

  /** Topics that do not exist are left out. */
  async describeTopics(names: readonly string[]): Promise<Map<string, TopicDescription>> {
    if (names.length === 0) return new Map();
    return briefly(async () => {
      const layout = await this.#admin.layout(names);
      const describe = async (name: string): Promise<[string, TopicDescription]> => {
        const config = await this.#admin.config(name, DESCRIBED);
        const description = {
          partitions: layout.count(name),
          retentionMs: Math.max(-1, Number(config['retention.ms'] ?? -1)),
          retentionBytes: Math.max(-1, Number(config['retention.bytes'] ?? -1)),
          maxMessageBytes: Number(config['max.message.bytes'] ?? -1),
          cleanupPolicy: config['cleanup.policy'] ?? 'delete',
        };
        return [name, description];
      };
      return new Map(await Promise.all(names.filter((name) => layout.exists(name)).map(describe)));
    });
  }

  /** Creates those that are missing and returns their names, once every partition's leader answers. */
  async createTopics(topics: readonly NewTopic[]): Promise<string[]> {
    if (topics.length === 0) return [];
    const names = topics.map(({ name }) => name);
    const created = new Set<string>();
    await briefly(async () => {
      const layout = await this.#admin.layout(names);
      const replicationFactor = Math.min(3, layout.brokers.length);
      // One replica may be down without stopping writes.
      const inSync = { 'min.insync.replicas': String(Math.max(1, replicationFactor - 1)) };
      const missing = topics
        .filter(({ name }) => !layout.exists(name))
        .map(({ name: topic, partitions: numPartitions, config }) => {
          const configEntries = Object.entries({ ...inSync, ...config }).map(([name, value]) => ({ name, value }));
          return { topic, numPartitions, replicationFactor, configEntries };
        });
      if (missing.length === 0) return;
      const request = { topics: missing, timeout: SETTLE_MS };
      const { topicErrors } = await this.#admin.link(layout.controller).send('CreateTopics', request, SETTLE_MS);
      for (const { topic, errorCode } of topicErrors) if (errorCode === 0) created.add(topic);
      const failed = topicErrors.find(({ errorCode }) => !['NONE', 'TOPIC_ALREADY_EXISTS'].includes(typeOf(errorCode)));
      if (failed) throw refusal(failed.errorCode, `create topic ${failed.topic}`, failed.errorMessage);
    });
    await briefly(() => this.#offsets(names, 'end'), SETTLE_MS);
    return names.filter((name) => created.has(name));
  }

  /** Topics that do not exist are passed over. */
  async deleteTopics(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    await briefly(async () => {
      const { controller } = await this.#admin.layout(names);
      const request = { topics: [...new Set(names)], timeout: SETTLE_MS };
      const { topicErrors } = await this.#admin.link(controller).send('DeleteTopics', request, SETTLE_MS);
      const failed = topicErrors.find(
        (each) => !['NONE', 'UNKNOWN_TOPIC_OR_PARTITION'].includes(typeOf(each.errorCode)),
      );
      if (failed) throw refusal(failed.errorCode, `delete topic ${failed.topic}`);
    });
    await briefly(async () => {
      const layout = await this.#admin.layout(names);
      const left = names.find((name) => layout.exists(name));
      if (left) throw new KafkaFault('PENDING', `Kafka is still deleting topic ${left}. Look again shortly.`, true);
    }, SETTLE_MS);
  }

  /** How many offsets the group has yet to commit. A partition that it has never committed counts in full. */
  async lag(group: string, topics: readonly string[]): Promise<number> {
    if (topics.length === 0) return 0;
    const starts = await briefly(() => this.#offsets(topics, 'start'));
    const committed = await briefly(
      async () => committedOffsets(this.#admin.link(await findCoordinator(this.#admin, group)), group, starts),
      SETTLE_MS / 3,
    );
    const done = new Map([...starts, ...committed].map((each) => [nameOf(each), each.offset]));
    const ends = await briefly(() => this.#offsets(topics, 'end'));
    return ends.reduce((sum, end) => sum + Math.max(0, end.offset - (done.get(nameOf(end)) ?? 0)), 0);
  }

  /** For each partition, the offset after its last committed record. */
  async endOffsets(topic: string): Promise<Map<number, string>> {
    const ends = await briefly(() => this.#offsets([topic], 'end'));
    return new Map(ends.sort((a, b) => a.partition - b.partition).map((end) => [end.partition, String(end.offset)]));
  }

  /**
   * The committed records that the topic holds when iteration starts, in order within each partition, with no group.
   * A partition is read from its offset in `from`, or from its oldest record if it has none there or that is later.
   */
  async *read(
    topic: string,
    options: { from?: ReadonlyMap<number, string>; signal?: AbortSignal } = {},
  ): AsyncIterable<Message[]> {
    const cluster = this.connect();
    const forget = options.signal && onAbort(options.signal, () => cluster.close());
    try {
      yield* readTopic(cluster, topic, options.from);
    } catch (error) {
      options.signal?.throwIfAborted();
      throw error;
    } finally {
      forget?.();
      cluster.close();
    }
  }

  async close(): Promise<void> {
    this.#admin.close();
  }

  async #offsets(topics: readonly string[], edge: 'start' | 'end'): Promise<Position[]> {
    const layout = await this.#admin.layout(topics);
    const partitions = [...new Set(topics)].flatMap((topic) => layout.partitions(topic));
    return this.#admin.offsets(layout, partitions, edge);
  }
}
