import { describeError } from '../../src/adapters/describe-error.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import { retyped } from '../../src/core/decide/conversation.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import { execute } from '../../src/core/execute/index.ts';
import type { Service } from '../../src/core/execute/runner.ts';
import { refusal, type SettledCall, type Settlement, type Task } from '../../src/core/execute/task.ts';
import { isAllowed } from '../../src/core/gate/admit.ts';
import { Hooks, type RunHook } from '../../src/core/hooks.ts';
import type { PastCall } from '../../src/core/pipeline/definition.ts';
import { Recalled } from '../../src/core/recall.ts';
import { ClaimLost } from '../../src/state/journal.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import { publishInOrder, runStep } from '../step.ts';
import { buildEnding, eventOf, recordsOf, type Ending } from './ending.ts';
import type { HandlerPool } from './handler-pool.ts';
import { OtherDeployments } from './other-deployments.ts';
import { NO_PLACE, unwatched, type Recalls, type RecallWatch } from './recalls.ts';
import { TaskIo, type Assignment } from './task-io.ts';
import type { Place } from './tool-queue.ts';

/** Takes each task whose signature is good to its result. */
export class Tasks {
  readonly #runtime: Runtime;
  readonly #executor: Executor;
  readonly #pool: HandlerPool;
  readonly #hooks: Hooks;
  readonly #others: OtherDeployments;
  readonly #recalls: Recalls;

  constructor(runtime: Runtime, executor: Executor, pool: HandlerPool, recalls: Recalls) {
    this.#runtime = runtime;
    this.#executor = executor;
    this.#pool = pool;
    this.#recalls = recalls;
    this.#hooks = new Hooks(runtime.pipeline.settings.hookTimeoutMs, runtime);
    this.#others = new OtherDeployments(runtime);
  }

  async handle(assignment: Assignment): Promise<OutcomeEvent> {
    const { task, delivery, replay } = assignment;
    await this.#hooks.trials.offer((hook) => this.#tryAllow(task, hook), delivery.waitForLane());
    delivery.waitsFor = this.#runtime.pipeline.tools.has(task.intent.tool) ? `tool ${task.intent.tool}` : 'a tool';
    const share = replay || task.undoes ? 'verdicts' : 'intents';
    if (share === 'intents' && this.#recalls.names(task.intent)) return this.recall(assignment);
    const watch = share === 'intents' ? this.#recalls.watch(task.intent, delivery.signal) : unwatched(delivery.signal);
    let place: Place | undefined;
    try {
      place = this.#pool.queueOf(task.intent.tool).enter(delivery, share, watch.signal);
      return await this.#carryOut(assignment, place, watch);
    } catch (error) {
      if (!(error instanceof Recalled)) throw error;
    } finally {
      place?.leave();
      watch.end();
    }
    return this.recall(assignment);
  }

  /** Ends a task without running it. Like any refusal, this gives `ok` or `unknown` if its write has started before. */
  recall(assignment: Assignment): Promise<OutcomeEvent> {
    return this.#attemptUntilEnded(assignment, NO_PLACE, unwatched(assignment.delivery.signal), refusal('recalled'));
  }

  /** Runs `allow` ahead of time, to show whether the hook works while it fails for an earlier task of the lane. */
  async #tryAllow(task: Task, hook: RunHook): Promise<void> {
    const { pipeline, calls } = this.#runtime;
    const { tool: name, input, principal, itemRef, turn, index } = task.intent;
    const tool = this.#executor.handlers.has(name) && !task.undoes ? pipeline.tools.get(name) : undefined;
    const checked = tool?.input().recheck(input);
    if (!tool || !checked?.ok) return;
    const history = this.#historyOf(await (await calls.of(itemRef)).before(turn, index));
    await isAllowed(tool.definition, { principal, input: checked.value, history }, hook);
  }

  #historyOf(earlier: SettledCall[]): PastCall[] {
    return earlier.map(({ intent, status, result }) =>
      retyped(this.#runtime.pipeline, { tool: intent.tool, input: intent.input, status, result }),
    );
  }

