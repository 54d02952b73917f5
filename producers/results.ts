import type { Result } from '../schemas/index.ts';
import type { Keyring } from '../src/adapters/keys/index.ts';
import type { Task } from '../src/core/execute/task.ts';
import { canonicalJson } from '../src/core/json.ts';

export const hashOfInput = (keys: Keyring, input: unknown) => keys.hash('input', canonicalJson(input));

type Facts = Pick<Result, 'status' | 'step' | 'inputHash'> & Partial<Result>;

/** `run` names one worker's attempt at the task, so that two workers' different results never share an id. */
export function buildResult(keys: Keyring, { intent, undoes }: Task, run: string, facts: Facts): Result {
  const { id: intentId, itemId, itemRef, lane, turn, index, turnHash, tool, effect, idempotencyKey } = intent;
  return {
    version: 1,
    id: keys.hash('result', intentId, run, facts.status),
    time: new Date().toISOString(),
    intentId,
    itemId,
    itemRef,
    lane,
    turn,
    index,
    turnHash,
    tool,
    effect,
    idempotencyKey,
    charges: undoes ? undefined : intent.charges,
    ...facts,
    cleared: facts.cleared?.length ? facts.cleared : undefined,
    undoes: undoes && { intentId: undoes.intentId, idempotencyKey: undoes.idempotencyKey },
  };
}
