import type { Code, Intent, Issue, Resolution } from '../../../schemas/index.ts';
import type { CallResult } from '../decide/outcome.ts';
import type { RunHook } from '../hooks.ts';
import type { Awaitable, PastCall } from '../pipeline/definition.ts';

/** One call to carry out: an intent, or the compensation of one. */
export interface Task {
  intent: Intent;
  /** The key of the intent's record, in base64. Its results take the same one. */
  key: string | null;
  undoes?: { intentId: string; idempotencyKey: string; result: unknown };
}

/** What a person said when replaying the task's dead letter. */
export interface Replay {
  resolution?: Resolution;
  result?: unknown;
  /** The starts that were in doubt then. The resolution covers no later one. */
  doubts: string[];
}

export interface Settlement extends CallResult {
  issues?: Issue[];
  duplicateOf?: string;
  /** Starts that are known to have had no effect. */
  cleared?: string[];
  /** Starts that may have had one. */
  doubts?: string[];
}

export const refusal = (code: Code, issues?: Issue[]): Settlement => ({ status: 'error', code, issues });

/** The starts of a write: those that may have had an effect, and those that are known to have had none. */
export interface Doubts {
  open: string[];
  cleared: string[];
}

/** A task and how it ended, as Redis keeps it, sealed, for later calls, conversations and undo. */
export type SettledCall = Task & CallResult & { duplicateOf?: string };

/** What is known of an idempotency key. `own` marks the work of this very task, on any delivery. */
export interface EffectState {
  done?: { intentId: string; own: boolean; sameInput: boolean; result: unknown };
  undone: boolean;
  /** Starts with no known end. */
  starts: { start: string; own: boolean; sameInput: boolean }[];
  /** The handler of one of them has outlived its deadline, in a process that is alive. */
  running: boolean;
}

/** All that `execute` needs of the world. */
export interface ExecuteIo {
  hook: RunHook;
  /** The item's earlier calls, once those of the same turn have ended. */
  history: readonly PastCall[];
  /** Waits until no one else is working on the task's idempotency key, and claims it. */
  claimEffect(): Promise<EffectState>;
  /** Runs the author's code in a concurrency slot. */
  slot<T>(code: () => Awaitable<T>): Promise<T>;
  /** Records durably that the write is about to start, and gives that start's name. */
  start(cleared: string[]): Promise<string>;
  /** Takes the last start back: the handler said that nothing happened. */
  takeBack(): Promise<void>;
  /** Marks the key as running until a handler that ignores its deadline ends, and records its success if it comes. */
  follow(straggler: Promise<Settlement | undefined>): Promise<void>;
  /** Waits before the next try, and says why meanwhile. */
  backOff(failures: number, error: unknown): Promise<void>;
  /** For the log: the author's code threw. */
  threw(error: unknown): void;
}
