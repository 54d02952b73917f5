import { buildTurn } from '../../producers/turns.ts';
import type { Code, Intent, Issue, Principal } from '../../schemas/index.ts';
import { generateKeys } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { retyped } from '../../src/core/decide/conversation.ts';
import type { Accepted, CallResult } from '../../src/core/decide/outcome.ts';
import type { Executor, Handler } from '../../src/core/execute/definition.ts';
import type { Task } from '../../src/core/execute/task.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import { copyJson } from '../../src/core/json.ts';
import { cached } from '../../src/core/lazy.ts';
import type { PastCall } from '../../src/core/pipeline/definition.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { runTask, type Crash, type Effect, type TaskEnding } from './memory-task.ts';

/** What an executor made of one call. */
export interface Executed {
  tool: string;
  input: unknown;
  idempotencyKey: string;
  /** `waiting` means that a worker would still be waiting: for the target, for an earlier call, or for a handler. */
  status: TaskEnding['status'];
  code?: Code;
  issues?: Issue[];
  result?: unknown;
  /** The message of the handler's `ToolError`. */
  message?: string;
  /** Whether an earlier call had made this write, so that the handler did not run. */
  duplicate: boolean;
  /** The last other error that the handler or `reconcile` threw. */
  error?: unknown;
}

export interface ItemFacts {
  index: number;
  id: string | undefined;
  principal: Principal;
  hook: RunHook;
  /** Returns the handler that stands in for a tool, if there is one. */
  standIn(tool: string): Handler | undefined;
}

/** Carries out the calls of items that are tried one at a time. Writes are deduplicated across all the items. */
export class MemoryExecutor {
  readonly #pipeline: Pipeline;
  readonly #executors: readonly Executor[];
  readonly #crash: Crash | undefined;
  readonly #keys = new Keyring(generateKeys());
  readonly #effects = new Map<string, Effect>();
  /** Each item's calls so far, by its index. */
  readonly #calls = new Map<number, { item: ItemFacts; calls: { intent: Intent; executed: Executed }[] }>();

  constructor(pipeline: Pipeline, executors: readonly Executor[], crash: Crash | undefined) {
    [this.#pipeline, this.#executors, this.#crash] = [pipeline, executors, crash];
  }

  /** Runs a turn's calls in order. Gives `undefined` if one of them is still waiting. */
  async carryOut(item: ItemFacts, turn: Accepted): Promise<CallResult[] | undefined> {
    const { calls } = cached(this.#calls, item.index, () => ({ item, calls: [] }));
    const results: Executed[] = [];
    for (const intent of this.#intentsOf(item, turn)) {
      const history = calls.map(({ executed: { tool, input, status, result } }) =>
        retyped(this.#pipeline, { tool, input, status, result } as PastCall),
      );
      const executed = await this.#run(item, { intent, key: null }, history, results.at(-1));
      results.push(executed);
      calls.push({ intent, executed });
    }
    return results.some(({ status }) => status === 'waiting') ? undefined : (results as CallResult[]);
  }

  executed(index: number): Executed[] {
    return (this.#calls.get(index)?.calls ?? []).map(({ executed }) => executed);
  }

  /** Compensates an item's own finished writes, last first, as `intentgate undo` does. */
  async undo(index: number): Promise<Executed[]> {
    const { item, calls = [] } = this.#calls.get(index) ?? {};
    const undone: Executed[] = [];
    for (const { intent, executed } of calls.toReversed()) {
      const { status, duplicate, result } = executed;
      if (intent.effect !== 'write' || status !== 'ok' || duplicate) continue;
      const id = this.#keys.hash('undo', intent.id);
      const undoes = { intentId: intent.id, idempotencyKey: intent.idempotencyKey, result };
      const task = { intent: { ...intent, id, idempotencyKey: id, awaited: false }, key: null, undoes };
      undone.push(await this.#run(item as ItemFacts, task, [], undone.at(-1)));
    }
    return undone;
  }

  #intentsOf({ index, id, principal }: ItemFacts, turn: Accepted): Intent[] {
    const now = Date.now();
    const [time, expiresAt] = [now, now + this.#pipeline.settings.intentTtlMs].map((ms) => new Date(ms).toISOString());
    const origin = { topic: this.#pipeline.definition.sources[0]?.topic ?? '', partition: 0, offset: String(index) };
    const stamp = {
      time: time as string,
      expiresAt: expiresAt as string,
      itemId: id ?? String(index),
      principal,
      origin,
    };
    const itemRef = this.#keys.hash('item', index);
    const { intents } = buildTurn(this.#keys, { itemRef, fingerprint: '', step: turn.turn, turn, stamp }, []);
    // An executor gets its intents as JSON.
    return copyJson(intents) as Intent[];
  }

  async #run(item: ItemFacts, task: Task, history: PastCall[], before: Executed | undefined): Promise<Executed> {
    const { tool: name, input, idempotencyKey } = task.intent;
    const executor = this.#executors.find(({ handlers }) => handlers.has(name));
    const tool = (executor?.pipeline ?? this.#pipeline).tools.get(name);
    const standIn = item.standIn(name);
    const handler = standIn ?? executor?.handlers.get(name);
    let ending: TaskEnding = { status: 'waiting' };
    if (before && before.status !== 'ok') {
      if (before.status !== 'waiting') ending = { status: 'skipped', code: 'skipped' };
    } else if (tool && handler) {
      const effect = cached(this.#effects, idempotencyKey, (): Effect => ({ starts: new Map(), running: false }));
      const crash = standIn ? undefined : this.#crash;
      ending = await runTask(task, { tool, handler }, effect, { hook: item.hook, history, crash });
    }
    const { status, code, issues, result, message, duplicateOf, error } = ending;
    const duplicate = duplicateOf !== undefined;
    return { tool: name, input, idempotencyKey, status, code, issues, result, message, duplicate, error };
  }
}
