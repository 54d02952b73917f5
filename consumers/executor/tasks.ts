import { journalField, OUTCOME } from '../../src/state/journal.ts';
import { entries } from '../../src/state/entries.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import { retyped } from '../../src/core/decide/conversation.ts';
import { describeError } from '../../src/core/errors.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import { execute } from '../../src/core/execute/index.ts';
import type { Service } from '../../src/core/execute/runner.ts';
import { refusal, type Settlement, type Task } from '../../src/core/execute/task.ts';
import { Hooks } from '../../src/core/hooks.ts';
import { ItemCalls } from '../../src/state/calls.ts';
import { callFields, effectUpdate } from '../../src/state/project.ts';
import type { Runtime } from '../runtime.ts';
import { buildEnding, publishEnding, type Assignment, type Ending } from './ending.ts';
import type { HandlerPool } from './handler-pool.ts';
import { OtherDeployments } from './other-deployments.ts';
import { ClaimLost, TaskIo } from './task-io.ts';

/** Takes each genuine task to its result. */
export class Tasks {
  readonly #runtime: Runtime;
  readonly #executor: Executor;
  readonly #pool: HandlerPool;
  readonly #hooks: Hooks;
  readonly #others: OtherDeployments;

  constructor(runtime: Runtime, executor: Executor, pool: HandlerPool) {
    this.#runtime = runtime;
    this.#executor = executor;
    this.#pool = pool;
    this.#hooks = new Hooks(runtime.pipeline.settings.hookTimeoutMs, runtime);
    this.#others = new OtherDeployments(runtime);
  }

  async handle(assignment: Assignment): Promise<OutcomeEvent> {
    const { task, delivery, trace, replay } = assignment;
    const { tool: name, expiresAt } = task.intent;
    const step = replay?.step ?? 0;
    await delivery.waitForLane();

    const [tool, handler] = [this.#runtime.pipeline.tools.get(name), this.#executor.handlers.get(name)];
    const deadline = replay || task.undoes ? Infinity : Date.parse(expiresAt);
    const service =
      tool && handler
        ? { tool, handler: this.#runtime.telemetry.handler(trace, name, handler) }
        : await this.#others.wait(task, step, deadline, delivery.signal);
    if (service === 'finished') return { stage: 'executor', outcome: 'ignored', tool: name };

    const hook = this.#hooks.runner(delivery.signal);
    for (;;) {
      const io = new TaskIo(this.#runtime, this.#pool, { task, step, delivery, trace, hook });
      try {
        return await this.#attempt(assignment, io, typeof service === 'string' ? refusal(service) : service);
      } catch (error) {
        if (!(error instanceof ClaimLost)) throw error;
      } finally {
        if (io.straggler) void this.#awaitStraggler(assignment, io);
        await io.release();
      }
    }
  }

  async #attempt(assignment: Assignment, io: TaskIo, service: Service | Settlement): Promise<OutcomeEvent> {
    const { keys, ledger } = this.#runtime;
    const { claimant, effect, step } = io;
    const field = journalField(step, OUTCOME);
    const context = `${claimant.entry}/${field}`;
    const { status, fields } = await claimant.claim(step, assignment.delivery.signal);
    if (status === 'done') return { stage: 'executor', outcome: 'duplicate' };
    const journaled = fields.get(field);
    if (journaled)
      return publishEnding(this.#runtime, assignment, keys.openJson('executor', journaled, context) as Ending);

    const ending = buildEnding(this.#runtime, assignment, io, await this.#settle(assignment, io, service));
    const news = effect.holds ? [{ ...effectUpdate(ending.result, ending.call), release: effect.token }] : [];
    // Only under the claim: without it, this worker cannot know that another has not started the write since.
    const fill = { [field]: keys.sealJson('executor', ending, context) };
    if (await ledger.apply([{ entry: claimant.entry, owner: claimant.token, fill }, ...news])) {
      effect.closed();
      const event = await publishEnding(this.#runtime, assignment, ending);
      claimant.closed();
      return event;
    }
    if (news.length > 0) await ledger.apply(news);
    const event = await this.#publishIfNews(assignment, ending);
    if (event) return event;
    throw new ClaimLost();
  }

  async #settle({ task, replay }: Assignment, io: TaskIo, service: Service | Settlement): Promise<Settlement> {
    const { pipeline, keys, ledger } = this.#runtime;
    const { itemRef, turn, index, turnHash, tool, effect } = task.intent;
    const fill = task.undoes ? {} : { [callFields.turn(turn)]: turnHash };
    const calls = new ItemCalls(
      keys,
      (await ledger.apply([{ entry: entries.calls(itemRef), fill, read: true }])) ?? new Map(),
    );
    io.history = (task.undoes ? [] : calls.before(turn, index)).map(({ intent, status, result }) =>
      retyped(pipeline, { tool: intent.tool, input: intent.input, status, result }),
    );

    const settlement = await execute(task, reasonToSkip(task, calls) ?? service, io, replay);
    if (io.hasRun) this.#pool.ended(tool, { isWrite: effect === 'write', inDoubt: settlement.status === 'unknown' });
    return settlement;
  }

  /** A worker that has lost its claim, or given up on its handler, may be the only one to know that the write happened. */
  async #publishIfNews(assignment: Assignment, ending: Ending): Promise<OutcomeEvent | undefined> {
    const { status, effect, itemRef, turnHash, index } = ending.result;
    if (status !== 'ok' || effect !== 'write') return undefined;
    const calls = new ItemCalls(this.#runtime.keys, await this.#runtime.ledger.read(entries.calls(itemRef)));
    if (calls.ending(turnHash, index)?.status === 'ok') return undefined;
    return publishEnding(this.#runtime, assignment, ending);
  }

  async #awaitStraggler(assignment: Assignment, io: TaskIo): Promise<void> {
    try {
      const late = await io.straggler;
      if (late?.status === 'ok')
        await this.#publishIfNews(assignment, buildEnding(this.#runtime, assignment, io, late));
      await io.running.release();
    } catch (error) {
      const fields = { intent: assignment.task.intent.id, ...describeError(error) };
      this.#runtime.log.warn(fields, 'a handler ended too late for its outcome to be recorded');
    }
  }
}

function reasonToSkip({ intent: { turn, index, turnHash }, undoes }: Task, calls: ItemCalls): Settlement | undefined {
  if (!undoes && calls.turnHash(turn) !== turnHash) return { status: 'skipped', code: 'turn_conflict' };
  if (index > 0 && calls.ending(turnHash, index - 1)?.status !== 'ok') return { status: 'skipped', code: 'skipped' };
  return undefined;
}
