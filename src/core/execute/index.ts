import type { Code, Issue } from '../../../schemas/index.ts';
import { ToolError, Unavailable } from '../errors.ts';
import { isAllowed } from '../gate/admit.ts';
import { HookFailed, isOutage, withDeadline } from '../hooks.ts';
import { cloneData, copyJson, stringifyJson } from '../json.ts';
import { LIMITS } from '../limits.ts';
import type { Awaitable } from '../pipeline/definition.ts';
import type { Tool } from '../pipeline/index.ts';
import { exceedsNesting } from '../schema/checker.ts';
import type { Handler, HandlerArguments } from './definition.ts';
import type { EffectState, ExecuteIo, Replay, Settlement, Task } from './task.ts';

const DEFAULT_TIMEOUT_MS = 30_000;
/** Runs of a read, or of a `retrySafe` write, that may throw before the call is given up. */
const MOST_RUNS = 3;
const MOST_MESSAGE_CHARACTERS = 2000;

type Ran = { returned: unknown } | { threw: unknown };

const refusal = (code: Code, issues?: Issue[]): Settlement => ({ status: 'error', code, issues });

/** Carries out one task whose signature has been verified and whose turn has come. */
export class Execution {
  readonly #task: Task;
  readonly #tool: Tool;
  readonly #handler: Handler;
  readonly #io: ExecuteIo;
  readonly #replay: Replay | undefined;
  #input: unknown;
  #doubts: string[] = [];
  #cleared: string[] = [];

  constructor(task: Task, tool: Tool, handler: Handler, io: ExecuteIo, replay?: Replay) {
    this.#task = task;
    this.#tool = tool;
    this.#handler = handler;
    this.#io = io;
    this.#replay = replay;
  }

  async run(): Promise<Settlement> {
    const refused = await this.#refusal();
    if (this.#task.intent.effect === 'read') return refused ?? this.#runHandler();
    const settlement = await this.#write(await this.#io.claimEffect(), refused);
    // Whatever else went wrong, a write that may have happened is shown as such.
    if (settlement.status === 'error' && settlement.code !== 'key_conflict' && this.#doubts.length > 0) {
      return { status: 'unknown', code: 'unknown', cleared: this.#cleared, doubts: this.#doubts };
    }
    return { ...settlement, cleared: this.#cleared, doubts: this.#doubts };
  }

  async #refusal(): Promise<Settlement | undefined> {
    const { intent, undoes } = this.#task;
    const { definition } = this.#tool;
    const checked = this.#tool.input().check(intent.input);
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

  /** A replay is a person asking for the call now, so it does not expire. */
  #hasExpired(): boolean {
    return !this.#replay && !this.#task.undoes && Date.now() > Date.parse(this.#task.intent.expiresAt);
  }

  async #write({ done, undone, doubts }: EffectState, refused: Settlement | undefined): Promise<Settlement> {
    const { intent } = this.#task;
    if (done?.intentId === intent.id) return { status: 'ok', result: done.result };
    if (undone || done?.sameInput === false || (!done && doubts.some(({ sameInput }) => !sameInput))) {
      return refused ?? refusal('key_conflict');
    }
    if (done) return refused ?? { status: 'ok', result: done.result, duplicateOf: done.intentId };

    const replay = this.#replay;
    if (replay?.resolution === 'not_done') this.#cleared = [...replay.doubts];
    this.#doubts = doubts.map(({ start }) => start).filter((start) => !this.#cleared.includes(start));
    if (replay?.resolution === 'done')
      return replay.result === undefined ? { status: 'ok' } : this.#read(replay.result);
    if (refused) return refused;
    if (this.#doubts.length === 0) return this.#runHandler();
    return (await this.#reconcile()) ?? (this.#mayRunAgain() ? this.#runHandler() : refusal('unknown'));
  }

  #mayRunAgain(): boolean {
    return this.#task.intent.effect === 'read' || (this.#handler.retrySafe === true && !this.#task.undoes);
  }

  async #runHandler(): Promise<Settlement> {
    const { undoes, intent } = this.#task;
    const run = (args: HandlerArguments<unknown>) =>
      undoes ? this.#handler.compensate?.({ ...args, result: undoes.result }) : this.#handler.run(args);
    for (let tries = 0, runs = 0; ; tries++) {
      let start: string[] = [];
      const ran = await this.#io.slot(async () => {
        if (this.#hasExpired()) return undefined;
        if (intent.effect === 'write') start = [await this.#io.start(this.#cleared)];
        return this.#call(run);
      });
      if (!ran) return refusal('expired');
      if ('returned' in ran) {
        const read = undoes ? { status: 'ok' as const } : this.#read(ran.returned);
        if (read.status === 'ok') return read;
        this.#doubts.push(...start);
        return (await this.#reconcile()) ?? read;
      }

      const { threw } = ran;
      if (threw instanceof ToolError) {
        this.#cleared.push(...start);
        return { ...refusal('tool_failed'), message: threw.message.slice(0, MOST_MESSAGE_CHARACTERS) };
      }
      if (threw instanceof Unavailable) {
        if (start.length > 0) await this.#io.unstart();
      } else {
        this.#io.threw(threw);
        this.#doubts.push(...start);
        const confirmed = await this.#reconcile();
        if (confirmed) return confirmed;
        if (!this.#mayRunAgain() || (!isOutage(threw) && ++runs === MOST_RUNS)) return refusal('tool_failed');
      }
      await this.#io.backOff(tries, threw);
    }
  }

  /** It can only confirm. "Not found" proves nothing, because a frozen executor may yet make the write. */
  async #reconcile(): Promise<Settlement | undefined> {
    if (!this.#handler.reconcile || this.#doubts.length === 0 || this.#task.undoes) return undefined;
    for (let tries = 0; ; tries++) {
      const ran = await this.#io.slot(() => this.#call((args) => this.#handler.reconcile?.(args)));
      if ('returned' in ran) return ran.returned ? this.#read(ran.returned) : undefined;
      this.#io.threw(ran.threw);
      if (!isOutage(ran.threw) || this.#hasExpired()) return undefined;
      await this.#io.backOff(tries, ran.threw);
    }
  }

  async #call(code: (args: HandlerArguments<unknown>) => Awaitable<unknown>): Promise<Ran> {
    const { intent } = this.#task;
    const args = { input: this.#input, principal: intent.principal, idempotencyKey: intent.idempotencyKey, intent };
    try {
      return { returned: await withDeadline(this.#handler.timeoutMs ?? DEFAULT_TIMEOUT_MS, code, cloneData(args)) };
    } catch (threw) {
      return { threw };
    }
  }

  /** A bad result goes nowhere. After a write it is no proof of failure either, so a person decides. */
  #read(returned: unknown): Settlement {
    const issues = resultIssues(this.#tool, returned);
    if (!issues) return { status: 'ok', result: copyJson(returned) };
    return { status: this.#task.intent.effect === 'write' ? 'unknown' : 'error', code: 'result_invalid', issues };
  }
}

export function resultIssues(tool: Tool, returned: unknown): Issue[] | undefined {
  let result: unknown;
  try {
    result = copyJson(returned);
  } catch {
    return [{ path: '', code: 'json' }];
  }
  if (exceedsNesting(result, LIMITS.nesting)) return [{ path: '', code: 'nesting' }];
  if (Buffer.byteLength(stringifyJson(result ?? null)) > LIMITS.resultBytes) return [{ path: '', code: 'bytes' }];
  const checked = tool.result()?.check(result);
  return checked?.ok === false ? checked.issues : undefined;
}
