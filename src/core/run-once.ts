import { HookFailed, withDeadline, type RunHook } from './hooks.ts';
import { cloneData } from './json.ts';

/** Runs each hook once, and fails at its first error. It is for commands, where a person is waiting. */
export function runOnce(timeoutMs: number): RunHook {
  return async (name, hook, args, tool) => {
    try {
      return await withDeadline(timeoutMs, hook, cloneData(args));
    } catch (error) {
      throw new HookFailed(name, tool, error);
    }
  };
}
