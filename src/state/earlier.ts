// Finds the work that a later item or write has come into conflict with.
import { verifyRecord } from '../../producers/records.ts';
import type { Decision, Hold } from '../../schemas/index.ts';
import type { SettledCall } from '../core/execute/task.ts';
import type { Access } from './access.ts';
import { callAt } from './calls.ts';
import { readMade } from './effects.ts';
import { digestNames, fromBase36, fromPointer } from './facts.ts';
import { heldAt, holdPosition } from './holds.ts';

/** The call that made an idempotency key's write, if it is known to have been made and Kafka still has its result. */
export async function writeUnder(access: Access, idempotencyKey: string): Promise<SettledCall | undefined> {
  const made = (await access.digests.read(digestNames.effect(idempotencyKey)))?.m;
  const call = made ? await callAt(access, readMade(made).pointer) : undefined;
  return call?.intent.idempotencyKey === idempotencyKey ? call : undefined;
}

/** An item's decision, or else its latest hold. It is `undefined` while the item is being decided. */
export async function latestRecordOf(access: Access, itemRef: string): Promise<Decision | Hold | undefined> {
  const { digests, payloads, pipeline } = access;
  const { d: decided, S: step, ...others } = (await digests.read(digestNames.item(itemRef))) ?? {};
  const held = step && heldAt(others, fromBase36(step));
  const position = decided ? fromPointer(pipeline.topics.decisions, decided) : held && holdPosition(pipeline, held);
  const payload = position && (await payloads.at(position));
  const signed = position && payload ? verifyRecord(access, { topic: position.topic, ...payload }) : undefined;
  if (signed?.kind !== 'decision' && signed?.kind !== 'hold') return undefined;
  return signed.record.itemRef === itemRef ? signed.record : undefined;
}
