import type { Message } from '../../core/message.ts';
import { committedRecords, validBatches } from './batch-reader.ts';
import { CodecError } from './codecs.ts';
import { KafkaFault } from './faults.ts';
import { nameOf, type Position } from './partitions.ts';
import type { Fetched } from './protocol.ts';

/** Estimates a record's memory use. Each header adds 160 bytes for the JavaScript objects that represent it. */
export function estimatedBytes({ key, value, headers }: Message): number {
  let bytes = (key?.length ?? 0) + (value?.length ?? 0);
  for (const header of headers) bytes += 160 + header[0].length + (header[1]?.length ?? 0);
  return bytes;
}

interface Chunk {
  records: Iterator<Message, void>;
  bytes: number;
  offsetAfter: number;
}

/** The records of one partition, in offset order. They are fetched in the background. */
interface Records {
  /** Every offset below this was either returned by `next` or has nothing to deliver, like an aborted record. */
  readonly position: number;
  /** The partition's end offset, as the broker last reported it. */
  readonly end: number;
  /** Whether fetched data is waiting. `next` can still return nothing, if that data has no record to deliver. */
  readonly ready: boolean;
  next(): Message | undefined;
  /** Makes `next` go on from this offset, which may be ahead of `position` or behind it. */
  seek(offset: number): void;
}

export interface RecordSource extends Records {
  /** Reads the records from `offset` up to the present `position` once more. Only one may be open at a time. */
  readAgain(offset: number): SecondSource;
}

export interface SecondSource extends Records {
  readonly done: boolean;
  close(): void;
}

/** A read position in one partition, with a buffer of the batches that a `Fetcher` has fetched beyond it. */
export class Cursor implements Records {
  readonly topic: string;
  readonly partition: number;
  position: number;
  fetchOffset: number;
  end: number;
  /** The size of the buffered batches that `next` has not started to read. */
  bufferedBytes = 0;
  /** Set when the partition cannot be read any further, because of a bad batch or an offset that is out of range. */
  stopped: KafkaFault | undefined;
  /** Called when `bufferedBytes` falls, so that the fetcher can refill the buffer. */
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

  get ready(): boolean {
    return this.#current !== undefined || this.#waiting.length > 0;
  }

  next(): Message | undefined {
    try {
      for (let chunk; !this.done && (chunk = this.#current ??= this.#begin());) {
        const { value: message } = chunk.records.next();
        if (message) {
          const offset = Number(message.offset);
          if (offset < this.position) continue;
          this.position = offset + 1;
          return this.position <= this.#until ? message : undefined;
        }
        this.position = Math.max(this.position, chunk.offsetAfter);
        this.#current = undefined;
      }
    } catch (error) {
      this.#dropBuffer();
      this.#unreadable(this.position, error instanceof CodecError ? error.message : 'its records are malformed');
    }
    return undefined;
  }

  seek(offset: number): void {
    if (offset === this.position) return;
    if (offset < this.position || offset >= this.fetchOffset) {
      this.#dropBuffer();
      this.fetchOffset = offset;
      this.onRoom();
    }
    this.position = offset;
  }

  accept({ batches, aborted, lastStableOffset }: Fetched): void {
    if (this.stopped) return;
    this.end = Math.max(this.end, lastStableOffset);
    const { length, offsetAfter, damaged } = validBatches(batches);
    if (offsetAfter > this.fetchOffset) {
      const from = { topic: this.topic, partition: this.partition, offset: this.fetchOffset };
      // The bytes are copied because they are part of a larger reply, which a slow partition would keep in memory.
      const records = committedRecords(Buffer.from(batches.subarray(0, length)), aborted, from);
      this.#waiting.push({ records, bytes: length, offsetAfter });
      this.bufferedBytes += length;
      this.fetchOffset = offsetAfter;
    }
    if (damaged) this.#unreadable(this.fetchOffset, 'it is damaged, or in a format older than Kafka 0.11');
  }

  outOfRange(): void {
    const cause = 'retention has deleted records that were not read, or the topic was truncated or made again';
    const message = `Offset ${this.fetchOffset} of ${nameOf(this)} is out of range: ${cause}.`;
    this.onStop((this.stopped = new KafkaFault('OFFSET_OUT_OF_RANGE', message)));
  }

  #dropBuffer(): void {
    this.#current = undefined;
    this.#waiting.length = this.bufferedBytes = 0;
  }

  #begin(): Chunk | undefined {
    const chunk = this.#waiting.shift();
    if (chunk) {
      this.bufferedBytes -= chunk.bytes;
      this.onRoom();
    }
    return chunk;
  }

  #unreadable(offset: number, cause: string): void {
    const message = `A batch of ${nameOf(this)} at or after offset ${offset} cannot be read: ${cause}.`;
    this.onStop((this.stopped = new KafkaFault('UNREADABLE', message)));
  }
}
