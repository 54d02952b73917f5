import { HEADERS, verifyRecords, type Signer } from '../../producers/records.ts';
import type { Hold, Verdict } from '../../schemas/index.ts';
import type { Kafka } from '../adapters/kafka/index.ts';
import { UsageError } from '../core/errors.ts';
import type { Log } from '../core/health.ts';
import { parseJsonBytes, valueAt } from '../core/json.ts';
import { headerText, type Message } from '../core/message.ts';
import type { Topics } from '../core/pipeline/definition.ts';
import { canClose, projectMany, type Projection } from './project.ts';

/** Holds are read before the verdicts on them. Decisions are read before intents, so finished items get no journal. */
const ORDER: (keyof Topics)[] = ['approvals', 'deadLetters', 'verdicts', 'decisions', 'intents', 'results'];

/** A few forged records must not stop a rebuild. But an unknown key with this many is probably one that we lack. */
const RECORDS_OF_A_MISSING_KEY = 10;

type Source = Signer & {
  kafka: Kafka;
  log: Log;
  /** Key ids that are known not to be the pipeline's. */
  foreignKeys: string[];
};

/** Projects every genuine record of the pipeline's topics into Redis. What is already there stays. */
export async function rebuild(source: Source, projection: Projection, signal: AbortSignal): Promise<void> {
  const counts = { records: 0, unverified: 0 };
  const passOver = unverifiedRecords(source);
  const isForgotten = await forgottenHolds(source, signal);
  let projecting = Promise.resolve();
  for (const use of ORDER) {
    for await (const messages of source.kafka.read(source.pipeline.topics[use], { signal })) {
      // Redis takes one batch while the next is verified.
      const [verified] = await Promise.all([verifyRecords(source, messages), projecting]);
      const records = messages.flatMap((message, index) => verified[index] ?? passOver(message));
      counts.records += records.length;
      counts.unverified += messages.length - records.length;
      projecting = projectMany(
        projection,
        records.filter(({ kind, record }) => kind !== 'hold' || !isForgotten(record)),
      );
      projecting.catch(() => {});
    }
  }
  await projecting;
  source.log.info(counts, 'Redis was rebuilt from the topics');
  if (counts.unverified > 0)
    source.log.warn(counts, 'Some records are forged, or signed by a key that is not in INTENTGATE_KEYS');
}

/** A process with the wrong keys would rebuild nothing, call Redis ready, and let every write run again. */
function unverifiedRecords({ keys, foreignKeys }: Source): (message: Message) => [] {
  const signedBy = new Map<string, number>();
  return (message) => {
    const id = keys.unknownSigner(headerText(message, HEADERS.signature));
    if (!id || foreignKeys.includes(id)) return [];
    const count = (signedBy.get(id) ?? 0) + 1;
    signedBy.set(id, count);
    if (count < RECORDS_OF_A_MISSING_KEY) return [];
    throw new UsageError(
      `Redis cannot be rebuilt: records on ${message.topic} are signed by key ${id}, which is not in INTENTGATE_KEYS. ` +
        'Add the key or, if they are forged, list its id in INTENTGATE_FOREIGN_KEYS.',
    );
  };
}

/** Finds the holds that were closed before the dedupe window. Projecting one would reserve its item's id again. */
async function forgottenHolds(source: Source, signal: AbortSignal): Promise<(hold: Hold) => boolean> {
  const { topics, settings } = source.pipeline;
  const windowStart = Date.now() - settings.dedupeWindowMs;
  const old = new Map<string, Verdict[]>();
  for await (const messages of source.kafka.read(topics.verdicts, { signal })) {
    const candidates = messages.filter((message) => claimedTime(message) < windowStart);
    for (const { kind, record } of (await verifyRecords(source, candidates)).flatMap((signed) => signed ?? [])) {
      if (kind !== 'verdict') continue;
      old.set(record.holdId, [...(old.get(record.holdId) ?? []), record]);
    }
  }
  return (hold) => old.get(hold.id)?.some((verdict) => canClose(hold, verdict)) ?? false;
}

/** The time that a record claims before it is verified. It only saves verifying records that are too recent. */
function claimedTime({ value }: Message): number {
  try {
    return Date.parse(String(valueAt(value && parseJsonBytes(value), ['time'])));
  } catch {
    return NaN;
  }
}
