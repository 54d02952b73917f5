import { UsageError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { onAbort } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import { Cursor, estimatedBytes } from './cursor.ts';
import { withRetries } from './faults.ts';
import { Fetcher } from './fetcher.ts';

const RECORDS_PER_YIELD = 1000;
const BYTES_PER_YIELD = 1024 * 1024;

export interface ReadOptions {
  /** The offset to start at, by partition. The default, also used for an expired offset, is the oldest record. */
  from?: ReadonlyMap<number, string>;
  /** The offset to stop before, by partition. If it is given, partitions that it lacks are not read. */
  until?: ReadonlyMap<number, string>;
  /** For reading one partition: its `RecordSource`'s `restarts`, so that records get the same generations. */
  restarts?: readonly number[];
  signal?: AbortSignal;
}

/** Reads a topic up to the end it had at the start, in order within each partition. It then closes `cluster`. */
export async function* readTopic(cluster: Cluster, topic: string, options: ReadOptions): AsyncIterable<Message[]> {
  const forget = options.signal && onAbort(options.signal, () => cluster.close());
  try {
    yield* readToEnd(cluster, topic, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    forget?.();
    cluster.close();
  }
}

async function* readToEnd(cluster: Cluster, topic: string, options: ReadOptions): AsyncIterable<Message[]> {
  const { from, until, restarts = [] } = options;
  const cursors = await withRetries(async () => {
    const layout = await cluster.layout([topic]);
    const ends = await cluster.offsets(layout, layout.partitions(topic), 'end');
    const limit = (partition: number) => (until ? Number(until.get(partition) ?? 0) : Infinity);
    const stops = new Map(ends.map(({ partition, offset }) => [partition, Math.min(offset, limit(partition))]));
    return (await cluster.offsets(layout, ends, 'start')).map(({ partition, offset: oldest }) => {
      const offset = Math.max(oldest, Number(from?.get(partition) ?? 0));
      return Object.assign(new Cursor({ topic, partition, offset }, stops.get(partition)), { restarts });
    });
  });

  let wake = () => {};
  const fetcher = new Fetcher(cluster, () => wake());
  onAbort(cluster.closed, () => wake());
  for (const cursor of cursors) fetcher.add(cursor);

  while (cursors.some((cursor) => !cursor.done)) {
    let idle = true;
    for (const cursor of cursors) {
      const fault: Error | undefined = cluster.closed.reason ?? cursor.stopped ?? fetcher.fault;
      if (fault) throw new UsageError(fault.message);
      const before = cursor.position;
      const messages = take(cursor);
      if (cursor.position > before || cursor.stopped) idle = false;
      if (messages.length > 0) yield messages;
    }
    if (idle) await new Promise<void>((resolve) => (wake = resolve));
  }
}

function take(cursor: Cursor): Message[] {
  const messages: Message[] = [];
  for (let bytes = 0; messages.length < RECORDS_PER_YIELD && bytes < BYTES_PER_YIELD;) {
    const message = cursor.next();
    if (!message) break;
    messages.push(message);
    bytes += estimatedBytes(message);
  }
  return messages;
}
