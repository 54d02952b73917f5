import { DeadlinePassed, ToolError, Unavailable } from '../errors.ts';
import { isAllowed } from '../gate/admit.ts';
import { HookFailed, isOutage, withDeadline } from '../hooks.ts';
import { cloneData } from '../json.ts';
import type { Tool } from '../pipeline/index.ts';
import { restoreTypes } from '../schema/checker.ts';
import { sleep } from '../waiting.ts';
import { DEFAULT_TIMEOUT_MS, LATE_WRITE_TIMEOUTS, type Handler, type HandlerArguments } from './definition.ts';
import { readResult } from './result.ts';
import { refusal, type Doubts, type ExecuteIo, type Ran, type Settlement, type Task } from './task.ts';

/** A read or a `retrySafe` write is given up after it has thrown this many times. Outages do not count. */
const MOST_RUNS = 3;
/** A task that has waited this long for a slot is checked again, as its permission may have been withdrawn. */
const CHECK_LASTS_MS = 5000;
const MOST_MESSAGE_CHARACTERS = 2000;

export interface Service {
  tool: Tool;
  handler: Handler;
}

/** Calls the author's code for one task, and records in `doubts` which runs of a write may have had an effect. */
export class Runner {
  readonly #task: Task;
  readonly #tool: Tool;
  readonly #handler: Handler;
  readonly #io: ExecuteIo;
  readonly #doubts: Doubts;
  /** A replay or an undo is a person asking for the call now, so it does not expire. */
  readonly #deadline: number;
  #input: unknown;
  #checkedAt = 0;

  constructor(task: Task, { tool, handler }: Service, io: ExecuteIo, doubts: Doubts, replayed: boolean) {
    this.#task = task;
    this.#tool = tool;
    this.#handler = handler;
    this.#io = io;
    this.#doubts = doubts;
    this.#deadline = replayed || task.undoes ? Infinity : Date.parse(task.intent.expiresAt);
  }

  get mayRunAgain(): boolean {
    return this.#task.intent.effect === 'read' || (this.#handler.retrySafe === true && !this.#task.undoes);
  }

