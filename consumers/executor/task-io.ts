import { fromBase64 } from '../../producers/holds.ts';
import { signRecord } from '../../producers/records.ts';
import { buildResult, hashOfInput } from '../../producers/results.ts';
import { Claimant } from '../../src/state/claim.ts';
import { entries } from '../../src/state/entries.ts';
import type { EffectState, ExecuteIo, Settlement, Task } from '../../src/core/execute/task.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import type { Awaitable, PastCall } from '../../src/core/pipeline/definition.ts';
import { openCall } from '../../src/state/calls.ts';
import type { Delivery } from '../consume/index.ts';
import { startField } from '../../src/state/project.ts';
import type { Runtime } from '../runtime.ts';
import { describeFailure, type HandlerPool } from './handler-pool.ts';

/** The claim went to another worker, or with a wipe of Redis. The task starts over. */
export class ClaimLost extends Error {}

interface Attempt {
  task: Task;
  step: number;
  delivery: Delivery;
  trace: Record<string, string>;
  hook: RunHook;
}

/** Holds the epoch in which a start was taken back. A later epoch may have lost the news that it was used again. */
const takenBackField = (start: string) => `back:${start}`;

/** Backs one attempt at a task with the ledger and the results topic. */
export class TaskIo implements ExecuteIo {
  readonly hook: RunHook;
  readonly step: number;
  readonly inputHash: string;
  /** The claims: on the intent, on its idempotency key, and for as long as a straggler runs. */
  readonly claimant: Claimant;
  readonly effect: Claimant;
  readonly running: Claimant;
  history: readonly PastCall[] = [];
  /** Whether the target was called, so that the outcome says something of its health. */
  hasRun = false;
  straggler: Promise<Settlement | undefined> | undefined;
  readonly #runtime: Runtime;
  readonly #pool: HandlerPool;
  readonly #attempt: Attempt;
  /** Begins the name of each of this task's starts, whichever worker made it. */
  readonly #startPrefix: string;
  #starts = 0;
  #latest = '';
  /** A start that is on the topic and was taken back. The next try uses it, so an outage does not flood the topic. */
  #spare: string | undefined;
  #clearedBefore: string[] = [];

  constructor(runtime: Runtime, pool: HandlerPool, attempt: Attempt) {
    const { id, turnHash, idempotencyKey, input } = attempt.task.intent;
    this.hook = attempt.hook;
    this.step = attempt.step;
    this.inputHash = hashOfInput(runtime.keys, input);
    this.claimant = new Claimant(runtime, entries.intent(id, turnHash));
    this.effect = new Claimant(runtime, entries.effect(idempotencyKey));
    this.running = new Claimant(runtime, `${this.effect.entry}.running`);
    this.#runtime = runtime;
    this.#pool = pool;
    this.#attempt = attempt;
    this.#startPrefix = `${id.slice(0, 12)}${turnHash.slice(0, 8)}.`;
  }

  /** Adds the starts that only Redis knows to be cleared. They go on the record, or a rebuild would put them in doubt. */
  clearedWith(cleared: string[]): string[] {
    return [...new Set([...this.#clearedBefore, ...(this.#spare ? [this.#spare] : []), ...cleared])];
  }

  async claimEffect(): Promise<EffectState> {
    const state = await this.#readEffect();
    if (state.done || state.starts.length === 0) return state;
    if ((await this.running.tryClaim(0)).status === 'busy') return { ...state, running: true };
    await this.running.release();
    // A straggler may have finished between the two looks.
    return this.#readEffect();
  }

  async #readEffect(): Promise<EffectState> {
    const { keys, store } = this.#runtime;
    const { task, delivery } = this.#attempt;
    const { fields } = await this.effect.claim(0, delivery.signal);
    const starts: EffectState['starts'] = [];
    this.#clearedBefore = [];
    for (const [field, inputHash] of fields) {
      if (!field.startsWith(startField(''))) continue;
      const start = field.slice(startField('').length);
      const takenBack = fields.get(takenBackField(start));
      if (inputHash === '' || (takenBack && takenBack === (await store.ready()))) this.#clearedBefore.push(start);
      else starts.push({ start, own: start.startsWith(this.#startPrefix), sameInput: inputHash === this.inputHash });
    }
    const sealed = fields.get('done');
    const call = sealed === undefined ? undefined : openCall(keys, sealed);
    const done = call && {
      intentId: call.intent.id,
      own: call.intent.id === task.intent.id && call.intent.turnHash === task.intent.turnHash,
      sameInput: hashOfInput(keys, call.intent.input) === this.inputHash,
      result: call.result,
    };
    return { done, undone: fields.has('undone'), starts, running: false };
  }

  slot<T>(code: () => Awaitable<T>): Promise<T> {
    this.hasRun = true;
    return this.#pool.run(this.#attempt.delivery, async () => code());
  }

  /** Kafka first, then Redis under the claims. Whoever comes next, even after a wipe, then knows of the start. */
  async start(clearedNow: string[]): Promise<string> {
    const { keys, ledger, publisher, store } = this.#runtime;
    const { task, step, trace } = this.#attempt;
    const spare = this.#spare;
    const start = spare ?? `${this.#startPrefix}${this.effect.token}.${this.#starts++}`;
    [this.#latest, this.#spare] = [start, undefined];
    const cleared = this.clearedWith(clearedNow);
    if (!spare) {
      const record = buildResult(keys, task, start, {
        status: 'started',
        step,
        inputHash: this.inputHash,
        start,
        cleared,
      });
      const { message } = signRecord(this.#runtime, { kind: 'result', record }, { key: fromBase64(task.key), trace });
      await publisher.send([message]);
    }
    const set = {
      ...Object.fromEntries(cleared.map((each) => [startField(each), ''])),
      ...(spare && { [takenBackField(start)]: '' }),
      [startField(start)]: this.inputHash,
    };
    const claims = [
      { entry: this.effect.entry, owner: this.effect.token, set },
      { entry: this.claimant.entry, owner: this.claimant.token },
    ];
    // A process that was frozen while it waited for the reply must ask again.
    for (let askedAt = performance.now(); await ledger.apply(claims); askedAt = performance.now()) {
      if (performance.now() - askedAt < store.leaseMs / 2) return start;
    }
    await ledger.apply([{ entry: this.effect.entry, set: { [startField(start)]: '' } }]);
    throw new ClaimLost();
  }

  async takeBack(): Promise<void> {
    const { ledger, store } = this.#runtime;
    this.#spare = this.#latest;
    await ledger.apply([{ entry: this.effect.entry, set: { [takenBackField(this.#latest)]: await store.ready() } }]);
  }

  async follow(straggler: Promise<Settlement | undefined>): Promise<void> {
    this.straggler = straggler;
    await this.running.tryClaim(0);
  }

  backOff(failures: number, error: unknown): Promise<void> {
    const { task, delivery } = this.#attempt;
    return this.#pool.backOff(task.intent.tool, failures, error, delivery.signal);
  }

  threw(error: unknown): void {
    const { id, tool } = this.#attempt.task.intent;
    this.#runtime.log.warn({ intent: id, tool, ...describeFailure(error) }, 'a handler threw');
  }

  async release(): Promise<void> {
    // A spare start will never be used again, so it is cleared in every epoch.
    const last = this.#spare ? { entry: this.effect.entry, set: { [startField(this.#spare)]: '' } } : undefined;
    await Promise.all([this.effect.release(last), this.claimant.release()]);
  }
}
