import { hash } from 'node:crypto';

const [BLOCK_BYTES, DIGEST_BYTES, SCRATCH_BYTES] = [64, 32, 16 * 1024];

/**
 * HMAC-SHA256 (RFC 2104), in hex, for a key of at most 64 bytes. It is built on `hash` for speed: each item needs seven
 * HMACs, and `createHmac` spends most of its time on a native object that must then be garbage collected.
 */
export function hmacSha256(key: Buffer): (text: string) => string {
  const padded = (pad: number, room: number) => {
    const bytes = Buffer.alloc(BLOCK_BYTES + room);
    for (let at = 0; at < BLOCK_BYTES; at++) bytes[at] = (key[at] ?? 0) ^ pad;
    return bytes;
  };
  const [scratch, outer] = [padded(0x36, SCRATCH_BYTES), padded(0x5c, DIGEST_BYTES)];
  return (text) => {
    const inner = text.length * 3 <= SCRATCH_BYTES ? scratch : padded(0x36, Buffer.byteLength(text));
    const end = BLOCK_BYTES + inner.write(text, BLOCK_BYTES);
    outer.write(hash('sha256', inner.subarray(0, end), 'binary'), BLOCK_BYTES, 'binary');
    return hash('sha256', outer, 'hex');
  };
}
