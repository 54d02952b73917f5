import { windowStart } from '../core/pipeline/window.ts';
import type { Runtime } from '../state/runtime.ts';
import type { Hold, Resolution } from '../../schemas/index.ts';

export const NEWER_WRITE = 'a later item of the same key has had a write, or the hold is too old to tell';

/** Whether letting the hold go on could put an old write on top of a newer one. */
export async function hasNewerWrite(runtime: Runtime, { lane, stage, time }: Hold, resolution?: Resolution) {
  const { items, pipeline } = runtime;
  const writes = [...pipeline.tools.values()].some(({ definition }) => definition.effect === 'write');
  if (!lane || !writes || resolution === 'done') return false;
  // A key's writes are remembered only for the dedupe window.
  if (Date.parse(time) < windowStart(pipeline)) return true;
  if (stage !== 'executor') return items.hasLaterWrite(lane, ['write']);
  // When an executor fails, the key's later intents usually fail too and write nothing, so only results count here.
  return items.hasLaterWrite(lane, resolution === 'not_done' ? ['ok'] : ['ok', 'unknown']);
}