  /** Checks the input, the expiry and the permission. Gives a refusal if the handler must not run. */
  async check(): Promise<Settlement | undefined> {
    const { intent, undoes } = this.#task;
    const { definition } = this.#tool;
    const checked = this.#tool.input().recheck(intent.input);
    this.#checkedAt = Date.now();
    if (!checked.ok) return refusal('schema_invalid', checked.issues);
    this.#input = checked.value;
    if (undoes) return this.#handler.compensate ? undefined : refusal('no_compensation');
    if (intent.effect !== definition.effect) return refusal('schema_invalid', [{ path: '', code: 'effect' }]);
    if (this.#hasExpired()) return refusal('expired');
    try {
      const args = { principal: intent.principal, input: checked.value, history: this.#io.history };
      return (await isAllowed(definition, args, this.#io.hook)) ? undefined : refusal('unauthorized');
    } catch (error) {
      if (error instanceof HookFailed) return refusal('hook_failed', error.failure.issues);
      throw error;
    }
  }

  async run(): Promise<Settlement> {
    const [io, { open, cleared }] = [this.#io, this.#doubts];
    const isWrite = this.#task.intent.effect === 'write';
    for (let runs = 0; ;) {
      const start: string[] = [];
      let refusedInSlot: Settlement | undefined;
      const prepare = async () => {
        if (Date.now() - this.#checkedAt > CHECK_LASTS_MS) refusedInSlot = await this.check();
        if (refusedInSlot) return false;
        if (isWrite && !this.#hasExpired()) start.push(await io.start(cleared));
        return !this.#hasExpired();
      };
      const ran = await io.slot(prepare, () => this.#call((args) => this.#runOrCompensate(args)));
      if (!ran) {
        cleared.push(...start);
        return refusedInSlot ?? refusal('expired');
      }
      if ('returned' in ran) {
        const read = this.read(ran.returned);
        if (read.status === 'ok') return read;
        open.push(...start);
        return (await this.reconcile()) ?? read;
      }

      const { threw, straggler } = ran;
      if (threw instanceof ToolError) {
        cleared.push(...start);
        return { ...refusal('tool_failed'), message: threw.message.slice(0, MOST_MESSAGE_CHARACTERS) };
      }
      if (threw instanceof Unavailable) {
        if (isWrite) await io.takeBack();
      } else {
        io.threw(threw);
        open.push(...start);
        const overruns = isWrite && straggler !== undefined;
        if (overruns)
          await io.follow(straggler.then((late) => ('returned' in late ? this.read(late.returned) : undefined)));
        // Running a `retrySafe` write again settles it sooner than waiting would.
        const mayLandLate = overruns || (threw instanceof DeadlinePassed && !this.mayRunAgain);
        const confirmed = (await this.reconcile()) ?? (mayLandLate ? await this.#awaitLateWrite(straggler) : undefined);
        if (confirmed) return confirmed;
        if (!this.mayRunAgain || overruns || (!isOutage(threw) && ++runs === MOST_RUNS)) return refusal('tool_failed');
      }
      await io.backOff(threw);
      // The permission may have been withdrawn, or the intent may have expired, during the wait.
      const refused = await this.check();
      if (refused) return refused;
    }
  }

  /** Asks the target whether a write happened. Only a yes counts, since a stalled executor may still make the write. */
  async reconcile(): Promise<Settlement | undefined> {
    if (!this.#canReconcile || this.#doubts.open.length === 0) return undefined;
    for (;;) {
      const ran = await this.#io.lookUp(() => this.#call((args) => this.#handler.reconcile?.(args)));
      if ('returned' in ran) return ran.returned ? this.read(ran.returned) : undefined;
      if (!(ran.threw instanceof Unavailable)) this.#io.threw(ran.threw);
      if (!isOutage(ran.threw) || this.#hasExpired()) return undefined;
      await this.#io.backOff(ran.threw);
    }
  }

  /** An invalid result is never published. A write that returned one may still have happened, so a person decides. */
  read(returned: unknown): Settlement {
    if (this.#task.undoes) return { status: 'ok' };
    const { result, issues } = readResult(this.#tool, returned);
    if (!issues) return { status: 'ok', result };
    return { status: this.#task.intent.effect === 'write' ? 'unknown' : 'error', code: 'result_invalid', issues };
  }

  get #canReconcile(): boolean {
    return this.#handler.reconcile !== undefined && this.#input !== undefined && !this.#task.undoes;
  }

  get #timeoutMs(): number {
    return this.#handler.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  /**
   * A write that has timed out could land after its key's next write. So the task stays unfinished for as long as news
   * of the write may come, from a handler that is still running or from `reconcile`, up to a limit.
   */
  async #awaitLateWrite(straggler: Promise<Ran> | undefined): Promise<Settlement | undefined> {
    // The call itself has had two timeouts.
    const until = Date.now() + (LATE_WRITE_TIMEOUTS - 2) * this.#timeoutMs;
    for (let running = straggler; (running || this.#canReconcile) && Date.now() < until;) {
      const stopping = this.#io.noteLateWrite();
      const ended = await (running ? endWithin(this.#timeoutMs, running) : sleep(this.#timeoutMs, stopping));
      if (ended && 'returned' in ended) return this.read(ended.returned);
      if (ended) running = undefined;
      const confirmed = await this.reconcile();
      if (confirmed) return confirmed;
    }
    return undefined;
  }

  #hasExpired(): boolean {
    return Date.now() > this.#deadline;
  }

  #runOrCompensate(args: HandlerArguments<unknown>): unknown {
    if (!this.#task.undoes) return this.#handler.run(args);
    const { result, ...undoes } = cloneData(this.#task.undoes);
    return this.#handler.compensate?.({ ...args, undoes, result: restoreTypes(this.#tool.result(), result) });
  }

  /** Code that passes its deadline is aborted and gets the same time again to stop. It keeps its slot meanwhile. */
  async #call(code: (args: HandlerArguments<unknown>) => unknown): Promise<Ran> {
    const { intent } = this.#task;
    const given = { input: this.#input, principal: intent.principal, idempotencyKey: intent.idempotencyKey, intent };
    let running!: Promise<Ran>;
    try {
      return await withDeadline(this.#timeoutMs, (args) => (running = settle(() => code(args))), cloneData(given));
    } catch (passed) {
      const ended = await endWithin(this.#timeoutMs, running);
      if (!ended) return { threw: passed, straggler: running };
      // Aborted code may have done part of its work, so even its `ToolError` or `Unavailable` counts as a timeout.
      return 'returned' in ended ? ended : { threw: passed };
    }
  }
}

function endWithin(ms: number, running: Promise<Ran>): Promise<Ran | undefined> {
  return Promise.resolve(withDeadline(ms, () => running, {})).catch(() => undefined);
}

async function settle(code: () => unknown): Promise<Ran> {
  try {
    return { returned: await code() };
  } catch (threw) {
    return { threw };
  }
}
