import type { OutgoingMessage } from '../../core/message.ts';
import type { Cluster, Layout } from './cluster.ts';
import { partitionOfKey } from './partitions.ts';

const BATCH_BYTES = 1024 * 1024;
const CACHE_MS = 60_000;

interface Limits {
  /** The topic's `max.message.bytes`, or Infinity if we do not know it, as when this user may not read it. */
  recordBytes: number;
  batchBytes: number;
  readAt: number;
}

/** Caches the partitions, leaders and size limits of the topics being written to, so most writes need no lookup. */
export class TopicCache {
  readonly #cluster: Cluster;
  readonly #limits = new Map<string, Limits>();
  readonly #refreshes = new Map<string, Promise<Layout>>();
  #layout: Layout | undefined;
  #layoutAt = 0;
  #roundRobin = Math.floor(Math.random() * 1024);

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  async layout(topics: string[]): Promise<Layout> {
    const known = performance.now() - this.#layoutAt < CACHE_MS ? this.#layout : undefined;
    if (known && topics.every((topic) => known.count(topic) > 0)) return known;
    return this.#read(topics, false);
  }

  /** Looks up the leaders again. Partitions that fail together share one lookup, and the others keep using the cache. */
  refresh(topic: string, askNext: boolean): Promise<Layout> {
    const lookup =
      this.#refreshes.get(topic) ?? this.#read([topic], askNext).finally(() => this.#refreshes.delete(topic));
    this.#refreshes.set(topic, lookup);
    return lookup;
  }

  async #read(topics: string[], askNext: boolean): Promise<Layout> {
    this.#layout = await this.#cluster.layout([...topics, ...this.#limits.keys()], { askNext });
    this.#layoutAt = performance.now();
    return this.#layout;
  }

  /** Hashes the key (or else the route) as Java's producer does. Records with neither are spread round-robin. */
  partitionFor({ topic, key, route }: OutgoingMessage, layout: Layout): number {
    const by = key ?? (route === undefined ? undefined : Buffer.from(route));
    return by ? partitionOfKey(by, layout.count(topic)) : this.#roundRobin++ % layout.count(topic);
  }

  /** True only if the topic's size limit was read recently and allows a batch of this size. */
  fits(topic: string, bytes: number): boolean {
    const limits = this.#limits.get(topic);
    return limits !== undefined && bytes <= limits.recordBytes && performance.now() - limits.readAt < CACHE_MS;
  }

  exceeds(topic: string, bytes: number): boolean {
    return bytes > (this.#limits.get(topic)?.recordBytes ?? Infinity);
  }

  batchBytes(topic: string): number {
    return this.#limits.get(topic)?.batchBytes ?? BATCH_BYTES;
  }

  async readLimit(topic: string): Promise<void> {
    // A user may write without being allowed to read configs. We then learn the limit from refused batches.
    const config = await this.#cluster.config(topic, ['max.message.bytes']);
    const recordBytes = Number(config['max.message.bytes'] ?? Infinity);
    const batchBytes = recordBytes === Infinity ? this.batchBytes(topic) : Math.min(BATCH_BYTES, recordBytes);
    this.#limits.set(topic, { recordBytes, batchBytes, readAt: performance.now() });
  }

  /** Halves the batch size after the broker refused a batch as too large, and forgets the limit, which was wrong. */
  refused(topic: string, bytes: number): void {
    const batchBytes = Math.min(this.batchBytes(topic), bytes >> 1);
    this.#limits.set(topic, { recordBytes: Infinity, batchBytes, readAt: -Infinity });
  }
}
