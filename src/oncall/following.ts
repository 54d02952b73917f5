import { sleep } from '../core/waiting.ts';
import type { HoldReader } from './hold-reader.ts';
import { idleStages } from './stages.ts';

const LOOK_EVERY_MS = 100;

/** Ends early, and without an error, if the signal aborts. */
export function rest(signal: AbortSignal | undefined): Promise<void> {
  return sleep(LOOK_EVERY_MS, signal).catch(() => {});
}

/** Why work that is with this stage will not move until a person steps in. A conversation needs the executor too. */
export async function whyWaiting(reader: HoldReader, stage: string): Promise<string | undefined> {
  const idle = await idleStages(reader);
  return idle.get(stage) ?? (reader.runtime.pipeline.flow.awaitsResults ? idle.get('executor') : undefined);
}

/** Looks until the work has ended or the signal aborts. If no worker would do the work, says why instead of waiting. */
export async function follow(
  reader: HoldReader,
  stage: string,
  signal: AbortSignal | undefined,
  hasEnded: () => Promise<boolean>,
): Promise<{ stalled?: string }> {
  while (!(await hasEnded()) && !signal?.aborted) {
    const stalled = await whyWaiting(reader, stage);
    if (stalled) return { stalled };
    await rest(signal);
  }
  return {};
}
