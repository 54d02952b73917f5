import type { Notice } from '../../schemas/index.ts';
import type { Keyring } from '../../src/adapters/keys/index.ts';
import { entries } from '../../src/state/entries.ts';
import type { Task } from '../../src/core/execute/task.ts';
import { ItemCalls } from '../../src/state/calls.ts';
import type { Runtime } from '../runtime.ts';

/** The same for every undo of one write, which is what makes its compensation run once. */
const compensationId = (keys: Keyring, intentId: string) => keys.hash('undo', intentId);
export const undoTurnHash = (keys: Keyring, noticeId: string) => keys.hash('undo turn', noticeId);

/** An undo is a turn of compensations. So they run in order, once each, and stop at the first that fails. */
export async function undoTasks(
  { keys, ledger, log }: Runtime,
  notice: Extract<Notice, { action: 'undo' }>,
): Promise<Task[]> {
  const writes = new ItemCalls(keys, await ledger.read(entries.calls(notice.itemRef))).writes();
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
