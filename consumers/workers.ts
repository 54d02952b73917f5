import type { Runtime } from '../src/state/runtime.ts';

/** A long-running role. */
export interface Worker {
  /** Starts nothing new, lets what is under way finish until the deadline, and commits. */
  stop(deadlineMs: number): Promise<void>;
  lag(): number;
}

/** What every consumer of a process shares. A dead worker's partitions move about when its claims end. */
export function consumerOptions({ kafka, log, health, store }: Runtime) {
  // By default, brokers refuse a session of less than six seconds.
  return { kafka, log, health, sessionTimeoutMs: Math.max(6000, store.leaseMs) };
}

/** Runs several workers as one. If any fails to start, the others are stopped. `stopped` aborts when stopping begins. */
export async function startTogether(
  start: (stopped: AbortSignal) => Promise<Promise<Worker>[]> | Promise<Worker>[],
  cleanUp?: () => unknown,
): Promise<Worker> {
  const stopping = new AbortController();
  const workers: Worker[] = [];
  async function stop(deadlineMs: number): Promise<void> {
    stopping.abort();
    await Promise.all(workers.map((worker) => worker.stop(deadlineMs))).finally(cleanUp);
  }
  try {
    const starts = await Promise.allSettled(await start(stopping.signal));
    workers.push(...starts.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : [])));
    for (const each of starts) if (each.status === 'rejected') throw each.reason;
  } catch (error) {
    await stop(0);
    throw error;
  }
  return { stop, lag: () => workers.reduce((sum, worker) => sum + worker.lag(), 0) };
}
