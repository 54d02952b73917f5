import { identify } from '../../../src/core/decide/asked.ts';
import { decide } from '../../../src/core/decide/index.ts';
import type { DecideIo } from '../../../src/core/decide/io.ts';
import { isFailure } from '../../../src/core/gate/failure.ts';
import { HookFailed, type RunHook } from '../../../src/core/hooks.ts';
import { readItem, type Item } from '../../../src/core/item.ts';
import type { Message } from '../../../src/core/message.ts';
import type { Question } from '../../../src/core/model.ts';
import type { Pipeline } from '../../../src/core/pipeline/index.ts';
import { isCopied } from '../../../src/state/failover.ts';
import { AlreadyFinished } from '../../../src/state/journal.ts';
import type { Runtime } from '../../../src/state/runtime.ts';
import { answerOnce, type AnswerPlace } from '../answers.ts';

/** Where the journal keeps the only answer that a batch can give. Every later question depends on an earlier answer. */
export const FIRST_ANSWER = { step: 0, name: 'answer0' };

const UNASKED = { rejected: 'unasked' };
const NO_WAITING = AbortSignal.abort();

export interface BatchRequest {
  /** The item's ref and the request's hash, so a result alone says where it belongs. */
  customId: string;
  question: Question;
}

/** The record's request, unless it needs none: it is no valid item, or is finished, or has its answer. */
export async function requestFor(runtime: Runtime, message: Message, hook: RunHook): Promise<BatchRequest | undefined> {
  const { pipeline, items } = runtime;
  try {
    const item = await readItem(pipeline, message, hook, {}, isCopied(runtime, message.timestamp));
    if (!item || isFailure(item)) return undefined;
    const question = await firstQuestion(pipeline, item, hook);
    if (!question) return undefined;
    const asked = identify(pipeline, question);
    const customId = `${items.ref(item.principal.id, item.identity)}_${asked.hash}`;
    const place = placeOf(runtime, customId, asked.contract) as AnswerPlace;
    const isNeedless = (await hasAnswerNow(place)) || place.journal.outcome(FIRST_ANSWER.step) !== undefined;
    await place.journal.claim.release();
    return isNeedless ? undefined : { customId, question };
  } catch (error) {
    if (error instanceof AlreadyFinished || error instanceof HookFailed) return undefined;
    throw error;
  }
}

/**
 * The journal is opened without the item's fingerprint. Results come in any order, so with it the later of two records
 * that share an id could take the id from the earlier one.
 */
export function placeOf({ items }: Runtime, customId: string, contract: string): AnswerPlace | undefined {
  const [, itemRef, hash] = /^([0-9a-f]{32})_([\w-]+)$/.exec(customId) ?? [];
  if (!itemRef || !hash) return undefined;
  return { ...FIRST_ANSWER, journal: items.journal(itemRef, 'decider'), asked: { contract, hash } };
}

/** Looks in the journal, and leaves it claimed. Redis is read again unless the journal was already claimed. */
export async function hasAnswer(place: AnswerPlace, signal: AbortSignal): Promise<boolean> {
  return !('rejected' in (await answerOnce(place, signal, () => Promise.resolve(UNASKED))));
}

/** Does not wait for the claim, so that an item whose handler is stuck cannot stop the reader. */
function hasAnswerNow(place: AnswerPlace): Promise<boolean> {
  return hasAnswer(place, NO_WAITING).catch((error: unknown) => {
    if (error === NO_WAITING.reason) return false;
    throw error;
  });
}

/** Runs `decide` as far as its first question, so that a batch asks exactly what the decider would. */
async function firstQuestion(pipeline: Pipeline, item: Item, hook: RunHook): Promise<Question | undefined> {
  let first: Question | undefined;
  const io: DecideIo = {
    hook,
    ask(_step, _name, question) {
      first ??= question;
      return Promise.resolve(UNASKED);
    },
    waitForLane: () => Promise.resolve(),
    settle: (_step, _turns, work) => work(),
    results: () => Promise.resolve(undefined),
  };
  await decide(pipeline, item, io);
  return first;
}
