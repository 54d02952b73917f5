import type { OutgoingMessage } from '../../core/message.ts';
import { EMPTY_BATCH_BYTES, encodeBatch, encodeBody, recordBytes } from './batch-writer.ts';
import type { Cluster } from './cluster.ts';
import { TopicCache } from './topic-cache.ts';
import { brokerError, typeOf } from './faults.ts';
import { byTopic, flatten, groupBy, nameOf, type Partition, type Position } from './partitions.ts';
import type { Address } from './settings.ts';

const ROUND_BYTES = 8 * 1024 * 1024;
const REPLICATION_MS = 10_000;

/** Thrown for a record that exceeds its topic's `max.message.bytes`. Sending it again will not help. */
export class RecordTooLarge extends Error {
  override name = 'RecordTooLarge';
  readonly topic: string;
  readonly bytes: number;

  constructor(topic: string, bytes: number) {
    super(`A record of ${bytes} bytes is too large for topic ${topic}. Raise the topic's max.message.bytes.`);
    this.topic = topic;
    this.bytes = bytes;
  }
}

/** The records of one `send` call, which resolves when all of them have been acknowledged. */
interface PendingSend {
  /** `bytes` includes the header of a batch, because the topic's size limit applies to whole batches. */
  records: { message: OutgoingMessage; body: Buffer; bytes: number }[];
  unacknowledged: number;
  positions: Position[];
  resolve(positions: Position[]): void;
  reject(error: Error): void;
}

interface Queue extends Partition {
  records: { body: Buffer; send: PendingSend; index: number }[];
}

/** An encoded batch of the first `count` records of a queue. They stay in the queue until they are acknowledged. */
interface Batch extends Partition {
  queue: Queue;
  count: number;
  leader: Address;
  batch: Buffer;
}

