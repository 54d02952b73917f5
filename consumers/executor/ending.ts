import { buildHold, fromBase64, originOf, toOriginal } from '../../producers/holds.ts';
import { buildResult } from '../../producers/results.ts';
import type { Hold, Result } from '../../schemas/index.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import type { Replay, Settlement, Task } from '../../src/core/execute/task.ts';
import { preview } from '../../src/core/schema/preview.ts';
import { sealCall } from '../../src/state/calls.ts';
import type { Delivery } from '../consume/index.ts';
import { holdEvent, outgoingHold } from '../holding.ts';
import { publishInOrder, type Runtime } from '../runtime.ts';
import type { TaskIo } from './task-io.ts';

/** A conversation is told of these, and carries on. No one else would hear of them, so otherwise they are held. */
const TOLD_TO_THE_MODEL = new Set(['tool_failed', 'skipped', 'turn_conflict']);

export interface Assignment {
  task: Task;
  delivery: Delivery;
  trace: Record<string, string>;
  /** The dead letter that is being replayed, and what the person said. */
  replay?: Replay & { holdId: string; step: number };
}

/** How a task ended, fixed before anything is published. */
export interface Ending {
  result: Result;
  /** The sealed call, for the result's header. */
  call: string;
  hold?: Hold;
}

export function buildEnding(
  { pipeline, keys, holdBytes }: Runtime,
  { task, delivery, replay }: Assignment,
  io: TaskIo,
  settlement: Settlement,
): Ending {
  const { id, turnHash, idempotencyKey, itemRef, lane, tool, input, index, awaited } = task.intent;
  const { status, result, code, message, duplicateOf, issues = [], doubts, cleared = [] } = settlement;
  const place = { step: io.step, resolves: replay?.holdId };
  let hold: Hold | undefined;
  // A person who replays a call is waiting to hear what came of it.
  if (code && !(awaited && !replay && TOLD_TO_THE_MODEL.has(code))) {
    const shape = preview(pipeline.tools.get(tool)?.definition.input ?? {}, input, []);
    const cause = { code, stage: 'executor' as const, tool, issues };
    const about = { origin: originOf(delivery.message), preview: shape, itemRef, lane };
    const facts = { ...cause, ...about, ...place, intent: { id, turnHash, idempotencyKey } };
    const contents = { original: toOriginal(delivery.message), doubts, undoIndex: task.undoes && index };
    hold = buildHold(keys, io.claimant.entry, facts, contents, holdBytes);
  }
  const ended = { status, result, code, message, duplicateOf };
  const facts = { ...ended, ...place, inputHash: io.inputHash, holdId: hold?.id, cleared: io.clearedWith(cleared) };
  return {
    result: buildResult(keys, task, io.claimant.token, facts),
    call: sealCall(keys, { ...task, ...ended }),
    hold,
  };
}

export async function publishEnding(
  runtime: Runtime,
  { task, trace }: Assignment,
  { result, call, hold }: Ending,
): Promise<OutcomeEvent> {
  const outgoing = { kind: 'result', record: result, key: fromBase64(task.key), journal: call, trace } as const;
  await publishInOrder(runtime, [outgoing], hold ? [outgoingHold(hold, trace)] : []);
  if (hold) return holdEvent(runtime, hold);
  const outcome = result.status !== 'ok' ? 'error' : result.duplicateOf ? 'duplicate' : 'ok';
  return { stage: 'executor', outcome, code: result.code, tool: result.tool };
}
