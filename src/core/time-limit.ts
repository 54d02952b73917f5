import { DeadlinePassed } from './errors.ts';
import { onAbort } from './waiting.ts';

/**
 * A signal that aborts with its parent, or after the time. Call `end` when the work is over. `AbortSignal.any` would
 * leave something on the parent at each use, and the parent may live for months.
 */
export function timeLimit(parent: AbortSignal, ms: number): { signal: AbortSignal; end(): void } {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new DeadlinePassed()), ms);
  const forget = onAbort(parent, () => controller.abort(parent.reason));
  return {
    signal: controller.signal,
    end() {
      clearTimeout(timer);
      forget();
    },
  };
}
