import { HEADERS, verifyRecords, type SignedRecord } from '../../producers/records.ts';
import type { Kafka, Position } from '../adapters/kafka/index.ts';
import { UsageError } from '../core/errors.ts';
import { headerText, type Message } from '../core/message.ts';
import type { Topics } from '../core/pipeline/definition.ts';
import { windowStart } from '../core/pipeline/window.ts';
import { mirrorPrefixOf, renamedCopy } from './failover.ts';
import { projectMany, type Projection, type Published } from './project.ts';

export interface Reading extends Projection {
  kafka: Kafka;
  /** Key ids that are known not to be the pipeline's. */
  foreignKeys: string[];
  /** Records up to this time were written to another cluster, and copied to this one. */
  failoverAt?: number;
}

/** Holds are read before the verdicts on them. Decisions are read before intents, so finished items get no pointer. */
const ORDER: (keyof Topics)[] = ['approvals', 'deadLetters', 'verdicts', 'decisions', 'results', 'intents'];

/** A few forged records must not stop a rebuild. But an unknown key with this many is probably one that we lack. */
const RECORDS_OF_A_MISSING_KEY = 10;

/** Part of a partition: from `offset` up to just before `end`. */
export type Range = Position & { end: number };

/** For each partition, in the order in which they must be projected: from its checkpoint to its present end. */
export async function unprojected({ kafka, pipeline, checkpoints }: Reading, uses = ORDER): Promise<Range[]> {
  const checkpointOf = await checkpoints.read();
  // The end of the verdicts is found first, so that the hold of every verdict in range is in range too.
  const ends = await kafka.offsets([pipeline.topics.verdicts], 'end');
  const others = uses.filter((use) => use !== 'verdicts').map((use) => pipeline.topics[use]);
  if (others.length > 0) ends.push(...(await kafka.offsets(others, 'end')));
  const ranges: Range[] = [];
  for (const end of uses.flatMap((use) => ends.filter(({ topic }) => topic === pipeline.topics[use]))) {
    // A checkpoint past the end means that the topic has been deleted and created again.
    const isNew = checkpointOf(end) > end.offset;
    if (isNew) await checkpoints.reset(end);
    ranges.push({ ...end, offset: isNew ? 0 : checkpointOf(end), end: end.offset });
  }
  return ranges;
}

export interface CatchUpOptions {
  signal?: AbortSignal;
  /** Projects a record even if Redis says that it has been projected. */
  again?: boolean;
  isForgotten?(signed: SignedRecord, writtenAt: number): Promise<boolean>;
  onRecords?(count: number): void;
}

/** Projects the genuine records in the ranges and moves the checkpoints past them. Counts what it has read. */
export async function catchUp(reading: Reading, ranges: readonly Range[], options: CatchUpOptions = {}) {
  const { kafka, checkpoints, controls, pipeline } = reading;
  const { signal, again, isForgotten, onRecords } = options;
  const counts = { records: 0, unverified: 0 };
  const { approvals, deadLetters, verdicts } = pipeline.topics;
  const due = ranges.filter(({ offset, end }) => offset < end);
  const noteUnverified = unverifiedRecords(reading, due.length > 0 ? await controls.signers() : []);

  for (const topic of new Set(due.map((range) => range.topic))) {
    const own = due.filter((range) => range.topic === topic);
    const by = (edge: 'offset' | 'end') => new Map(own.map((range) => [range.partition, String(range[edge])]));
    const oldest = [approvals, deadLetters, verdicts].includes(topic) ? -Infinity : windowStart(pipeline);
    let projecting = Promise.resolve();
    for await (const all of kafka.read(topic, { from: by('offset'), until: by('end'), signal })) {
      const [first, last] = [positionOf(all[0] as Message), positionOf(all.at(-1) as Message)];
      const done = again ? undefined : await checkpoints.ahead(first, first.offset, last.offset);
      const messages = all.filter(({ offset, timestamp }) => timestamp >= oldest && !done?.has(Number(offset)));
      // Redis takes one batch while the next is verified.
      const [verified] = await Promise.all([verifyRecords(reading, messages), projecting]);
      const forgotten = await Promise.all(
        messages.map(async ({ timestamp }, index) => verified[index] && isForgotten?.(verified[index], timestamp)),
      );
      const records = messages.flatMap((message, index): Published[] => {
        const signed = verified[index];
        counts[signed ? 'records' : 'unverified']++;
        if (!signed) noteUnverified(message);
        if (!signed || forgotten[index]) return [];
        return [{ signed, position: positionOf(message), time: Math.min(message.timestamp, Date.now()) }];
      });
      const served = records.flatMap(({ signed: { kind, record } }) =>
        kind === 'result' && record.status === 'ok' ? [record.tool] : [],
      );
      projecting = (async () => {
        await Promise.all([projectMany(reading, records), served.length > 0 && controls.noteServed(new Set(served))]);
        await checkpoints.advance({ ...last, offset: last.offset + 1 });
        onRecords?.(all.length);
      })();
      projecting.catch(() => {});
    }
    await projecting;
    await Promise.all(own.map((range) => checkpoints.advance({ ...range, offset: range.end })));
  }
  return counts;
}

export const positionOf = ({ topic, partition, offset }: Message): Position => ({
  topic,
  partition,
  offset: Number(offset),
});

/** A process with the wrong keys or topic names would rebuild nothing, call Redis ready, and let every write run again. */
function unverifiedRecords({ keys, foreignKeys }: Reading, genuineKeys: string[]): (message: Message) => void {
  const signedBy = new Map<string, number>();
  return (message) => {
    const prefix = mirrorPrefixOf({ keys }, message);
    if (prefix) throw renamedCopy(message.topic, prefix);
    const id = keys.unknownSigner(headerText(message, HEADERS.signature));
    if (!id || foreignKeys.includes(id)) return;
    const count = (signedBy.get(id) ?? 0) + 1;
    signedBy.set(id, count);
    if (count < RECORDS_OF_A_MISSING_KEY && !genuineKeys.includes(id)) return;
    throw new UsageError(
      `Redis cannot be rebuilt: records on ${message.topic} are signed by key ${id}, which is not in INTENTGATE_KEYS. ` +
        'Add the key or, if they are forged, list its id in INTENTGATE_FOREIGN_KEYS.',
    );
  };
}
