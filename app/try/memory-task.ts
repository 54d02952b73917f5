import { execute } from '../../src/core/execute/index.ts';
import type { Service } from '../../src/core/execute/runner.ts';
import type { EffectState, ExecuteIo, Settlement, Task } from '../../src/core/execute/task.ts';
import { canonicalJson } from '../../src/core/json.ts';

/** A worker would wait for as long as a target is down. A test is told after this many tries. */
const MOST_TRIES = 5;

/** When an executor dies: after it has recorded a write's start, and just before or just after the handler runs. */
export type Crash = 'before' | 'after';

/** What is known of one idempotency key. */
export interface Effect {
  done?: { intentId: string; input: string; result: unknown };
  /** The runs whose outcome is not known, by the name of their start. */
  starts: Map<string, { intentId: string; input: string }>;
  running: boolean;
}

export interface TaskEnding extends Omit<Settlement, 'status'> {
  status: Settlement['status'] | 'waiting';
  /** The last error that the author's code threw. */
  error?: unknown;
}

class Crashed extends Error {}
class StillWaiting extends Error {}

/** Takes one task through the executor's own `execute`, with its effect in memory instead of Redis. */
export async function runTask(
  task: Task,
  service: Service,
  effect: Effect,
  { hook, history, crash }: Pick<ExecuteIo, 'hook' | 'history'> & { crash?: Crash },
): Promise<TaskEnding> {
  const [intentId, input] = [task.intent.id, canonicalJson(task.intent.input)];
  const compared = (other: { intentId: string; input: string }) => ({
    own: other.intentId === intentId,
    sameInput: other.input === input,
  });
  let [starts, nextCrash] = [0, task.undoes ? undefined : crash];
  let error: unknown;
  let failures = 0;
  function crashIf(moment: Crash): void {
    if (nextCrash !== moment || starts === 0) return;
    nextCrash = undefined;
    throw new Crashed();
  }
  const lastStart = () => `${intentId}/${starts}`;

  const io: ExecuteIo = {
    hook,
    history,
    claimEffect: async (): Promise<EffectState> => ({
      done: effect.done && { ...effect.done, ...compared(effect.done) },
      undone: false,
      starts: [...effect.starts].map(([start, each]) => ({ start, ...compared(each) })),
      running: effect.running,
    }),
    async slot(prepare, call) {
      const ran = (await prepare()) ? await call() : undefined;
      crashIf('after');
      return ran;
    },
    lookUp: (call) => call(),
    noteLateWrite: () => new AbortController().signal,
    async start() {
      starts++;
      effect.starts.set(lastStart(), { intentId, input });
      crashIf('before');
      return lastStart();
    },
    takeBack: async () => void effect.starts.delete(lastStart()),
    async follow(straggler) {
      effect.running = true;
      void straggler.then((late) => {
        effect.running = false;
        if (late?.status === 'ok') effect.done ??= { intentId, input, result: late.result };
      });
    },
    async backOff(cause) {
      error = cause;
      if (++failures >= MOST_TRIES) throw new StillWaiting();
    },
    threw: (cause) => void (error = cause),
  };

  for (;;) {
    try {
      const settlement = await execute(task, service, io);
      for (const start of settlement.cleared ?? []) effect.starts.delete(start);
      if (settlement.status === 'ok') effect.done ??= { intentId, input, result: settlement.result };
      return { ...settlement, error };
    } catch (thrown) {
      if (thrown instanceof StillWaiting) return { status: 'waiting', error };
      // After a crash, the task is delivered again.
      if (!(thrown instanceof Crashed)) throw thrown;
    }
  }
}
