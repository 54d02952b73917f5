import type { BatchApi } from '../../../src/adapters/claude/batch-api.ts';
import { readError } from '../../../src/adapters/claude/failure.ts';
import type { Hooks } from '../../../src/core/hooks.ts';
import type { RequestPrefix } from '../../../src/core/model.ts';
import type { Slots } from '../../../src/core/slots.ts';
import { backoffMs, sleep } from '../../../src/core/waiting.ts';
import type { Runtime } from '../../../src/state/runtime.ts';
import type { BatchLog } from './batch-log.ts';
import type { Planner } from './planner.ts';

/** What batches need from the decider. */
export interface BatchAccess {
  api: BatchApi;
  /** The prefix that real time uses now. It changes if the API refuses to make every tool strict. */
  prefix(): RequestPrefix;
  /** False during a pause, and while the decider runs at a trickle because most answers fail. */
  mayBuy(): boolean;
}

/** What the batched partitions of one worker have in common. */
export interface Shared extends BatchAccess {
  runtime: Runtime;
  hooks: Hooks;
  log: BatchLog;
  planner: Planner;
  downloads: Slots;
  /** How many partitions the worker is reading ahead on, and how many of their batches it is waiting for. */
  counts: { partitions: number; running: number };
}

/** The times of a source, which all follow from its `maxWaitMs`. */
export function timesOf(maxWaitMs: number) {
  return {
    maxWaitMs,
    /** A batch is cancelled this long before its time is up, so that the answers that it has can still be fetched. */
    cancelMs: Math.min(600_000, maxWaitMs / 10),
    /** A batch that is not full is sent at most this often. */
    gatherMs: Math.min(60_000, maxWaitMs / 100),
  };
}
export type Times = ReturnType<typeof timesOf>;

/** This many failures in a row are not yet worth reporting. */
export const QUIET_FAILURES = 2;

export const retryMs = (failures: number, retryAfterMs = 0) => Math.max(retryAfterMs, backoffMs(failures, 200, 60_000));

/** Repeats a call that buys nothing until it works. Gives `undefined` if the API says that there is no such batch. */
export function persist<T>({ health }: Runtime, signal: AbortSignal, call: () => Promise<T>): Promise<T | undefined> {
  async function attempt(failures: number, report?: (why: string) => void): Promise<T | undefined> {
    for (; ; failures++) {
      if (!report && failures > QUIET_FAILURES) return health.waitOut('batches', (each) => attempt(failures, each));
      try {
        return await call();
      } catch (error) {
        signal.throwIfAborted();
        const { failure } = readError(error);
        if (failure.cause === 'http_404') return undefined;
        report?.(`The Message Batches API is failing (${failure.cause}). Batched items wait.`);
        await sleep(retryMs(failures, failure.retryAfterMs), signal);
      }
    }
  }
  return attempt(0);
}
