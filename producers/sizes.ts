import type { Decision, Intent } from '../schemas/index.ts';
import { stringifyJson } from '../src/core/json.ts';
import { RECORD_BYTES } from '../src/core/topic-plan.ts';

const KIB = 1024;
/** Room for a record's own headers. */
const SPARE_BYTES = 64 * KIB;
/** What a result's record needs for the largest value that a handler may return, which it has both plain and sealed. */
const RESULT_BYTES = 640 * KIB;

/** The largest sealed outcome that is sent with its intent. An executor's hold must have room for both. */
export const journalHeaderBytes = (recordBytes: number) => Math.min(2048 * KIB, recordBytes / 4);

/** Whether a turn's records fit topics of this size, and leave room for any result or dead letter that follows. */
export function fitsTopics(
  { intents, decision }: { intents: Intent[]; decision?: Decision },
  key: Buffer | null,
  recordBytes: number,
): boolean {
  if (recordBytes >= RECORD_BYTES) return true;
  const bytesOf = (record: object) => Buffer.byteLength(stringifyJson(record)) + 2 * (key?.length ?? 0);
  if (decision && bytesOf(decision) > recordBytes - SPARE_BYTES) return false;
  // A result repeats its intent under seal, which base64 makes longer.
  return intents.every((intent) => 2 * bytesOf(intent) <= recordBytes - RESULT_BYTES);
}
