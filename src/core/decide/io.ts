import type { RunHook } from '../hooks.ts';
import type { Answer, Question, Rejection } from '../model.ts';
import type { Accepted, CallResult, Outcome } from './outcome.ts';

/** The I/O that `decide` needs. The decider implements it with Kafka and Redis, and the `try` command in memory. */
export interface DecideIo {
  /** Returns the answer journaled under this name. If there is none, it asks the model and journals the answer. */
  ask(step: number, name: string, question: Question): Promise<Answer | Rejection>;
  /**
   * Resolves when the earlier items with the same record key are finished. Meanwhile `trial` may be run, with I/O that
   * stores nothing, to see whether a hook that fails for an earlier item works for this one.
   */
  waitForLane(trial?: (io: TurnIo) => Promise<unknown>): Promise<void>;
  hook: RunHook;
  /** Publishes the step's outcome. If the journal has none yet, it runs `work` and journals the result first.
   * It throws `OverLimit` if that result is a turn whose charges do not fit. */
  settle(step: number, turns: readonly Accepted[], work: () => Promise<Outcome>): Promise<Outcome>;
  /** Waits for the result of each call of the turn. Gives `undefined` if they did not all come in time. */
  results(turn: Accepted): Promise<CallResult[] | undefined>;
}

export type TurnIo = Omit<DecideIo, 'settle'>;
