import { buildHold, fromBase64, originOf, toOriginal } from '../../producers/holds.ts';
import { buildResult } from '../../producers/results.ts';
import type { Hold, Result } from '../../schemas/index.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import type { Settlement, Task } from '../../src/core/execute/task.ts';
import { merged } from '../../src/core/merged.ts';
import { preview } from '../../src/core/schema/preview.ts';
import { sealCall } from '../../src/state/calls.ts';
import { idRefOf } from '../../src/state/ids.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import { holdEvent, outgoingHold } from '../holding.ts';
import type { Outgoing } from '../step.ts';
import type { Assignment, TaskIo } from './task-io.ts';

/** In a conversation the model is told of these failures, and carries on. Outside one they become dead letters. */
const TOLD_TO_THE_MODEL = new Set(['tool_failed', 'skipped', 'turn_conflict']);

/** The outcome of a task's step, as it is committed to the journal. */
export interface Ending {
  result: Result;
  /** The sealed call, for the result's header. */
  call: string;
  hold?: Hold;
}

export function buildEnding(runtime: Runtime, io: TaskIo, settlement: Settlement): Ending {
  const { pipeline, keys } = runtime;
  const { task, delivery, replay } = io.assignment;
  const { id, turnHash, idempotencyKey, itemRef, lane, tool, input, index, awaited, shown } = task.intent;
  const { status, result, code, message, duplicateOf, issues = [], doubts, cleared } = settlement;
  const { effect, journal } = io;
  const place = { step: io.step, resolves: replay?.holdId };
  let hold: Hold | undefined;
  // A replayed call that fails is always held again, because a person is waiting to hear what came of it.
  if (code && !(awaited && !replay && TOLD_TO_THE_MODEL.has(code))) {
    const shape = preview(pipeline.tools.get(tool)?.definition.input ?? {}, input, []);
    // Other causes do not depend on the prompt, so their dead letters stay in one group through a deploy.
    const contract = code === 'recalled' ? task.intent.contract : undefined;
    const cause = { code, stage: 'executor' as const, tool, issues, contract };
    const idRef = idRefOf({ pipeline, keys }, task.intent.itemId);
    const about = { origin: originOf(delivery.message), preview: shape, shown, itemRef, idRef, lane };
    const facts = { ...cause, ...about, ...place, intent: { id, turnHash, index, idempotencyKey } };
    const contents = {
      original: toOriginal(delivery.message),
      doubts,
      message,
      undoIndex: task.undoes && index,
      calls: io.earlier,
    };
    hold = buildHold(runtime, journal.claim.entry, facts, contents);
  }
  const ended = { status, result, code, message, duplicateOf };
  // No record has this start, and other intents with the same idempotency key must learn of it.
  const start = status === 'unknown' ? doubts?.find((each) => each === io.startLeftBehind) : undefined;
  const facts = { inputHash: effect.inputHash, holdId: hold?.id, start, cleared, ...ended, ...place };
  return {
    result: buildResult(keys, task, journal.claim.token, facts),
    call: sealCall(keys, merged(withoutCharges(task), ended)),
    hold,
  };
}

/** The result has the charges already, and a compensation, which is made from the sealed call, is not charged. */
function withoutCharges(task: Task): Task {
  return task.intent.charges ? { ...task, intent: { ...task.intent, charges: undefined } } : task;
}

export function recordsOf({ task, trace }: Assignment, { result, call, hold }: Ending): Outgoing[][] {
  const outgoing = { kind: 'result', record: result, key: fromBase64(task.key), journal: call, trace } as const;
  return [[outgoing], hold ? [outgoingHold(hold, trace)] : []];
}

export function eventOf(runtime: Runtime, { result, hold }: Ending): OutcomeEvent {
  if (hold) return holdEvent(runtime, hold);
  const outcome = result.status !== 'ok' ? 'error' : result.duplicateOf ? 'duplicate' : 'ok';
  return { stage: 'executor', outcome, code: result.code, tool: result.tool };
}
