import type { Notice } from '../../schemas/index.ts';
import type { Keyring } from '../../src/adapters/keys/index.ts';
import type { Task } from '../../src/core/execute/task.ts';
import { undoTurnHash } from '../../src/state/calls.ts';
import type { Runtime } from '../../src/state/runtime.ts';

/** The same for every undo of one write, which is what makes its compensation run once. */
const compensationId = (keys: Keyring, intentId: string) => keys.hash('undo', intentId);

/** An undo's compensations run like the calls of one turn: in order, once each, stopping at the first that fails. */
export async function undoTasks(
  { keys, calls, log }: Runtime,
  notice: Extract<Notice, { action: 'undo' }>,
): Promise<Task[]> {
  const writes = await (await calls.of(notice.itemRef)).writes();
  const named = notice.intents.flatMap((id) => writes.find(({ intent }) => intent.id === id) ?? []);
  if (named.length < notice.intents.length) {
    log.warn(
      { notice: notice.id },
      'An undo names intents that are not finished writes of its item. They are left out',
    );
  }
  return named.map(({ intent, key, result }, index) => {
    const id = compensationId(keys, intent.id);
    return {
      intent: { ...intent, id, idempotencyKey: id, turnHash: undoTurnHash(keys, notice.id), index, awaited: false },
      key,
      undoes: { intentId: intent.id, idempotencyKey: intent.idempotencyKey, result },
    };
  });
}
