const BLOCK_BYTES = 128 * 1024;
const [FRAME_MAGIC, SKIPPABLE_MAGIC] = [0xfd2fb528, 0x184d2a5];
const [RLE, COMPRESSED] = [1, 2];
/** The library moves its whole window after each block. Moving this much takes a second or two. */
const MOST_BYTES_MOVED = 2 ** 34;

/**
 * Copies zstd data, with each frame's window cut down to the most that its blocks can hold. A streaming producer
 * declares a window of up to 128 MB for a few bytes of content, and the library would allocate and move all of it.
 * No match reaches back beyond the start of the content, so the output is the same.
 */
export function withSmallWindows(packed: Buffer, maxWindowBytes: number): Buffer {
  const data = Buffer.from(packed);
  let moved = 0;
  for (let at = 0; at < data.length;) {
    const magic = data.readUInt32LE(at);
    if (magic >>> 4 === SKIPPABLE_MAGIC) {
      at += 8 + data.readUInt32LE(at + 4);
      continue;
    }
    if (magic !== FRAME_MAGIC) throw new RangeError('not zstd');
    const [flags, windowAt] = [data.readUInt8(at + 4), at + 5];
    // A frame with a single segment declares no window, and uses the size of its content as one.
    const isOneSegment = (flags & 0x20) !== 0;
    const sizeAt = windowAt + Number(!isOneSegment) + ((1 << (flags & 3)) >> 1);
    const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : Number(isOneSegment);
    const { end, blocks, mostBytes } = measureBlocks(data, sizeAt + sizeBytes);

    let windowBytes: number;
    if (isOneSegment) {
      windowBytes = data.readUIntLE(sizeAt, Math.min(sizeBytes, 6));
      if (windowBytes > mostBytes) throw new RangeError('it declares more than it has');
    } else {
      const enough = Math.max(0, Math.ceil(Math.log2(Math.max(1, mostBytes))) - 10) << 3;
      const descriptor = (data[windowAt] = Math.min(data.readUInt8(windowAt), enough));
      windowBytes = 2 ** (10 + (descriptor >> 3)) * (1 + (descriptor & 7) / 8);
    }
    moved += windowBytes * blocks;
    if (windowBytes > maxWindowBytes || moved > MOST_BYTES_MOVED) throw new RangeError('too large');
    at = end + (flags & 4); // That flag says that a checksum of four bytes follows.
  }
  return data;
}

function measureBlocks(data: Buffer, start: number): { end: number; blocks: number; mostBytes: number } {
  const measured = { end: start, blocks: 0, mostBytes: 0 };
  for (let isLast = 0; !isLast; measured.blocks++) {
    const header = data.readUIntLE(measured.end, 3);
    const [type, size] = [(header >> 1) & 3, header >> 3];
    isLast = header & 1;
    measured.mostBytes += type === COMPRESSED ? BLOCK_BYTES : size;
    measured.end += 3 + (type === RLE ? 1 : size);
  }
  return measured;
}
