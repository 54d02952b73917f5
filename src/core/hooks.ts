import { describeError, networkCode, Unavailable } from './errors.ts';
import { failure, type Failure } from './gate/failure.ts';
import type { Health } from './health.ts';
import { cloneData } from './json.ts';
import type { Awaitable } from './pipeline/definition.ts';
import { backoffMs, sleep } from './waiting.ts';

type Hook<Args, T> = (args: Args & { signal: AbortSignal }) => Awaitable<T>;

/** Runs one of the author's hooks until it answers, or throws `HookFailed` once the item is to blame. */
export type RunHook = <Args extends object, T>(
  name: string,
  hook: Hook<Args, T>,
  args: Args,
  tool?: string,
) => Promise<T>;

export class HookFailed extends Error {
  readonly failure: Failure;

  constructor(hook: string, tool: string | undefined, cause: unknown) {
    super(`The ${hook} hook failed`, { cause });
    this.failure = failure('hook_failed', hook, { tool });
  }
}

export class DeadlinePassed extends Error {}

/** Calls the author's code with a signal, and stops waiting for it at the deadline. */
export function withDeadline<Args extends object, T>(ms: number, code: Hook<Args, T>, args: Args): Awaitable<T> {
  // Most hooks are synchronous and never look at the signal, so neither it nor a timer is made in advance.
  let controller: AbortController | undefined;
  const returned = code({
    ...args,
    get signal() {
      return (controller ??= new AbortController()).signal;
    },
  });
  if (typeof (returned as Partial<PromiseLike<T>> | undefined)?.then !== 'function') return returned;
  return new Promise<T>((resolve, reject) => {
    const timer = setTimeout(() => {
      const passed = new DeadlinePassed();
      reject(passed);
      (controller ??= new AbortController()).abort(passed);
    }, ms);
    Promise.resolve(returned)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

export function isOutage(error: unknown): boolean {
  return error instanceof Unavailable || networkCode(error) !== undefined;
}

/** Failures of one item's hook, each followed by proof that the hook works for others, before the item is blamed. */
const STRIKES = 4;

/** Tells a hook that is down, which is waited for, from an item that breaks it. */
export class Hooks {
  readonly #timeoutMs: number;
  readonly #health: Health;
  /** For each hook, a call that worked. Hooks have no effects, so making it again is a probe. */
  readonly #knownGood = new Map<string, () => unknown>();
  readonly #waiting = new Map<string, number>();
  #finishedItems = 0;

  constructor(timeoutMs: number, health: Health) {
    this.#timeoutMs = timeoutMs;
    this.#health = health;
  }

  /** The evidence against an item whose hook has never worked is that other items finish. */
  itemFinished(): void {
    this.#finishedItems++;
  }

  runner(signal: AbortSignal): RunHook {
    return async (name, hook, args, tool) => {
      const label = tool ? `${name} of ${tool}` : name;
      // Each call gets its own copy, so that no hook can change what another has checked.
      const call = () => withDeadline(this.#timeoutMs, hook, cloneData(args));
      let returned;
      try {
        returned = await call();
      } catch (error) {
        returned = await this.#persist(label, call, error, signal, (cause) => new HookFailed(name, tool, cause));
      }
      this.#knownGood.set(label, call);
      return returned;
    };
  }

  async #persist<T>(
    label: string,
    call: () => Awaitable<T>,
    error: unknown,
    signal: AbortSignal,
    blame: (cause: unknown) => Error,
  ): Promise<T> {
    const finishedBefore = this.#finishedItems;
    this.#waiting.set(label, (this.#waiting.get(label) ?? 0) + 1);
    try {
      for (let failures = 0, strikes = 0; ; failures++) {
        const works = !isOutage(error) && (await this.#worksForOthers(label, finishedBefore));
        strikes = works ? strikes + 1 : 0;
        if (strikes === STRIKES) throw blame(error);
        if (!works) {
          const { error: kind, at = 'an unknown place' } = describeError(error);
          this.#health.report(`hook ${label}`, `The ${label} hook is failing (${kind} at ${at}). Its items wait.`);
        }
        await sleep(backoffMs(works ? strikes : failures), signal);
        try {
          return await call();
        } catch (next) {
          error = next;
        }
      }
    } finally {
      const left = (this.#waiting.get(label) ?? 1) - 1;
      this.#waiting.set(label, left);
      if (left === 0) this.#health.clear(`hook ${label}`);
    }
  }

  async #worksForOthers(label: string, finishedBefore: number): Promise<boolean> {
    const probe = this.#knownGood.get(label);
    if (!probe) return this.#finishedItems > finishedBefore;
    try {
      await probe();
      return true;
    } catch {
      return false;
    }
  }
}
