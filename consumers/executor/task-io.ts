import { fromBase64 } from '../../producers/holds.ts';
import { signRecord } from '../../producers/records.ts';
import { buildResult, hashOfInput } from '../../producers/results.ts';
import { Claimant } from '../../src/adapters/redis/claimant.ts';
import { entries } from '../../src/adapters/redis/ledger.ts';
import { describeError } from '../../src/core/errors.ts';
import type { EffectState, ExecuteIo, Task } from '../../src/core/execute/task.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import type { Awaitable, PastCall } from '../../src/core/pipeline/definition.ts';
import { openCall } from '../calls.ts';
import type { Delivery } from '../consume/index.ts';
import { startField } from '../indexer/project.ts';
import type { Runtime } from '../runtime.ts';
import type { HandlerPool } from './handler-pool.ts';

/** The claim went to another worker, or with a wipe of Redis, before the handler ran. The task starts over. */
export class ClaimLost extends Error {}

export interface Attempt {
  task: Task;
  step: number;
  delivery: Delivery;
  trace: Record<string, string>;
  hook: RunHook;
  /** The claim on the intent. */
  claimant: Claimant;
}

/** Backs an execution with the ledger and the results topic. */
export class TaskIo implements ExecuteIo {
  readonly hook: RunHook;
  history: readonly PastCall[] = [];
  readonly effect: Claimant;
  readonly inputHash: string;
  readonly #runtime: Runtime;
  readonly #pool: HandlerPool;
  readonly #attempt: Attempt;
  #starts = 0;
  #latest = '';
  /** A start that is on the topic and was taken back. The next try uses it, so an outage does not flood the topic. */
  #spare: string | undefined;
  #clearedBefore: string[] = [];

  constructor(runtime: Runtime, pool: HandlerPool, attempt: Attempt) {
    const { intent } = attempt.task;
    this.hook = attempt.hook;
    this.effect = new Claimant(runtime, entries.effect(intent.idempotencyKey));
    this.inputHash = hashOfInput(runtime.keys, intent.input);
    this.#runtime = runtime;
    this.#pool = pool;
    this.#attempt = attempt;
  }

  /** Starts that only Redis knows to be cleared. They go on the record, or a rebuild would put them in doubt. */
  get cleared(): string[] {
    return this.#spare ? [...this.#clearedBefore, this.#spare] : this.#clearedBefore;
  }

  async claimEffect(): Promise<EffectState> {
    const { keys } = this.#runtime;
    const { fields } = await this.effect.claim(0, this.#attempt.delivery.signal);
    const doubts: EffectState['doubts'] = [];
    for (const [field, inputHash] of fields) {
      if (!field.startsWith(startField(''))) continue;
      const start = field.slice(startField('').length);
      if (inputHash === '') this.#clearedBefore.push(start);
      else doubts.push({ start, sameInput: inputHash === this.inputHash });
    }
    const sealed = fields.get('done');
    const call = sealed === undefined ? undefined : openCall(keys, sealed);
    const sameInput = call !== undefined && hashOfInput(keys, call.intent.input) === this.inputHash;
    return {
      done: call && { intentId: call.intent.id, sameInput, result: call.result },
      undone: fields.has('undone'),
      doubts,
    };
  }

  slot<T>(code: () => Awaitable<T>): Promise<T> {
    return this.#pool.run(this.#attempt.delivery, async () => code());
  }

  /** Kafka first, then Redis under the claims. Whoever comes next, even after a wipe, then knows of the start. */
  async start(cleared: string[]): Promise<string> {
    const { keys, ledger, publisher, store } = this.#runtime;
    const { task, step, trace, claimant } = this.#attempt;
    const start = this.#spare ?? `${this.effect.token}.${this.#starts++}`;
    if (!this.#spare) {
      const facts = {
        status: 'started' as const,
        step,
        inputHash: this.inputHash,
        start,
        cleared: [...this.cleared, ...cleared],
      };
      const record = buildResult(keys, task, start, facts);
      await publisher.send([
        signRecord(this.#runtime, { kind: 'result', record }, { key: fromBase64(task.key), trace }).message,
      ]);
    }
    [this.#latest, this.#spare] = [start, undefined];
    const set = {
      ...Object.fromEntries(cleared.map((each) => [startField(each), ''])),
      [startField(start)]: this.inputHash,
    };
    const claims = [
      { entry: this.effect.entry, owner: this.effect.token, set },
      { entry: claimant.entry, owner: claimant.token },
    ];
    // A process that was frozen while it waited for the reply must ask again.
    for (let askedAt = performance.now(); await ledger.apply(claims); askedAt = performance.now()) {
      if (performance.now() - askedAt < store.leaseMs / 2) return start;
    }
    await this.unstart();
    throw new ClaimLost();
  }

  async unstart(): Promise<void> {
    this.#spare = this.#latest;
    await this.#runtime.ledger.apply([{ entry: this.effect.entry, set: { [startField(this.#latest)]: '' } }]);
  }

  backOff(failures: number, error: unknown): Promise<void> {
    const { task, delivery } = this.#attempt;
    return this.#pool.backOff(task.intent.tool, failures, error, delivery.signal);
  }

  threw(error: unknown): void {
    const { id, tool } = this.#attempt.task.intent;
    this.#runtime.log.warn({ intent: id, tool, ...describeError(error) }, 'a handler threw');
  }
}
