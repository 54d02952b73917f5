import type { RecordSource, SecondSource } from '../../src/adapters/kafka/index.ts';
import type { Flag } from '../../src/core/flag.ts';
import { Heap } from '../../src/core/heap.ts';
import type { Message } from '../../src/core/message.ts';
import type { Entry } from './unfinished.ts';

/** Reads a partition's set-aside records from Kafka again. It takes the lowest offset first, so lanes share fetches. */
export class Rereader {
  readonly #source: RecordSource;
  readonly #wake: () => void;
  /** The records whose lanes are ready for them, by the flag that they wait for. */
  readonly #queues = new Map<Flag | undefined, { entries: Heap<Entry>; isWatched: boolean }>();
  readonly #closed = new AbortController();
  #reader: SecondSource | undefined;

  constructor(source: RecordSource, wake: () => void) {
    this.#source = source;
    this.#wake = wake;
  }

  add(entry: Entry): void {
    if (entry.isQueued) return;
    entry.isQueued = true;
    const queue = this.#queues.get(entry.waitsWhile) ?? { entries: new Heap<Entry>(), isWatched: false };
    this.#queues.set(entry.waitsWhile, queue);
    queue.entries.push(entry);
  }

  /** Whether `next` has data to look at. If a record is wanted and there is none, this starts its fetch. */
  get ready(): boolean {
    if (this.#queues.size === 0 || this.#closed.signal.aborted) return false;
    const entry = this.#firstQueue()?.peek();
    return entry !== undefined && this.#readerAt(entry.offset).ready;
  }

  /** Gives no message for a record that compaction has removed since it was first read. */
  next(): { entry: Entry; message: Message | undefined } | undefined {
    const queue = this.#firstQueue();
    const entry = queue?.peek();
    if (!queue || !entry) return undefined;
    const reader = this.#readerAt(entry.offset);
    const message = reader.next();
    if (reader.position <= entry.offset) return undefined;
    queue.pop();
    entry.isQueued = false;
    return { entry, message: Number(message?.offset) === entry.offset ? message : undefined };
  }

  close(): void {
    this.#closed.abort();
    this.#closeReader();
  }

  #readerAt(offset: number): SecondSource {
    this.#reader?.seek(offset);
    if (this.#reader?.done) this.#closeReader();
    return (this.#reader ??= this.#source.readAgain(offset));
  }

  #closeReader(): void {
    this.#reader?.close();
    this.#reader = undefined;
  }

  /** Of the queues whose flag is clear, finds the one that starts at the lowest offset. */
  #firstQueue(): Heap<Entry> | undefined {
    let first: Heap<Entry> | undefined;
    for (const [flag, queue] of this.#queues) {
      const { entries } = queue;
      // A record must wait again if the one ahead of it was set aside after it was queued.
      for (let entry; (entry = entries.peek())?.isBehindSetAside; entries.pop()) entry.isQueued = false;
      const order = entries.peek()?.order;
      if (order === undefined) this.#queues.delete(flag);
      else if (flag?.isSet) this.#watch(flag, queue);
      else if (order < (first?.peek()?.order ?? Infinity)) first = entries;
    }
    if (this.#queues.size === 0) this.#closeReader();
    return first;
  }

  #watch(flag: Flag, queue: { isWatched: boolean }): void {
    if (queue.isWatched) return;
    queue.isWatched = true;
    const onClear = () => {
      queue.isWatched = false;
      this.#wake();
    };
    flag.whenClear(this.#closed.signal).then(onClear, () => {});
  }
}
