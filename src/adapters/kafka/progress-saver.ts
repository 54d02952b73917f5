import { nameOf, type Partition } from './partitions.ts';
import type { ProgressStore } from './partition-starts.ts';
import { encodeProgress, type Progress } from './progress.ts';

/** The lasting copy has room for about sixteen times as many ranges as a commit. */
const COPY_LENGTH = 64 * 1024;

/** Saves each partition's lasting copy, one write at a time so that an older one never lands on a newer. */
export class ProgressSaver {
  readonly #store: ProgressStore;
  readonly #latest = new Map<string, { text: string; saved: Promise<void> }>();

  constructor(store: ProgressStore) {
    this.#store = store;
  }

  save({ topic, partition }: Partition, progress: Progress): Promise<void> {
    const name = nameOf({ topic, partition });
    const text = encodeProgress({ ...progress, isOpen: undefined }, COPY_LENGTH);
    const before = this.#latest.get(name);
    if (before?.text === text) return before.saved;
    const write = () => this.#store.save({ topic, partition }, text);
    const latest = { text, saved: before ? before.saved.then(write, write) : write() };
    // Forgetting the text of a write that failed makes the next call try again.
    latest.saved.catch(() => (latest.text = ''));
    this.#latest.set(name, latest);
    return latest.saved;
  }
}
