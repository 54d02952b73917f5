import { isAnswerTo } from '../../src/core/decide/asked.ts';
import type { Answer, Asked, Rejection } from '../../src/core/model.ts';
import type { Journal } from '../../src/state/journal.ts';

/** Where an answer goes in an item's journal, and the request that it must belong to. */
export interface AnswerPlace {
  journal: Journal;
  step: number;
  name: string;
  asked: Asked;
}

type Ask = (purchase: { confirm(): void; keep(answer: Answer): Promise<unknown> }) => Promise<Answer | Rejection>;

/** The first value under a name stands for ever, so an answer to a changed request needs a name of its own. */
const ownName = ({ name, asked }: AnswerPlace) => `${name}.${asked.hash}`;

/** Journals an answer so that `answerOnce` finds it, even if an answer to another request was there first. */
export async function keepAnswer(
  place: AnswerPlace,
  answer: Answer,
  keep = (stamped: Answer): Promise<unknown> => place.journal.keep(place.step, place.name, stamped),
): Promise<void> {
  const { journal, step, asked } = place;
  const stamped = { ...answer, asked };
  if (!isAnswerTo((await keep(stamped)) as Answer, asked)) await journal.keep(step, ownName(place), stamped);
}

/**
 * Gives the journaled answer to this request, or else asks for one. An answer to another request, which a deploy or
 * a rollback has left behind, is passed over. It was paid for, so it still counts towards the item's cost.
 */
export async function answerOnce(place: AnswerPlace, signal: AbortSignal, ask: Ask): Promise<Answer | Rejection> {
  const { journal, step, asked } = place;
  const once = (name: string) =>
    journal.once<Answer | Rejection>(step, name, signal, ({ confirm, keep }) =>
      ask({ confirm, keep: (answer) => keepAnswer(place, answer, keep) }),
    );
  const first = await once(place.name);
  if ('rejected' in first || isAnswerTo(first, asked)) return first;
  const own = await once(ownName(place));
  const { content: _, unused = [], ...passedOver } = first;
  return { ...own, unused: [...unused, passedOver, ...(own.unused ?? [])] };
}
