import { sleep } from '../core/waiting.ts';
import type { HoldReader } from './hold-reader.ts';
import { idleStages } from './stages.ts';

const LOOK_EVERY_MS = 100;

/** Ends early, and without an error, if the signal aborts. */
export function rest(signal: AbortSignal | undefined): Promise<void> {
  return sleep(LOOK_EVERY_MS, signal).catch(() => {});
}

/** Looks until the work has ended or the signal aborts. If no worker would do the work, says why instead of waiting. */
export async function follow(
  reader: HoldReader,
  stage: string,
  signal: AbortSignal | undefined,
  hasEnded: () => Promise<boolean>,
): Promise<{ stalled?: string }> {
  while (!(await hasEnded()) && !signal?.aborted) {
    const stalled = (await idleStages(reader)).get(stage);
    if (stalled) return { stalled };
    await rest(signal);
  }
  return {};
}
