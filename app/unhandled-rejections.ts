import { describeError } from '../src/adapters/describe-error.ts';
import type { Log } from '../src/core/health.ts';

/** The workers of a process share one listener, because Node warns of a leak past ten. */
const workers = new Set<{ log: Log }>();

function listener(reason: unknown): void {
  for (const { log } of workers) log.error(describeError(reason), 'a promise was rejected, and nothing awaited it');
}

/**
 * Node ends a process when a promise is rejected and nothing awaits it. If one item makes a hook or handler leave such
 * a promise, every restart would read that item and end again. So a worker logs them instead, until the returned
 * function is called. Node does not say whose promise it was, so this covers the whole process.
 */
export function logUnhandledRejections(log: Log): () => void {
  const worker = { log };
  if (workers.size === 0) process.on('unhandledRejection', listener);
  workers.add(worker);
  return () => {
    workers.delete(worker);
    if (workers.size === 0) process.off('unhandledRejection', listener);
  };
}
