import type { Result } from '../../schemas/index.ts';
import type { Runtime } from '../state/runtime.ts';
import { callsEndedOf, decisionAfter, resultOf } from '../state/trail.ts';
import type { Effect } from './api.ts';

/** A read that fails in a conversation is only something that the model is told. */
export const isFailure = ({ status, effect, holdId }: Result) =>
  status !== 'ok' && (effect === 'write' || holdId !== undefined);

/**
 * What became of the calls that a verdict has released. Ask once the hold is `recovered`, which for a decider's hold
 * says only that the item has passed the gate. An executor's hold gives `undefined`, as its outcome is its effect.
 */
export async function effectOf(runtime: Runtime, holdId: string): Promise<Effect | undefined> {
  const readHold = async () => (await runtime.holds.get(holdId))?.hold;
  const decision = await decisionAfter(runtime, holdId);
  // A hold's outcome is noted a moment before the decision that it led to.
  if (!decision) return (await readHold())?.stage === 'decider' ? { state: 'queued' } : undefined;
  const ended = await callsEndedOf(runtime, decision.shortRef);
  for (const call of ended.filter(({ facts }) => !facts.k)) {
    const result = await resultOf(runtime, call);
    if (!result) return { state: 'failed' };
    // A conversation's write that failed before the item was held is not the verdict's doing.
    const isEarlier = !result.holdId && result.time < ((await readHold())?.time ?? '');
    if (isFailure(result) && !isEarlier)
      return { state: 'failed', tool: result.tool, code: result.code, holdId: result.holdId };
  }
  // A conversation is decided only after its calls have ended. The early ones may be forgotten by then.
  const isQueued = ended.length < decision.calls && !runtime.pipeline.flow.awaitsResults;
  return isQueued ? { state: 'queued' } : { state: 'done', calls: decision.calls };
}
