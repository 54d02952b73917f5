// Records are decoded here, one at a time as they are wanted. kafkajs unpacks a whole reply at once, loses the order
// of headers and the offsets of emptied batches, and takes any record keyed with four zero bytes for an abort marker.
import type { Header, Message } from '../../core/message.ts';
import { ATTRIBUTE, BATCH, FORMAT } from './batch-layout.ts';
import { decompress } from './codecs.ts';
import { crc32c } from './kafkajs.ts';
import type { Partition, Position } from './partitions.ts';
import type { AbortedTransaction } from './protocol.ts';

/** The batches in a fetch reply, leaving out a last one that the size limit cut short. */
function* wholeBatches(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at + BATCH.leaderEpoch <= bytes.length;) {
    const end = at + BATCH.leaderEpoch + bytes.readUInt32BE(at + BATCH.length);
    if (end > bytes.length) return;
    yield bytes.subarray(at, end);
    at = end;
  }
}

function int64(bytes: Buffer, at: number): number {
  return bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4);
}

/** A batch keeps its span of offsets when compaction removes its records. */
function offsetAfter(batch: Buffer): number {
  return int64(batch, BATCH.baseOffset) + batch.readInt32BE(BATCH.lastOffsetDelta) + 1;
}

/** The whole batches at the start of a reply, up to any that is damaged or in an older format. */
export function soundBatches(bytes: Buffer): { length: number; offsetAfter: number; damaged: boolean } {
  const sound = { length: 0, offsetAfter: 0, damaged: false };
  for (const batch of wholeBatches(bytes)) {
    sound.damaged =
      batch.length < BATCH.records ||
      batch[BATCH.magic] !== FORMAT ||
      batch.readUInt32BE(BATCH.crc) !== crc32c(batch.subarray(BATCH.attributes));
    if (sound.damaged) break;
    sound.length += batch.length;
    sound.offsetAfter = offsetAfter(batch);
  }
  return sound;
}

/** The records from `from.offset` on, without transaction markers and aborted records. */
export function* committedRecords(bytes: Buffer, aborted: AbortedTransaction[], from: Position): Generator<Message> {
  const ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  for (const batch of wholeBatches(bytes)) {
    const attributes = batch.readInt16BE(BATCH.attributes);
    if (attributes & (ATTRIBUTE.transactional | ATTRIBUTE.control)) {
      for (let next; (next = ahead.at(-1)) && next.firstOffset < offsetAfter(batch); ahead.pop()) {
        aborting.add(next.producerId);
      }
      const producerId = batch.readBigInt64BE(BATCH.producerId);
      if (attributes & ATTRIBUTE.control) aborting.delete(producerId);
      if (attributes & ATTRIBUTE.control || aborting.has(producerId)) continue;
    }
    const count = batch.readInt32BE(BATCH.count);
    if (count === 0) continue;
    const records = new Scanner(decompress(attributes & ATTRIBUTE.codec, batch.subarray(BATCH.records)));
    for (let index = 0; index < count; index++) {
      const message = readRecord(records.copy(), batch, from);
      if (Number(message.offset) >= from.offset) yield message;
    }
  }
}

function readRecord(record: Scanner, batch: Buffer, { topic, partition }: Partition): Message {
  record.varint(); // attributes: one byte, always 0
  const createdAt = int64(batch, BATCH.baseTimestamp) + record.varint();
  const stampedByBroker = batch.readInt16BE(BATCH.attributes) & ATTRIBUTE.logAppendTime;
  const timestamp = stampedByBroker ? int64(batch, BATCH.maxTimestamp) : createdAt;
  const offset = String(int64(batch, BATCH.baseOffset) + record.varint());
  const key = record.bytes();
  const value = record.bytes();
  const headers: Header[] = [];
  for (let left = record.varint(); left > 0; left--) headers.push([record.text(), record.bytes()]);
  return { topic, partition, offset, timestamp, key, value, headers };
}

/** Reads zigzag varints, and fields that follow their length. */
class Scanner {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  varint(): number {
    let zigzag = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      if (byte === undefined) throw new RangeError('record cut short');
      zigzag += (byte & 127) * scale;
      if (byte < 128) return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    }
  }

  bytes(): Buffer | null {
    const length = this.varint();
    return length < 0 ? null : this.#bytes.subarray(this.#skip(length), this.#at);
  }

  text(): string {
    return this.#bytes.toString('utf8', this.#skip(this.varint()), this.#at);
  }

  /** The next field in memory of its own. As a view, one slow record would keep a whole reply alive. */
  copy(): Scanner {
    const start = this.#skip(this.varint());
    const own = Buffer.allocUnsafeSlow(this.#at - start);
    this.#bytes.copy(own, 0, start, this.#at);
    return new Scanner(own);
  }

  /** Returns where the skipped bytes start. */
  #skip(length: number): number {
    if (length < 0 || this.#at + length > this.#bytes.length) throw new RangeError('record cut short');
    return (this.#at += length) - length;
  }
}
