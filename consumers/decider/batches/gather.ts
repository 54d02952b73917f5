import { batchPrefix, batchRequest } from '../../../src/adapters/claude/batch-api.ts';
import type { Position } from '../../../src/adapters/kafka/index.ts';
import type { Message } from '../../../src/core/message.ts';
import { timeLimit } from '../../../src/core/time-limit.ts';
import { requestFor } from './first-question.ts';
import type { Shared } from './shared.ts';

/** The API takes 256 MB, but a batch is built in memory. Every request repeats the prefix. */
const MOST_BYTES = 16 * 1024 * 1024;
const MOST_RECORDS = 10_000;
const RECORDS_AT_ONCE = 100;
/** A worker gathers for one partition at a time, so one whose hook is stuck must give way after a while. */
const LONGEST_GATHER_MS = 60_000;

export interface Gathered {
  /** `text` is the request's JSON, and `ref` is a short hash of its item's ref. */
  requests: { offset: number; ref: number; text: string }[];
  /** The offset after the last record that was read. */
  until: number;
  latestTimestamp: number;
  prefixBytes: number;
  questionBytes: number;
  /** Whether a limit was reached before the end of the partition. */
  isFull: boolean;
}

interface Wanted {
  from: Position;
  /** An id that is made from an offset has its record's generation in it, which these give. */
  restarts: readonly number[] | undefined;
  mostRequests: number;
  cached: boolean;
  /** Whether an earlier batch has this record, or a request for this item. */
  isCovered(message: Message): boolean;
  isAsked(ref: number): boolean;
}

/** Reads a partition from an offset, and writes the requests of one batch. */
export async function gather(shared: Shared, wanted: Wanted, stopped: AbortSignal): Promise<Gathered> {
  const { runtime, hooks } = shared;
  const { topic, partition, offset: start } = wanted.from;
  const prefix = batchPrefix(shared.prefix(), wanted.cached);
  const prefixBytes = prefix.bytes.length;
  const found: Gathered = {
    requests: [],
    until: start,
    latestTimestamp: -1,
    prefixBytes,
    questionBytes: 0,
    isFull: true,
  };
  const refs = new Set<number>();
  const { signal, end } = timeLimit(stopped, LONGEST_GATHER_MS);
  const hook = hooks.runner(signal);
  const from = new Map([[partition, String(start)]]);
  const until = new Map([[partition, String(Number.MAX_SAFE_INTEGER)]]);
  let records = 0;
  try {
    for await (const messages of runtime.kafka.read(topic, { from, until, restarts: wanted.restarts, signal })) {
      while (messages.length > 0) {
        const some = messages.splice(0, RECORDS_AT_ONCE);
        const requests = await Promise.all(
          some.map(async (message) => (wanted.isCovered(message) ? undefined : requestFor(runtime, message, hook))),
        );
        for (const [index, { offset, timestamp }] of some.entries()) {
          const request = requests[index];
          const ref = Number.parseInt(request?.customId.slice(0, 13) ?? '', 16);
          if (request && !refs.has(ref) && !wanted.isAsked(ref)) {
            const { text, questionBytes } = batchRequest(prefix, request.customId, request.question);
            const bytes = found.questionBytes + questionBytes;
            const isTooLarge = refs.size > 0 && bytes + (refs.size + 1) * prefixBytes > MOST_BYTES;
            if (isTooLarge || refs.size === wanted.mostRequests) return found;
            found.requests.push({ offset: Number(offset), ref, text });
            found.questionBytes = bytes;
            refs.add(ref);
          }
          found.until = Number(offset) + 1;
          found.latestTimestamp = Math.max(found.latestTimestamp, timestamp);
          if (++records === MOST_RECORDS) return found;
        }
      }
    }
  } catch (error) {
    stopped.throwIfAborted();
    if (!signal.aborted) throw error;
    return { ...found, isFull: records > 0 };
  } finally {
    end();
  }
  return { ...found, isFull: false };
}
