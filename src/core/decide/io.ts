import type { RunHook } from '../hooks.ts';
import type { Answer, Question, Rejection } from '../model.ts';
import type { Accepted, CallResult, Outcome } from './outcome.ts';

/** All that `decide` needs of the world. The decider backs it with Kafka and Redis, and `try` with memory. */
export interface DecideIo {
  /** The journaled answer under this name, or a new one, journaled on arrival. */
  ask(step: number, name: string, question: Question): Promise<Answer | Rejection>;
  /** The first value ever offered under this name. */
  keep<T>(step: number, name: string, value: T): Promise<T>;
  /** Resolves when the earlier items of the key are finished. */
  waitForLane(): Promise<void>;
  hook: RunHook;
  /** Publishes the step's journaled outcome, or else journals and publishes what `work` gives. */
  settle(step: number, turns: readonly Accepted[], work: () => Promise<Outcome>): Promise<Outcome>;
  /** One result a call, or `undefined` if they did not all come in time. */
  results(turn: Accepted): Promise<CallResult[] | undefined>;
}
