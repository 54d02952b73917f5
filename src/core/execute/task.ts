import type { Code, Intent, Issue, Resolution } from '../../../schemas/index.ts';
import type { CallResult } from '../decide/outcome.ts';
import type { RunHook } from '../hooks.ts';
import type { PastCall } from '../pipeline/definition.ts';

/** One call to carry out: an intent, or the compensation of one. */
export interface Task {
  intent: Intent;
  /** The key of the intent's record, in base64. The task's results are published under the same key. */
  key: string | null;
  undoes?: { intentId: string; idempotencyKey: string; result: unknown };
}

/** What a person said when replaying the task's dead letter. */
export interface Replay {
  resolution?: Resolution;
  result?: unknown;
  /** The starts that were in doubt when the dead letter was written. The resolution does not apply to later ones. */
  doubts: string[];
}

export interface Settlement extends CallResult {
  issues?: Issue[];
  duplicateOf?: string;
  /** The starts of the write that are known to have had no effect. */
  cleared?: string[];
  /** The starts of the write that may have had an effect. */
  doubts?: string[];
}

export const refusal = (code: Code, issues?: Issue[]): Settlement => ({ status: 'error', code, issues });

/** Each run of a write is recorded as a start. `open` starts may have had an effect, and `cleared` ones had none. */
export interface Doubts {
  open: string[];
  cleared: string[];
}

/** A task and how it ended. It is stored, sealed, because later calls, conversations and undo need it. */
export type SettledCall = Task & CallResult & { duplicateOf?: string };

/** What is known of an idempotency key. `own` marks the work of this very task, on any delivery. */
export interface EffectState {
  done?: { intentId: string; own: boolean; sameInput: boolean; result: unknown };
  undone: boolean;
  /** The runs that were started and whose outcome is not known. */
  starts: { start: string; own: boolean; sameInput: boolean }[];
  /** Whether the handler of one of those starts is past its deadline but still running in a live process. */
  running: boolean;
}

/** How a handler's call ended. If it ignored its deadline and is still running, `straggler` resolves when it ends. */
export type Ran = { returned: unknown } | { threw: unknown; straggler?: Promise<Ran> };

/** The I/O that `execute` needs, which the executor provides. */
export interface ExecuteIo {
  hook: RunHook;
  /** The item's earlier calls with their results, including the earlier calls of the same turn. */
  history: readonly PastCall[];
  /** Waits until no one else is working on the task's idempotency key, and claims it. */
  claimEffect(): Promise<EffectState>;
  /** Waits for one of the tool's slots, and runs `prepare` in it. Unless that gives false, it then makes the call. */
  slot(prepare: () => Promise<boolean>, call: () => Promise<Ran>): Promise<Ran | undefined>;
  /** Makes a call of `reconcile` in one of the tool's slots. */
  lookUp(call: () => Promise<Ran>): Promise<Ran>;
  /** Reports that the key waits for a write that has timed out. The signal aborts if the worker is stopping. */
  noteLateWrite(): AbortSignal;
  /** Records durably that the write is about to start, and gives that start's name. */
  start(cleared: string[]): Promise<string>;
  /** Withdraws the last start, because the handler reported that nothing happened. */
  takeBack(): Promise<void>;
  /** Marks the key as running until a handler that ignores its deadline ends, and records its success if it comes. */
  follow(straggler: Promise<Settlement | undefined>): Promise<void>;
  /** Waits before the next try, and meanwhile reports the error as the reason for waiting. */
  backOff(error: unknown): Promise<void>;
  /** Logs an error that the author's code threw. */
  threw(error: unknown): void;
}
