import type { Message } from '../../core/message.ts';
import { committedRecords, soundBatches } from './batch-reader.ts';
import { CodecError } from './codecs.ts';
import { KafkaFault } from './faults.ts';
import { nameOf, type Position } from './partitions.ts';
import type { Fetched } from './protocol.ts';

/** Roughly the memory that a record takes. A header costs far more as objects than on the wire. */
export function weightOf({ key, value, headers }: Message): number {
  let bytes = (key?.length ?? 0) + (value?.length ?? 0);
  for (const header of headers) bytes += 160 + header[0].length + (header[1]?.length ?? 0);
  return bytes;
}

interface Chunk {
  records: Iterator<Message, void>;
  bytes: number;
  offsetAfter: number;
}

/** A place in one partition, and what has been fetched beyond it. A `Fetcher` fills it. */
export class Cursor {
  readonly topic: string;
  readonly partition: number;
  /** Everything below this has been returned by `next`, or is not a committed record. */
  position: number;
  fetchOffset: number;
  /** The partition's end, when last seen. */
  end: number;
  /** Bytes that have been fetched and not begun on. */
  waitingBytes = 0;
  /** Why nothing more will be fetched. */
  stopped: KafkaFault | undefined;
  /** Called when `waitingBytes` falls. */
  onRoom = () => {};
  onStop: (fault: KafkaFault) => void = () => {};
  readonly #until: number;
  readonly #waiting: Chunk[] = [];
  #current: Chunk | undefined;

  constructor({ topic, partition, offset }: Position, until = Infinity) {
    this.topic = topic;
    this.partition = partition;
    this.position = this.fetchOffset = this.end = offset;
    this.#until = until;
  }

  get done(): boolean {
    return this.position >= this.#until;
  }

  get needsFetching(): boolean {
    return !this.stopped && this.fetchOffset < this.#until;
  }

  /** Whether `next` may have a record, or a gap to step over. */
  get ready(): boolean {
    return this.#current !== undefined || this.#waiting.length > 0;
  }

  /** The next record that has been fetched, if there is one. */
  next(): Message | undefined {
    try {
      for (let chunk; !this.done && (chunk = this.#current ??= this.#begin());) {
        const { value: message } = chunk.records.next();
        if (message) {
          this.position = Number(message.offset) + 1;
          return this.position <= this.#until ? message : undefined;
        }
        this.position = chunk.offsetAfter;
        this.#current = undefined;
      }
    } catch (error) {
      this.#current = undefined;
      this.#waiting.length = 0;
      this.#unreadable(this.position, error instanceof CodecError ? error.message : 'its records are malformed');
    }
    return undefined;
  }

  accept({ batches, aborted, lastStableOffset }: Fetched): void {
    if (this.stopped) return;
    this.end = Math.max(this.end, lastStableOffset);
    const { length, offsetAfter, damaged } = soundBatches(batches);
    if (offsetAfter > this.fetchOffset) {
      const from = { topic: this.topic, partition: this.partition, offset: this.fetchOffset };
      // A copy, so that a slow partition does not keep the other partitions' bytes alive.
      const records = committedRecords(Buffer.from(batches.subarray(0, length)), aborted, from);
      this.#waiting.push({ records, bytes: length, offsetAfter });
      this.waitingBytes += length;
      this.fetchOffset = offsetAfter;
    }
    if (damaged) this.#unreadable(this.fetchOffset, 'it is damaged, or in a format older than Kafka 0.11');
  }

  outOfRange(): void {
    const cause = 'retention has deleted records that were not read, or the topic was truncated or made again';
    const message = `Offset ${this.fetchOffset} of ${nameOf(this)} is out of range: ${cause}.`;
    this.onStop((this.stopped = new KafkaFault('OFFSET_OUT_OF_RANGE', message)));
  }

  #begin(): Chunk | undefined {
    const chunk = this.#waiting.shift();
    if (chunk) {
      this.waitingBytes -= chunk.bytes;
      this.onRoom();
    }
    return chunk;
  }

  #unreadable(offset: number, cause: string): void {
    const message = `A batch of ${nameOf(this)} at or after offset ${offset} cannot be read: ${cause}.`;
    this.onStop((this.stopped = new KafkaFault('UNREADABLE', message)));
  }
}
