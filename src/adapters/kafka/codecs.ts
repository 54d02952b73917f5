import { createRequire } from 'node:module';
import { gunzipSync } from 'node:zlib';
import { withSmallWindows } from './zstd-frames.ts';

/** Limits memory, since a megabyte can decompress to gigabytes. Real producers' batches are far smaller than this. */
export const MAX_UNPACKED_BYTES = 128 * 1024 * 1024;

/** A failure to decompress. Its message is a clause, because it is shown after the words "cannot be read:". */
export class CodecError extends Error {}

// Libraries load on first use, so that a native module that fails to load affects only the batches that need it.
const require = createRequire(import.meta.url);
interface Libraries {
  snappy: typeof import('snappy');
  'lz4-napi': typeof import('lz4-napi');
  fzstd: typeof import('fzstd');
}
const loaded: Partial<Libraries> = {};

function library<Name extends keyof Libraries>(name: Name): Libraries[Name] {
  try {
    return (loaded[name] ??= require(name));
  } catch {
    throw new CodecError(`the ${name} package does not load here, so install it again with its optional dependencies`);
  }
}

/** A batch names its compression by a number, which is the index into this list. 0 means no compression. */
const CODECS: ((packed: Buffer) => Buffer)[] = [
  (packed) => packed,
  (packed) => gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }),
  unsnappy,
  unlz4,
  unzstd,
];

export function decompress(codec: number, packed: Buffer): Buffer {
  const unpack = CODECS[codec];
  if (!unpack) throw new CodecError(`its compression, number ${codec}, is not known`);
  try {
    return unpack(packed);
  } catch (error) {
    if (error instanceof CodecError) throw error;
    throw new CodecError(`it does not decompress, or is over ${MAX_UNPACKED_BYTES >> 20} MB when it has`);
  }
}

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** Handles both Snappy layouts: librdkafka's single raw block, and Java's header followed by length-prefixed blocks. */
function unsnappy(packed: Buffer): Buffer {
  // No size limit is checked here, because Snappy data grows at most 22 times when decompressed.
  const unpack = (block: Buffer) => library('snappy').uncompressSync(block, { asBuffer: true }) as Buffer;
  if (!packed.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return unpack(packed);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < packed.length;) {
    const end = at + 4 + packed.readUInt32BE(at);
    blocks.push(unpack(packed.subarray(at + 4, end)));
    at = end;
  }
  return Buffer.concat(blocks);
}

const LZ4_MOST_GROWTH = 255;

/** The LZ4 library cannot limit its output, so we first add up the largest size that each block could reach. */
function unlz4(packed: Buffer): Buffer {
  const flags = packed.readUInt8(4);
  const [dictionaryId, contentSize, blockChecksum] = [flags & 1 ? 4 : 0, flags & 8 ? 8 : 0, flags & 16 ? 4 : 0];
  const blockBytes = 256 * 4 ** (packed.readUInt8(5) >> 4);
  for (let at = 7 + contentSize + dictionaryId, most = 0, size; (size = packed.readUInt32LE(at) % 2 ** 31);) {
    if ((most += Math.min(blockBytes, size * LZ4_MOST_GROWTH)) > MAX_UNPACKED_BYTES) throw new RangeError('too large');
    at += 4 + size + blockChecksum;
  }
  return library('lz4-napi').decompressFrameSync(packed);
}

function unzstd(packed: Buffer): Buffer {
  const blocks: Uint8Array[] = [];
  let bytes = 0;
  new (library('fzstd').Decompress)((block) => {
    if ((bytes += block.length) > MAX_UNPACKED_BYTES) throw new RangeError('too large');
    blocks.push(block);
  }).push(withSmallWindows(packed, MAX_UNPACKED_BYTES), true);
  return Buffer.concat(blocks);
}
