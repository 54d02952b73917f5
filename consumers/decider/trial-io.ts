import type { TurnIo } from '../../src/core/decide/io.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import type { Answer, Question, Rejection } from '../../src/core/model.ts';

/**
 * The I/O for the trials of one waiting item. Nothing is journaled, because a trial's context is older than the one
 * that the item must be decided with. `ask` gives `undefined` if no answer may be paid for now.
 */
export function trialIo(
  ask: (question: Question) => Promise<Answer | Rejection> | undefined,
): (hook: RunHook) => TurnIo {
  let answer: Promise<Answer | Rejection> | undefined;
  return (hook) => ({
    hook,
    // One answer serves all of the item's trials, and all their attempts.
    ask: (_step, _name, question) => (answer ??= ask(question)) ?? Promise.reject(new Error('No answer for now.')),
    waitForLane: async () => {},
    results: async () => undefined,
  });
}
