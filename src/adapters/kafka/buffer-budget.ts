const FETCHED_BYTES = 24 * 1024 * 1024;
const UNPACKED_BYTES = 16 * 1024 * 1024;

/**
 * Limits the memory of one fetcher's cursors. A broker sends a batch whole, and it is unpacked whole, so a limit for
 * each partition would not do: 200 partitions would keep 200 batches. One reply and one batch may exceed these limits.
 */
export class BufferBudget {
  fetchedBytes = 0;
  unpackedBytes = 0;
  /** Set when a cursor has been kept from unpacking, so that its reader is woken once it may. */
  hasRefused = false;

  get mayFetch(): boolean {
    return this.fetchedBytes < FETCHED_BYTES;
  }

  get isSpent(): boolean {
    return !this.mayFetch || this.unpackedBytes >= UNPACKED_BYTES;
  }

  mayUnpack(): boolean {
    if (this.unpackedBytes < UNPACKED_BYTES) return true;
    this.hasRefused = true;
    return false;
  }
}
