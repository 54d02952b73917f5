import { describeError } from '../src/adapters/describe-error.ts';
import { UsageError } from '../src/core/errors.ts';
import { repeat, sleep } from '../src/core/waiting.ts';
import { catchUp, unprojected } from '../src/state/catch-up.ts';
import type { Runtime } from '../src/state/runtime.ts';

const EVERY_MS = 5000;
/** How long a worker gets to project its own record, before someone else reads that record from Kafka and does so. */
const PROJECT_WITHIN_MS = 2000;

/** Has one worker at a time do some work, every few seconds. A failure is reported once it has happened twice. */
export function shareChore(runtime: Runtime, name: string, stopped: AbortSignal, work: () => Promise<void>): void {
  const { controls, health, pipeline } = runtime;
  const everyMs = Math.ceil(Math.min(EVERY_MS, pipeline.settings.dedupeWindowMs / 4));
  let failures = 0;
  repeat(everyMs, stopped, async () => {
    try {
      // A worker whose last try failed tries again even out of turn, as only a success can clear its trouble.
      if (!(await controls.takeChore(name, Math.ceil(everyMs * 0.9))) && failures === 0) return;
      await work();
      failures = 0;
      health.clear(name);
    } catch (error) {
      if (stopped.aborted || ++failures < 2) return;
      const { error: kind, at } = describeError(error);
      health.report(
        name,
        error instanceof UsageError ? error.message : `The upkeep of ${name} fails with ${kind} at ${at}.`,
      );
    }
  });
}

/**
 * Keeps the checkpoints moving, and frees what has expired. A checkpoint stops at a record that nobody has projected:
 * one that was written twice, is forged, or whose worker died just after publishing it.
 */
export function keepStateUp(runtime: Runtime, stopped: AbortSignal): void {
  shareChore(runtime, 'checkpoints', stopped, async () => {
    await Promise.all([runtime.digests.sweep(), runtime.holds.sweep()]);
    const ranges = (await unprojected(runtime)).filter(({ offset, end }) => offset < end);
    if (ranges.length === 0) return;
    await sleep(PROJECT_WITHIN_MS, stopped);
    const checkpointOf = await runtime.checkpoints.read();
    await catchUp(
      runtime,
      ranges.map((range) => ({ ...range, offset: checkpointOf(range) })),
      { signal: stopped },
    );
  });
}
