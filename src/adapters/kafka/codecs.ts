import { createRequire } from 'node:module';
import { gunzipSync } from 'node:zlib';

/** A megabyte on the wire can unpack to gigabytes. Producers' batches are a small fraction of this. */
export const MAX_UNPACKED_BYTES = 128 * 1024 * 1024;

// Two of the codecs are native modules, so each is loaded when a batch first needs it.
const load = createRequire(import.meta.url);
let snappy: typeof import('snappy') | undefined;
let lz4: typeof import('lz4-napi') | undefined;
let zstd: typeof import('fzstd') | undefined;

/** `codec` is the number in a batch's attributes. */
export function decompress(codec: number, packed: Buffer): Buffer {
  switch (codec) {
    case 0:
      return packed;
    case 1:
      return gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES });
    case 2:
      return unsnappy(packed);
    case 3:
      // The format cannot expand by more than 255 times.
      return (lz4 ??= load('lz4-napi') as typeof import('lz4-napi')).decompressFrameSync(packed);
    case 4:
      return unzstd(packed);
    default:
      throw new RangeError('unknown codec');
  }
}

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** librdkafka writes one raw block. Java writes a header, then blocks that each follow their length. */
function unsnappy(packed: Buffer): Buffer {
  const { uncompressSync } = (snappy ??= load('snappy') as typeof import('snappy'));
  const unpack = (block: Buffer) => uncompressSync(block, { asBuffer: true }) as Buffer;
  if (!packed.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return unpack(packed);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < packed.length;) {
    const end = at + 4 + packed.readUInt32BE(at);
    blocks.push(unpack(packed.subarray(at + 4, end)));
    at = end;
  }
  return Buffer.concat(blocks);
}

function unzstd(packed: Buffer): Buffer {
  const { Decompress } = (zstd ??= load('fzstd') as typeof import('fzstd'));
  const blocks: Uint8Array[] = [];
  let bytes = 0;
  new Decompress((block) => {
    if ((bytes += block.length) > MAX_UNPACKED_BYTES) throw new RangeError('too large');
    blocks.push(block);
  }).push(packed, true);
  return Buffer.concat(blocks);
}
