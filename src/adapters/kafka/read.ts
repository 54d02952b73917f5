import { UsageError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { onAbort } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import { Cursor, weightOf } from './cursor.ts';
import { briefly } from './faults.ts';
import { Fetcher } from './fetcher.ts';

const RECORDS_A_YIELD = 1000;
const BYTES_A_YIELD = 1024 * 1024;

/** The work of `Kafka.read`. Closing the cluster ends it with an error. */
export async function* readTopic(
  cluster: Cluster,
  topic: string,
  from?: ReadonlyMap<number, string>,
): AsyncIterable<Message[]> {
  const cursors = await briefly(async () => {
    const layout = await cluster.layout([topic]);
    const ends = await cluster.offsets(layout, layout.partitions(topic), 'end');
    const until = new Map(ends.map((end) => [end.partition, end.offset]));
    return (await cluster.offsets(layout, ends, 'start')).map(({ partition, offset: oldest }) => {
      const offset = Math.max(oldest, Number(from?.get(partition) ?? 0));
      return new Cursor({ topic, partition, offset }, until.get(partition));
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
  for (let bytes = 0; messages.length < RECORDS_A_YIELD && bytes < BYTES_A_YIELD;) {
    const message = cursor.next();
    if (!message) break;
    messages.push(message);
    bytes += weightOf(message);
  }
  return messages;
}
