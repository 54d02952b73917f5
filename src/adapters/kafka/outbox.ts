import type { OutgoingMessage } from '../../core/message.ts';
import { EMPTY_BATCH_BYTES, encodeBatch, encodeBody, recordBytes } from './batch-writer.ts';
import type { Cluster } from './cluster.ts';
import { Destinations } from './destinations.ts';
import { refusal, typeOf } from './faults.ts';
import { byTopic, flatten, groupBy, nameOf, type Partition } from './partitions.ts';
import type { Address } from './settings.ts';

const ROUND_BYTES = 8 * 1024 * 1024;
const REPLICATION_MS = 10_000;

/** A record that its topic's `max.message.bytes` does not allow. Sending it again will not help. */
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

interface Parcel {
  /** `bytes` is the size of a batch that holds only this record. */
  records: { message: OutgoingMessage; body: Buffer; bytes: number }[];
  unacknowledged: number;
  resolve(): void;
  reject(error: Error): void;
}

interface Queue extends Partition {
  records: { body: Buffer; parcel: Parcel }[];
}

/** The first `count` records of a queue, on their way. */
interface Batch extends Partition {
  queue: Queue;
  count: number;
  leader: Address;
  batch: Buffer;
}

/** Records waiting to be written, in order for each partition. The caller runs one `flush` at a time. */
export class Outbox {
  readonly #cluster: Cluster;
  readonly #destinations: Destinations;
  #arrived: Parcel[] = [];
  readonly #queues = new Map<string, Queue>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#destinations = new Destinations(cluster);
  }

  get empty(): boolean {
    return this.#arrived.length === 0 && this.#queues.size === 0;
  }

  /** Resolves when every record has been acknowledged. */
  add(messages: readonly OutgoingMessage[]): Promise<void> {
    return new Promise((resolve, reject) => {
      if (messages.length === 0) return resolve();
      const records = messages.map((message) => {
        const body = encodeBody(message);
        return { message, body, bytes: EMPTY_BATCH_BYTES + recordBytes(body, 0) };
      });
      this.#arrived.push({ records, unacknowledged: records.length, resolve, reject });
    });
  }

  rejectAll(error: Error): void {
    for (const { records } of this.#queues.values()) for (const { parcel } of records) parcel.reject(error);
    for (const parcel of this.#arrived) parcel.reject(error);
    this.#arrived = [];
    this.#queues.clear();
  }

  /** Sends one batch for each partition. Throws the first fault, and keeps whatever was not acknowledged. */
  async flush(): Promise<void> {
    const faults: unknown[] = [];
    const note = (error: unknown) => void faults.push(error);
    if (this.#arrived.length > 0) await this.#admit().catch(note);
    if (this.#queues.size > 0) await this.#write(note).catch(note);
    if (faults.length === 0) return;
    this.#destinations.forgetLayout();
    throw faults[0];
  }

  /** Moves parcels to their partitions' queues. One that cannot be placed yet holds back those behind it. */
  async #admit(): Promise<void> {
    const destinations = this.#destinations;
    const arrived = this.#arrived;
    const parcels = arrived.slice();
    const largest = new Map<string, number>();
    for (const { records } of parcels) {
      for (const { message, bytes } of records)
        largest.set(message.topic, Math.max(bytes, largest.get(message.topic) ?? 0));
    }
    const layout = await destinations.layout([...largest.keys()]);
    for (const [topic, bytes] of largest) {
      // A limit is read again before it refuses a record, as it may have been raised.
      if (layout.count(topic) > 0 && !destinations.fits(topic, bytes)) await destinations.readLimit(topic);
    }
    if (arrived !== this.#arrived) return;

    let admitted = 0;
    try {
      for (const parcel of parcels) {
        for (const { message } of parcel.records) layout.require(message.topic);
        const tooLarge = parcel.records.find(({ message, bytes }) => destinations.exceeds(message.topic, bytes));
        if (tooLarge) parcel.reject(new RecordTooLarge(tooLarge.message.topic, tooLarge.bytes));
        else {
          for (const { message, body } of parcel.records) {
            this.#queue(message.topic, destinations.partitionFor(message, layout)).records.push({ body, parcel });
          }
        }
        admitted++;
      }
    } finally {
      arrived.splice(0, admitted);
    }
  }

  #queue(topic: string, partition: number): Queue {
    const name = nameOf({ topic, partition });
    let queue = this.#queues.get(name);
    if (!queue) this.#queues.set(name, (queue = { topic, partition, records: [] }));
    return queue;
  }

  async #write(note: (error: unknown) => void): Promise<void> {
    const layout = await this.#destinations.layout(Array.from(this.#queues.values(), ({ topic }) => topic));
    const batches: Batch[] = [];
    let bytes = 0;
    for (const [name, queue] of Array.from(this.#queues)) {
      if (bytes >= ROUND_BYTES) break;
      // To the back, so that full rounds cannot starve the others.
      this.#queues.delete(name);
      this.#queues.set(name, queue);
      try {
        const batch = this.#nextBatch(queue, layout.leader(queue));
        batches.push(batch);
        bytes += batch.batch.length;
      } catch (error) {
        note(error);
      }
    }

    const refused = new Set<Parcel>();
    const toLeaders = groupBy(batches, ({ leader }) => leader);
    await Promise.all(Array.from(toLeaders, ([leader, led]) => this.#produce(leader, led, refused).catch(note)));
    for (const [name, queue] of this.#queues) {
      if (refused.size > 0) queue.records = queue.records.filter(({ parcel }) => !refused.has(parcel));
      if (queue.records.length === 0) this.#queues.delete(name);
    }
  }

  #nextBatch(queue: Queue, leader: Address): Batch {
    const { topic, partition } = queue;
    const limit = this.#destinations.batchBytes(topic);
    const bodies: Buffer[] = [];
    let bytes: number = EMPTY_BATCH_BYTES;
    for (const { body } of queue.records) {
      bytes += recordBytes(body, bodies.length);
      if (bodies.length > 0 && bytes > limit) break;
      bodies.push(body);
    }
    return { topic, partition, queue, leader, count: bodies.length, batch: encodeBatch(bodies) };
  }

  async #produce(leader: Address, batches: Batch[], refused: Set<Parcel>): Promise<void> {
    const request = { timeout: REPLICATION_MS, topics: byTopic(batches) };
    const reply = await this.#cluster.link(leader).send('Produce', request, REPLICATION_MS / 2);
    const answers = flatten(reply.topics.map(({ topicName: topic, partitions }) => ({ topic, partitions })));
    const errorCodes = new Map(answers.map((each) => [nameOf(each), each.errorCode]));
    let fault: Error | undefined;
    for (const { queue, count, batch } of batches) {
      const errorCode = errorCodes.get(nameOf(queue)) ?? -1;
      if (errorCode === 0) {
        for (const { parcel } of queue.records.splice(0, count)) if (--parcel.unacknowledged === 0) parcel.resolve();
      } else if (['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'].includes(typeOf(errorCode))) {
        this.#destinations.refused(queue.topic, batch.length);
        const alone = count === 1 ? queue.records[0]?.parcel : undefined;
        alone?.reject(new RecordTooLarge(queue.topic, batch.length));
        if (alone) refused.add(alone);
      } else fault ??= refusal(errorCode, `write to topic ${queue.topic}`);
    }
    if (fault) throw fault;
  }
}