/** Queues records by partition and writes them in batches. Calls to `flush` must not overlap, or order is lost. */
export class Outbox {
  readonly #cluster: Cluster;
  readonly #topics: TopicCache;
  #arrived: PendingSend[] = [];
  readonly #queues = new Map<string, Queue>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#topics = new TopicCache(cluster);
  }

  get empty(): boolean {
    return this.#arrived.length === 0 && this.#queues.size === 0;
  }

  add(messages: readonly OutgoingMessage[]): Promise<Position[]> {
    return new Promise((resolve, reject) => {
      if (messages.length === 0) return resolve([]);
      const records = messages.map((message) => {
        const body = encodeBody(message);
        return { message, body, bytes: EMPTY_BATCH_BYTES + recordBytes(body, 0) };
      });
      this.#arrived.push({ records, unacknowledged: records.length, positions: [], resolve, reject });
    });
  }

  rejectAll(error: Error): void {
    for (const { records } of this.#queues.values()) for (const { send } of records) send.reject(error);
    for (const send of this.#arrived) send.reject(error);
    this.#arrived = [];
    this.#queues.clear();
  }

  /** Sends up to one batch per partition. On failure it throws, and unacknowledged records stay for the next call. */
  async flush(): Promise<void> {
    const faults: unknown[] = [];
    const onFault = (error: unknown) => void faults.push(error);
    if (this.#arrived.length > 0) await this.#enqueue().catch(onFault);
    if (this.#queues.size > 0) await this.#write(onFault).catch(onFault);
    if (faults.length === 0) return;
    this.#topics.forgetLayout();
    throw faults[0];
  }

  /** Moves new sends into the partitions' queues. To keep order, it stops at the first whose topic is unavailable. */
  async #enqueue(): Promise<void> {
    const topics = this.#topics;
    const arrived = this.#arrived;
    const sends = arrived.slice();
    const largest = new Map<string, number>();
    for (const { records } of sends) {
      for (const { message, bytes } of records)
        largest.set(message.topic, Math.max(bytes, largest.get(message.topic) ?? 0));
    }
    const layout = await topics.layout([...largest.keys()]);
    for (const [topic, bytes] of largest) {
      // Before rejecting a record as too large, we read the limit again, since someone may have raised it.
      if (layout.count(topic) > 0 && !topics.fits(topic, bytes)) await topics.readLimit(topic);
    }
    if (arrived !== this.#arrived) return; // `rejectAll` ran during the lookups, so these sends are already rejected.

    let enqueued = 0;
    try {
      for (const send of sends) {
        for (const { message } of send.records) layout.require(message.topic);
        const tooLarge = send.records.find(({ message, bytes }) => topics.exceeds(message.topic, bytes));
        if (tooLarge) send.reject(new RecordTooLarge(tooLarge.message.topic, tooLarge.bytes));
        else {
          for (const [index, { message, body }] of send.records.entries()) {
            this.#queue(message.topic, topics.partitionFor(message, layout)).records.push({ body, send, index });
          }
        }
        enqueued++;
      }
    } finally {
      arrived.splice(0, enqueued);
    }
  }

  #queue(topic: string, partition: number): Queue {
    const name = nameOf({ topic, partition });
    let queue = this.#queues.get(name);
    if (!queue) this.#queues.set(name, (queue = { topic, partition, records: [] }));
    return queue;
  }

  async #write(onFault: (error: unknown) => void): Promise<void> {
    const layout = await this.#topics.layout(Array.from(this.#queues.values(), ({ topic }) => topic));
    const batches: Batch[] = [];
    let bytes = 0;
    for (const [name, queue] of Array.from(this.#queues)) {
      if (bytes >= ROUND_BYTES) break;
      // Moving this queue to the back lets the others go first next time, if this round runs out of room.
      this.#queues.delete(name);
      this.#queues.set(name, queue);
      try {
        const batch = this.#nextBatch(queue, layout.leader(queue));
        batches.push(batch);
        bytes += batch.batch.length;
      } catch (error) {
        onFault(error);
      }
    }

    const refused = new Set<PendingSend>();
    const toLeaders = groupBy(batches, ({ leader }) => leader);
    await Promise.all(Array.from(toLeaders, ([leader, led]) => this.#produce(leader, led, refused).catch(onFault)));
    for (const [name, queue] of this.#queues) {
      if (refused.size > 0) queue.records = queue.records.filter(({ send }) => !refused.has(send));
      if (queue.records.length === 0) this.#queues.delete(name);
    }
  }

  #nextBatch(queue: Queue, leader: Address): Batch {
    const { topic, partition } = queue;
    const limit = this.#topics.batchBytes(topic);
    const bodies: Buffer[] = [];
    let bytes: number = EMPTY_BATCH_BYTES;
    for (const { body } of queue.records) {
      bytes += recordBytes(body, bodies.length);
      if (bodies.length > 0 && bytes > limit) break;
      bodies.push(body);
    }
    return { topic, partition, queue, leader, count: bodies.length, batch: encodeBatch(bodies) };
  }

  async #produce(leader: Address, batches: Batch[], refused: Set<PendingSend>): Promise<void> {
    const request = { timeout: REPLICATION_MS, topics: byTopic(batches) };
    const reply = await this.#cluster.connection(leader).send('Produce', request, REPLICATION_MS / 2);
    const answers = flatten(reply.topics.map(({ topicName: topic, partitions }) => ({ topic, partitions })));
    const byName = new Map(answers.map((each) => [nameOf(each), each]));
    let fault: Error | undefined;
    for (const { queue, count, batch } of batches) {
      const { errorCode = -1, baseOffset } = byName.get(nameOf(queue)) ?? {};
      if (errorCode === 0) {
        let offset = Number(baseOffset);
        for (const { send, index } of queue.records.splice(0, count)) {
          send.positions[index] = { topic: queue.topic, partition: queue.partition, offset: offset++ };
          if (--send.unacknowledged === 0) send.resolve(send.positions);
        }
      } else if (['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'].includes(typeOf(errorCode))) {
        this.#topics.refused(queue.topic, batch.length);
        const alone = count === 1 ? queue.records[0]?.send : undefined;
        alone?.reject(new RecordTooLarge(queue.topic, batch.length));
        if (alone) refused.add(alone);
      } else fault ??= brokerError(errorCode, `write to topic ${queue.topic}`);
    }
    if (fault) throw fault;
  }
}
