import type { Log } from '../../core/health.ts';
import type { Message } from '../../core/message.ts';
import { Admin } from './admin.ts';
import { Cluster } from './cluster.ts';
import { withRetries } from './faults.ts';
import { hasStartingPoint, type ProgressStore } from './partition-starts.ts';
import type { Position } from './partitions.ts';
import { RecordLookup } from './record-lookup.ts';
import type { KafkaSettings } from './settings.ts';
import { readTopic, type ReadOptions } from './topic-reader.ts';

/** The entry point to a Kafka cluster. It connects on first use. Closing it closes every client made from it. */
export class Kafka extends Admin {
  readonly #mirrorPrefix: string;
  #lookup: RecordLookup | undefined;

  constructor(settings: KafkaSettings, log: Log) {
    super(new Cluster(settings, log));
    this.#mirrorPrefix = settings.mirrorPrefix ?? '';
  }

  /** The cluster's id and the mirror's prefix, which together say whose offsets this client sees. */
  async clusterName(): Promise<string> {
    const { clusterId } = await withRetries(() => this.cluster.layout(['__consumer_offsets']));
    return `${clusterId}/${this.#mirrorPrefix}`;
  }

  /** Whether these topics are copies that may lack the last records of their originals. */
  get mirrorWasBehind(): boolean {
    return this.cluster.mirrorWasBehind;
  }

  /** Whether a group would start on the topic at offsets that it has been given or has reached on this cluster. */
  hasStartingPoint(group: string, topic: string, store: ProgressStore): Promise<boolean> {
    return withRetries(() => hasStartingPoint(this.cluster, group, topic, store));
  }

  /** Gives one of this folder's clients its own connections, so that it cannot delay or disconnect another. */
  connect(): Cluster {
    return this.cluster.child();
  }

  async *read(topic: string, options: ReadOptions = {}): AsyncIterable<Message[]> {
    yield* readTopic(this.connect(), topic, options);
  }

  /** The record at a position, or `undefined` if retention has deleted it. */
  recordAt(position: Position): Promise<Message | undefined> {
    return (this.#lookup ??= new RecordLookup(this.connect())).get(position);
  }

  async close(): Promise<void> {
    this.cluster.close();
  }
}
