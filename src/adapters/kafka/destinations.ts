import type { OutgoingMessage } from '../../core/message.ts';
import type { Cluster, Layout } from './cluster.ts';
import { asFault } from './faults.ts';
import { partitionOfKey } from './partitions.ts';

const BATCH_BYTES = 1024 * 1024;
const LIFE_MS = 60_000;

interface Limits {
  /** `max.message.bytes`, or Infinity if this user may not see it. */
  recordBytes: number;
  batchBytes: number;
  readAt: number;
}

/** What a writer knows of its topics: their partitions, leaders and size limits. */
export class Destinations {
  readonly #cluster: Cluster;
  readonly #limits = new Map<string, Limits>();
  #layout: Layout | undefined;
  #layoutAt = 0;
  #spread = Math.floor(Math.random() * 1024);

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  async layout(topics: string[]): Promise<Layout> {
    const known = performance.now() - this.#layoutAt < LIFE_MS ? this.#layout : undefined;
    if (known && topics.every((topic) => known.count(topic) > 0)) return known;
    this.#layout = await this.#cluster.layout([...topics, ...this.#limits.keys()]);
    this.#layoutAt = performance.now();
    return this.#layout;
  }

  forgetLayout(): void {
    this.#layout = undefined;
  }

  /** Keys go where Java's producer sends them. Records with neither key nor route take the partitions in turn. */
  partitionFor({ topic, key, route }: OutgoingMessage, layout: Layout): number {
    const by = key ?? (route === undefined ? undefined : Buffer.from(route));
    return by ? partitionOfKey(by, layout.count(topic)) : this.#spread++ % layout.count(topic);
  }

  /** Whether a batch of this size is within a limit that was read lately. */
  fits(topic: string, bytes: number): boolean {
    const limits = this.#limits.get(topic);
    return limits !== undefined && bytes <= limits.recordBytes && performance.now() - limits.readAt < LIFE_MS;
  }

  exceeds(topic: string, bytes: number): boolean {
    return bytes > (this.#limits.get(topic)?.recordBytes ?? Infinity);
  }

  batchBytes(topic: string): number {
    return this.#limits.get(topic)?.batchBytes ?? BATCH_BYTES;
  }

  async readLimit(topic: string): Promise<void> {
    const config = await this.#cluster.config(topic, ['max.message.bytes']).catch((error: unknown) => {
      // Writing needs no DescribeConfigs ACL. Without it, the limit is learnt from refusals.
      if (asFault(error).type !== 'TOPIC_AUTHORIZATION_FAILED') throw error;
    });
    const recordBytes = Number(config?.['max.message.bytes'] ?? Infinity);
    const batchBytes = recordBytes === Infinity ? this.batchBytes(topic) : Math.min(BATCH_BYTES, recordBytes);
    this.#limits.set(topic, { recordBytes, batchBytes, readAt: performance.now() });
  }

  /** The broker refused a batch of this size, so the limit is hidden or has been lowered. */
  refused(topic: string, bytes: number): void {
    const batchBytes = Math.min(this.batchBytes(topic), bytes >> 1);
    this.#limits.set(topic, { recordBytes: Infinity, batchBytes, readAt: -Infinity });
  }
}