  async #carryOut(assignment: Assignment, place: Place, watch: RecallWatch): Promise<OutcomeEvent> {
    const { task, delivery, trace, replay } = assignment;
    const { tool: name, expiresAt } = task.intent;
    const [tool, handler] = [this.#runtime.pipeline.tools.get(name), this.#executor.handlers.get(name)];
    const deadline = replay || task.undoes ? Infinity : Date.parse(expiresAt);
    const service =
      tool && handler
        ? { tool, handler: this.#runtime.telemetry.handler(trace, name, handler) }
        : await this.#others.wait(task.intent, replay?.step ?? 0, deadline, delivery.signal);
    if (service === 'finished') return { stage: 'executor', outcome: 'ignored', tool: name };
    return this.#attemptUntilEnded(assignment, place, watch, typeof service === 'string' ? refusal(service) : service);
  }

  async #attemptUntilEnded(assignment: Assignment, place: Place, watch: RecallWatch, service: Service | Settlement) {
    const hook = this.#hooks.runner(watch.signal);
    for (;;) {
      if (watch.signal.reason instanceof Recalled) throw watch.signal.reason;
      const io = new TaskIo(this.#runtime, place, assignment, hook, watch);
      try {
        return await this.#attempt(io, service);
      } catch (error) {
        if (!(error instanceof ClaimLost)) throw error;
      } finally {
        if (io.straggler) void this.#awaitStraggler(io);
        await Promise.all([io.effect.release(), io.journal.claim.release()]);
      }
    }
  }

  async #attempt(io: TaskIo, service: Service | Settlement): Promise<OutcomeEvent> {
    const { journal, step, assignment } = io;
    if ((await journal.open(step, assignment.delivery.signal)) === 'done') {
      return { stage: 'executor', outcome: 'duplicate' };
    }
    let found: Ending | undefined;
    try {
      const ending = await runStep<Ending>(this.#runtime, {
        journal,
        number: step,
        work: async () => (found = buildEnding(this.#runtime, io, await this.#settle(io, service))),
        // A worker that has lost its claim cannot know that no other worker has started the write since.
        commit: (each) => journal.commitAsOwner(step, each),
        records: (each) => recordsOf(assignment, each),
      });
      return eventOf(this.#runtime, ending);
    } catch (error) {
      if (error instanceof ClaimLost && found && (await this.#publishIfNews(io, found))) {
        return eventOf(this.#runtime, found);
      }
      throw error;
    }
  }

  async #settle(io: TaskIo, service: Service | Settlement): Promise<Settlement> {
    const { task } = io.assignment;
    const skip = await this.#prepare(io);
    // Only the answer that stands can have run on another cluster.
    if (skip?.code === 'turn_conflict') io.startLeftBehind = undefined;
    // A recall does not wait for the earlier calls of the turn, so how those end makes no difference to it.
    const isRecall = 'code' in service && service.code === 'recalled' && skip?.code === 'skipped';
    const plan = isRecall ? service : (skip ?? ('handler' in service ? await io.checkLimits() : undefined) ?? service);
    const settlement = await execute(task, plan, io, io.replay);
    if (io.hasRun && task.intent.effect === 'write') io.place.writeEnded(settlement.status === 'unknown');
    return settlement;
  }

  /** Loads the item's earlier calls, and gives the reason to skip this one, if there is any. */
  async #prepare(io: TaskIo): Promise<Settlement | undefined> {
    const { calls } = this.#runtime;
    const { task, delivery } = io.assignment;
    const { itemRef, turn, index, turnHash } = task.intent;
    if (!(await calls.begin(task, delivery.message))) return { status: 'skipped', code: 'turn_conflict' };
    if (turn === 0 && index === 0) return undefined;
    const known = await calls.of(itemRef);
    io.earlier = task.undoes ? [] : await known.before(turn, index);
    io.history = this.#historyOf(io.earlier);
    const mayRun = index === 0 || (await known.ending(turnHash, index - 1))?.status === 'ok';
    return mayRun ? undefined : { status: 'skipped', code: 'skipped' };
  }

  /** A worker that has lost its claim, or given up on its handler, may be the only one to know that the write happened. */
  async #publishIfNews(io: TaskIo, ending: Ending): Promise<boolean> {
    const { status, effect, itemRef, turnHash, index } = ending.result;
    if (status !== 'ok' || effect !== 'write') return false;
    const calls = await this.#runtime.calls.of(itemRef);
    if ((await calls.ending(turnHash, index))?.status === 'ok') return false;
    await publishInOrder(this.#runtime, recordsOf(io.assignment, ending));
    return true;
  }

  async #awaitStraggler(io: TaskIo): Promise<void> {
    try {
      const late = await io.straggler;
      if (late?.status === 'ok') await this.#publishIfNews(io, buildEnding(this.#runtime, io, late));
      await io.effect.overrun.release();
    } catch (error) {
      const fields = { intent: io.assignment.task.intent.id, ...describeError(error) };
      this.#runtime.log.warn(fields, 'a handler ended too late for its outcome to be recorded');
    }
  }
}
