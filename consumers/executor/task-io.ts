import { fromBase64 } from '../../producers/holds.ts';
import { buildResult } from '../../producers/results.ts';
import type { Result } from '../../schemas/index.ts';
import {
  refusal,
  type ExecuteIo,
  type Ran,
  type Replay,
  type SettledCall,
  type Settlement,
  type Task,
} from '../../src/core/execute/task.ts';
import type { RunHook } from '../../src/core/hooks.ts';
import { merged } from '../../src/core/merged.ts';
import type { PastCall } from '../../src/core/pipeline/definition.ts';
import { windowStart } from '../../src/core/pipeline/window.ts';
import { Recalled } from '../../src/core/recall.ts';
import { Effect } from '../../src/state/effects.ts';
import { isCopied, mayLackRecords } from '../../src/state/failover.ts';
import { ClaimLost, type Journal } from '../../src/state/journal.ts';
import { isChecked, renewalDueAt, runWithinLimits } from '../../src/state/limits.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import type { Delivery } from '../consume/index.ts';
import { publishInOrder } from '../step.ts';
import type { RecallWatch } from './recalls.ts';
import { describeFailure, type Place } from './tool-queue.ts';

export interface Assignment {
  task: Task;
  delivery: Delivery;
  trace: Record<string, string>;
  /** The dead letter that is being replayed, and what the person said. */
  replay?: Replay & { holdId: string; step: number; time: string; unprovenStep?: number };
}

/** Gives `execute` what it needs from Redis, Kafka and the tool's queue, for one attempt at a task. */
export class TaskIo implements ExecuteIo {
  readonly assignment: Assignment;
  readonly hook: RunHook;
  readonly step: number;
  readonly journal: Journal;
  readonly effect: Effect;
  history: readonly PastCall[] = [];
  /** The calls that `history` is made from. A hold keeps them, since it may outlive their results. */
  earlier: SettledCall[] = [];
  /** Whether the target was called. Only then does the outcome say something about the target's health. */
  hasRun = false;
  /** The outcome of a handler that is running on past its deadline. */
  straggler: Promise<Settlement | undefined> | undefined;
  /** Set if the write may have been made before a failover, with no record of that here. It is then in doubt. */
  startLeftBehind: string | undefined;
  readonly #runtime: Runtime;
  readonly #recall: RecallWatch;
  readonly place: Place;

  constructor(runtime: Runtime, place: Place, assignment: Assignment, hook: RunHook, recall: RecallWatch) {
    this.assignment = assignment;
    this.hook = hook;
    this.step = assignment.replay?.step ?? 0;
    this.journal = runtime.calls.journal(assignment.task.intent);
    this.effect = new Effect(runtime, assignment.task.intent, (facts) => this.#recordStart(facts));
    const { mayHaveRun, time } = assignment.task.intent;
    if (mayHaveRun || mayLackRecords(runtime, Date.parse(time)))
      this.startLeftBehind = this.effect.startBefore(runtime.failoverAt ?? 0);
    this.#runtime = runtime;
    this.#recall = recall;
    this.place = place;
  }

  /** What the person said. One who looked at the target after a failover has seen the first cluster's writes too. */
  get replay(): Replay | undefined {
    const { replay } = this.assignment;
    if (!replay || !this.startLeftBehind || isCopied(this.#runtime, Date.parse(replay.time))) return replay;
    return { ...replay, doubts: [...new Set([...replay.doubts, this.startLeftBehind])] };
  }

  /** Refuses the write if a limit has no room. Unless the decider's check still holds, it counts it as running. */
  async checkLimits(): Promise<Settlement | undefined> {
    const { intent, undoes } = this.assignment.task;
    if (!intent.charges || undoes || this.#checkedIn()) return undefined;
    const limit = await runWithinLimits(this.#runtime, intent, this.step);
    return limit === undefined ? undefined : refusal('over_limit', [{ path: '', code: limit }]);
  }

  /** The present epoch, if the write's reservation stands in it and needs no second check. */
  #checkedIn(): string | undefined {
    const { intent } = this.assignment.task;
    const { pipeline, store } = this.#runtime;
    if (!intent.charges || !store.epoch || this.step > 0 || Date.now() > renewalDueAt(intent, pipeline))
      return undefined;
    return isChecked(intent, this.journal.digest, store.epoch) ? store.epoch : undefined;
  }

  claimEffect() {
    const { task, delivery, replay } = this.assignment;
    // Redis may have forgotten a write that is older than the window, which does not show that it never ran.
    const isOld = !task.undoes && Date.parse(task.intent.time) < windowStart(this.#runtime.pipeline);
    const doubts = [...(replay?.doubts ?? (isOld ? [this.effect.forgottenStart] : []))];
    // So may it have forgotten a start that followed this verdict, of which the person could not know.
    if (replay?.unprovenStep !== undefined) doubts.push(`${this.effect.forgottenStart}${replay.unprovenStep}`);
    return this.effect.claim(delivery.signal, this.startLeftBehind ? [...doubts, this.startLeftBehind] : doubts);
  }

  async slot(prepare: () => Promise<boolean>, call: () => Promise<Ran>): Promise<Ran | undefined> {
    const prepareRead = async () => {
      if (await this.#recall.check()) throw new Recalled();
      return prepare();
    };
    const isRead = this.assignment.task.intent.effect === 'read';
    const ran = await this.place.run({ isLookUp: false, prepare: isRead ? prepareRead : prepare, call });
    if (ran) this.hasRun = true;
    return ran;
  }

  lookUp(call: () => Promise<Ran>): Promise<Ran> {
    return this.place.run({ isLookUp: true, prepare: async () => true, call }) as Promise<Ran>;
  }

  noteLateWrite(): AbortSignal {
    this.place.noteLateWrite();
    return this.assignment.delivery.signal;
  }

  /** Redis is asked for recalls after the start is recorded. So once it has a recall, no further start is confirmed. */
  async start(cleared: string[]): Promise<string> {
    // A replay has no deadline, so its charge may have lapsed while it waited. The next attempt then refuses it.
    if (this.assignment.replay && (await this.checkLimits())) throw new ClaimLost();
    const confirm = async () => {
      const [isOwned, isRecalled] = await Promise.all([this.journal.claim.confirm(), this.#recall.check()]);
      return isOwned && !isRecalled;
    };
    return this.effect.start(cleared, { confirm });
  }

  async #recordStart(facts: Pick<Result, 'start' | 'cleared'>): Promise<void> {
    const { task, trace } = this.assignment;
    const known = { status: 'started', step: this.step, inputHash: this.effect.inputHash } as const;
    const run = facts.start ?? `not ${facts.cleared?.join()}`;
    const record = buildResult(this.#runtime.keys, task, run, merged(known, facts));
    const [key, chargedIn] = [fromBase64(task.key), this.#checkedIn()];
    await publishInOrder(this.#runtime, [[{ kind: 'result', record, key, trace, chargedIn }]]);
  }

  takeBack(): Promise<void> {
    return this.effect.takeBack();
  }

  async follow(straggler: Promise<Settlement | undefined>): Promise<void> {
    this.straggler = straggler;
    await this.effect.overrun.tryTake();
  }

  backOff(error: unknown): Promise<void> {
    return this.place.backOff(error);
  }

  threw(error: unknown): void {
    const { id, tool } = this.assignment.task.intent;
    this.#runtime.log.warn({ intent: id, tool, ...describeFailure(error) }, 'a handler threw');
  }
}
