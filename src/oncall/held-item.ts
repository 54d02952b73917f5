import { toMessage, type HoldContents } from '../../producers/holds.ts';
import type { Hold } from '../../schemas/index.ts';
import { HookFailed } from '../core/hooks.ts';
import { asWritten, readItem, type Amendments } from '../core/item.ts';
import { canonicalJson, isObject } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import { runOnce } from '../core/run-once.ts';
import { declaresPath } from '../core/schema/preview.ts';

/** The author's hooks run in the desk's process too, but only once, because a person is waiting. */
export const deskHook = ({ settings }: Pipeline) => runOnce(settings.hookTimeoutMs);

/** The decoded value of a decider's hold, valid or not. It is `undefined` if the record cannot be decoded here. */
export async function heldItem(pipeline: Pipeline, { stage, origin }: Hold, contents: HoldContents): Promise<unknown> {
  return stage === 'decider' ? decodeItem(pipeline, toMessage(origin, contents.original), contents) : undefined;
}

export async function decodeItem(pipeline: Pipeline, message: Message, amendments?: Amendments): Promise<unknown> {
  try {
    const read = await readItem(pipeline, message, deskHook(pipeline), amendments);
    return read && asWritten(read);
  } catch (error) {
    if (error instanceof HookFailed) return undefined;
    throw error;
  }
}

/** The fields in which two values differ. Only names that the schema declares are given, as any other may be data. */
export function changedFields(schema: object, before: unknown, after: unknown): string[] {
  if (!isObject(before) || !isObject(after)) return [];
  const differs = (name: string) =>
    canonicalJson([name in before, before[name]]) !== canonicalJson([name in after, after[name]]);
  return Object.keys({ ...before, ...after }).filter((name) => differs(name) && declaresPath(schema, name));
}
