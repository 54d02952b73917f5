import { describeError } from '../src/adapters/describe-error.ts';
import type { Log } from '../src/core/health.ts';

/**
 * Node ends a process when a promise is rejected and nothing awaits it. If one item makes a hook or handler leave such
 * a promise, every restart would read that item and end again. So a worker logs them instead, until the returned
 * function is called. Node does not say whose promise it was, so this covers the whole process.
 */
export function logUnhandledRejections(log: Log): () => void {
  const listener = (reason: unknown) =>
    log.error(describeError(reason), 'a promise was rejected, and nothing awaited it');
  process.on('unhandledRejection', listener);
  return () => void process.off('unhandledRejection', listener);
}
