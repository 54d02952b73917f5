import { DeadlinePassed, describeError, failure, networkCode, Unavailable, type Failure } from './errors.ts';
import type { Health, Log } from './health.ts';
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

/** Most hooks never look at their signal, so it is made on demand. A getter for each call would cost a hidden class. */
class Abortable {
  #controller: AbortController | undefined;

  static readonly #signal = {
    enumerable: true,
    get(this: Abortable) {
      return Abortable.controllerOf(this).signal;
    },
  };

  static with<Args extends object>(args: Args) {
    const own = Object.defineProperty(Object.assign(new Abortable(), args), 'signal', Abortable.#signal);
    return own as typeof own & { signal: AbortSignal };
  }

  static controllerOf(args: Abortable): AbortController {
    return (args.#controller ??= new AbortController());
  }
}

/** Calls the author's code with a signal, and stops waiting for it at the deadline. */
export function withDeadline<Args extends object, T>(ms: number, code: Hook<Args, T>, args: Args): Awaitable<T> {
  const given = Abortable.with(args);
  const returned = code(given);
  if (typeof (returned as Partial<PromiseLike<T>> | undefined)?.then !== 'function') return returned;
  return new Promise<T>((resolve, reject) => {
    const timer = setTimeout(() => {
      const passed = new DeadlinePassed();
      reject(passed);
      Abortable.controllerOf(given).abort(passed);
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

/** A call that worked. Hooks have no effects, so making it again is a probe. */
interface Witness {
  call: () => unknown;
  /** Whether it waited for something outside the process. One that took a shortcut says nothing of a database. */
  waited: boolean;
}

type Tried<T> = ({ returned: T } | { error: unknown }) & { waited: boolean };

let thisTurn: object | undefined;

/** The same object until the event loop next turns, which only a call that waits for I/O or a timer lets it do. */
function turnOfLoop(): object {
  if (!thisTurn) setImmediate(() => (thisTurn = undefined));
  return (thisTurn ??= {});
}

async function attempt<T>(call: () => Awaitable<T>): Promise<Tried<T>> {
  const began = turnOfLoop();
  try {
    return { returned: await call(), waited: began !== thisTurn };
  } catch (error) {
    return { error, waited: began !== thisTurn };
  }
}

/** Tells a hook that is down, which is waited for, from an item that breaks it. */
export class Hooks {
  readonly #timeoutMs: number;
  readonly #health: Health;
  readonly #log: Log;
  readonly #witnesses = new Map<string, Witness>();
  readonly #waiting = new Map<string, number>();

  constructor(timeoutMs: number, { health, log }: { health: Health; log: Log }) {
    this.#timeoutMs = timeoutMs;
    this.#health = health;
    this.#log = log;
  }

  runner(signal: AbortSignal): RunHook {
    return async (name, hook, args, tool) => {
      const label = tool ? `${name} of ${tool}` : name;
      // Each call gets its own copy, so that no hook can change what another has checked.
      const call = () => withDeadline(this.#timeoutMs, hook, cloneData(args));
      let tried = await attempt(call);
      if ('error' in tried) tried = await this.#persist(label, call, tried, signal);
      if ('error' in tried) {
        this.#log.warn({ hook: label, ...describeError(tried.error) }, 'a hook keeps failing for one item');
        throw new HookFailed(name, tool, tried.error);
      }
      const { returned, waited } = tried;
      if (waited || !this.#witnesses.get(label)?.waited) this.#witnesses.set(label, { call, waited });
      return returned;
    };
  }

  /** Gives a failure only once the item is to blame. */
  async #persist<T>(label: string, call: () => Awaitable<T>, tried: Tried<T>, signal: AbortSignal): Promise<Tried<T>> {
    const first = this.#witnesses.get(label);
    this.#waiting.set(label, (this.#waiting.get(label) ?? 0) + 1);
    try {
      for (let failures = 0, strikes = 0; 'error' in tried; failures++) {
        const works = !isOutage(tried.error) && (await this.#worksForOthers(label, tried.waited, first));
        strikes = works ? strikes + 1 : 0;
        if (strikes === STRIKES) break;
        if (!works) {
          const { error: kind, at = 'an unknown place' } = describeError(tried.error);
          this.#health.report(`hook ${label}`, `The ${label} hook is failing (${kind} at ${at}). Its items wait.`);
        }
        await sleep(backoffMs(works ? strikes : failures), signal);
        tried = await attempt(call);
      }
      return tried;
    } finally {
      const left = (this.#waiting.get(label) ?? 1) - 1;
      this.#waiting.set(label, left);
      if (left === 0) this.#health.clear(`hook ${label}`);
    }
  }

  /** A hook that has never worked in this process may have been down since it started, so nothing is proof then. */
  async #worksForOthers(label: string, failureWaited: boolean, before: Witness | undefined): Promise<boolean> {
    const witness = this.#witnesses.get(label);
    if (!witness) return false;
    const probe = await attempt(witness.call);
    // A probe may be served from a cache. The call itself was not, and counts if it came after the first failure.
    return 'returned' in probe && (!failureWaited || probe.waited || (witness.waited && witness !== before));
  }
}
