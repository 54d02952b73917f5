import type { Principal } from '../../schemas/index.ts';
import type { Claude } from '../../src/adapters/claude/index.ts';
import type { DecideIo } from '../../src/core/decide/io.ts';
import type { Accepted, CallResult, Outcome } from '../../src/core/decide/outcome.ts';
import { DeadlinePassed, ToolError, UsageError } from '../../src/core/errors.ts';
import type { MemoryLimits } from '../../src/core/gate/limits.ts';
import { HookFailed, withDeadline, type RunHook } from '../../src/core/hooks.ts';
import { cloneData, copyJson } from '../../src/core/json.ts';
import type { Question } from '../../src/core/model.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import type { MemoryExecutor } from './memory-executor.ts';

/** Stand-ins for the executor in a conversation, by tool name. One that throws `ToolError` fails its call. */
export type ScriptedResults = Record<string, (call: { input: never; item: never }) => unknown>;

export interface Surroundings {
  pipeline: Pipeline;
  claude: Claude;
  signal: AbortSignal;
  results: ScriptedResults;
  executor: MemoryExecutor | undefined;
  limits: MemoryLimits;
}

interface Item {
  value: unknown;
  index: number;
  id: string | undefined;
  principal: Principal;
}

/** The I/O that `decide` needs for one item, without Kafka or Redis. No step runs twice, so nothing is journaled. */
export class MemoryIo implements DecideIo {
  /** The turns that would have been published. */
  readonly turns: Accepted[] = [];
  /** The tool that stopped the conversation because it gave no result, if any. */
  unscripted: string | undefined;
  /** A description of the error, if a hook threw or timed out. */
  hookError: string | undefined;
  readonly #around: Surroundings;
  readonly #item: Item;
  /** What the executor made of the last turn. */
  #executed: CallResult[] | undefined;

  constructor(around: Surroundings, item: Item) {
    this.#around = around;
    this.#item = item;
  }

  ask(_step: number, _name: string, question: Question) {
    return this.#around.claude.ask(question, { order: this.#item.index, signal: this.#around.signal });
  }

  async waitForLane(): Promise<void> {}

  /** Reports a failing hook at once, so that its author sees the error. A worker would wait for it to recover. */
  readonly hook: RunHook = async (name, hook, args, tool) => {
    try {
      return await withDeadline(this.#around.pipeline.settings.hookTimeoutMs, hook, cloneData(args));
    } catch (error) {
      this.hookError =
        error instanceof DeadlinePassed ? `${name} passed its deadline` : `${name} threw ${String(error)}`;
      throw new HookFailed(name, tool, error);
    }
  };

  async settle(_step: number, _turns: readonly Accepted[], work: () => Promise<Outcome>): Promise<Outcome> {
    const outcome = await work();
    if (outcome.kind !== 'accepted') return outcome;
    await this.reserve(outcome);
    this.turns.push(outcome);
    const standIn = (tool: string) =>
      Object.hasOwn(this.#around.results, tool)
        ? { run: ({ input }: { input: unknown }) => this.#scripted(tool, input) }
        : undefined;
    this.#executed = await this.#around.executor?.carryOut({ ...this.#item, hook: this.hook, standIn }, outcome);
    return outcome;
  }

  async results({ calls }: Accepted): Promise<CallResult[] | undefined> {
    const { executor } = this.#around;
    if (executor) {
      this.unscripted = executor.executed(this.#item.index).find(({ status }) => status === 'waiting')?.tool;
      return this.#executed;
    }
    this.unscripted = calls.find(({ tool }) => !Object.hasOwn(this.#around.results, tool))?.tool;
    if (this.unscripted) return undefined;
    const results: CallResult[] = [];
    for (const { tool, input } of calls) {
      const mayRun = results.every(({ status }) => status === 'ok');
      results.push(mayRun ? await this.#result(tool, input) : { status: 'skipped' });
    }
    return results;
  }

  protected async reserve({ calls }: Accepted): Promise<void> {
    this.#around.limits.reserve(calls, Date.now());
  }

  #scripted(tool: string, input: unknown): unknown {
    return this.#around.results[tool]?.(cloneData({ input, item: this.#item.value }) as { input: never; item: never });
  }

  async #result(tool: string, input: unknown): Promise<CallResult> {
    try {
      return { status: 'ok', result: copyJson(await this.#scripted(tool, input)) };
    } catch (error) {
      if (error instanceof ToolError) return { status: 'error', message: error.message };
      throw new UsageError(`The scripted result of ${tool} threw ${String(error)}. To fail a call, throw a ToolError.`);
    }
  }
}
