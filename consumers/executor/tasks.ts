import { buildHold, fromBase64, originOf, toOriginal } from '../../producers/holds.ts';
import { buildResult } from '../../producers/results.ts';
import type { Hold, Result } from '../../schemas/index.ts';
import { Claimant } from '../../src/adapters/redis/claimant.ts';
import { AlreadyFinished, Journal } from '../../src/adapters/redis/journal.ts';
import { entries } from '../../src/adapters/redis/ledger.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import { retyped } from '../../src/core/decide/conversation.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import { Execution } from '../../src/core/execute/index.ts';
import type { Replay, Settlement, Task } from '../../src/core/execute/task.ts';
import { Hooks } from '../../src/core/hooks.ts';
import { preview } from '../../src/core/schema/preview.ts';
import { ItemCalls, sealCall } from '../calls.ts';
import type { Delivery } from '../consume/index.ts';
import { holdEvent, outgoingHold } from '../holding.ts';
import { callFields, effectUpdate } from '../indexer/project.ts';
import { publishInOrder, type Runtime } from '../runtime.ts';
import type { HandlerPool } from './handler-pool.ts';
import { OtherDeployments } from './other-deployments.ts';
import { ClaimLost, TaskIo, type Attempt } from './task-io.ts';

const DUPLICATE: OutcomeEvent = { stage: 'executor', outcome: 'duplicate' };

/** A conversation is told of these, and carries on. No one else would hear of them, so otherwise they are held. */
const TOLD_TO_THE_MODEL = new Set(['tool_failed', 'skipped', 'turn_conflict']);

export interface Assignment {
  task: Task;
  delivery: Delivery;
  trace: Record<string, string>;
  /** The dead letter that is being replayed, and what the person said. */
  replay?: Replay & { holdId: string; step: number };
}

/** How a task ended, fixed before anything is published. */
interface Ending {
  result: Result;
  /** The sealed call, for the result's header. */
  call: string;
  hold?: Hold;
}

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
    this.#hooks = new Hooks(runtime.pipeline.settings.hookTimeoutMs, runtime.health);
    this.#others = new OtherDeployments(runtime);
  }

  async handle(assignment: Assignment): Promise<OutcomeEvent> {
    const { task, delivery, replay } = assignment;
    const step = replay?.step ?? 0;
    await delivery.turn();
    if (!this.#executor.handlers.has(task.intent.tool) && (await this.#others.finish(task, step, delivery.signal))) {
      return { stage: 'executor', outcome: 'ignored', tool: task.intent.tool };
    }
    for (;;) {
      try {
        return await this.#attempt(assignment, step);
      } catch (error) {
        if (!(error instanceof ClaimLost)) throw error;
      }
    }
  }

  async #attempt(assignment: Assignment, step: number): Promise<OutcomeEvent> {
    const { keys, ledger } = this.#runtime;
    const { task, delivery, trace } = assignment;
    const { intent } = task;
    const claimant = new Claimant(this.#runtime, entries.intent(intent.id, intent.turnHash));
    const journal = new Journal(claimant, keys, 'executor');
    const attempt: Attempt = { task, step, delivery, trace, claimant, hook: this.#hooks.runner(delivery.signal) };
    const io = new TaskIo(this.#runtime, this.#pool, attempt);
    try {
      const fill = task.undoes ? {} : { [callFields.turn(intent.turn)]: intent.turnHash };
      const [status, fields = new Map()] = await Promise.all([
        journal.open(step, delivery.signal),
        ledger.apply([{ entry: entries.calls(intent.itemRef), fill, read: true }]),
      ]);
      if (status === 'done') return DUPLICATE;
      const journaled = journal.outcome(step) as Ending | undefined;
      if (journaled) return await this.#publish(assignment, journaled);

      const settlement = await this.#settle(assignment, new ItemCalls(keys, fields), io);
      const mine = this.#end(assignment, attempt, io, settlement);
      const [standing] = await Promise.all([
        journal.fix(step, mine, delivery.signal).catch(unlessFinished),
        io.effect.release(effectUpdate(mine.result, mine.call)),
      ]);
      const event = standing ? await this.#publish(assignment, standing) : DUPLICATE;
      if (standing) claimant.closed();
      return standing !== mine && (await this.#isLateNews(mine)) ? await this.#publish(assignment, mine) : event;
    } finally {
      await Promise.all([claimant.release(), io.effect.release()]);
    }
  }

  async #settle({ task, replay }: Assignment, calls: ItemCalls, io: TaskIo): Promise<Settlement> {
    const { pipeline } = this.#runtime;
    const { turn, index, turnHash, tool: name, effect } = task.intent;
    if (!task.undoes && calls.turnHash(turn) !== turnHash) return { status: 'skipped', code: 'turn_conflict' };
    if (index > 0 && calls.ending(turnHash, index - 1)?.status !== 'ok') return { status: 'skipped', code: 'skipped' };
    const [tool, handler] = [pipeline.tools.get(name), this.#executor.handlers.get(name)];
    if (!tool || !handler) return { status: 'error', code: 'unserved' };

    const earlier = task.undoes ? [] : calls.before(turn, index);
    io.history = earlier.map(({ intent, status, result }) =>
      retyped(pipeline, { tool: intent.tool, input: intent.input, status, result }),
    );
    const settlement = await new Execution(task, tool, handler, io, replay).run();
    if (settlement.code !== 'hook_failed') this.#hooks.itemFinished();
    this.#pool.ended(name, { isWrite: effect === 'write', inDoubt: settlement.status === 'unknown' });
    return settlement;
  }

  #end(
    { task, delivery, replay }: Assignment,
    { step, claimant }: Attempt,
    io: TaskIo,
    settlement: Settlement,
  ): Ending {
    const { pipeline, keys, holdBytes } = this.#runtime;
    const { id, turnHash, idempotencyKey, itemRef, lane, tool, input, index, awaited } = task.intent;
    const { status, result, code, message, duplicateOf, issues = [], doubts, cleared = [] } = settlement;
    const resolves = replay?.holdId;
    let hold: Hold | undefined;
    // A person who replays a call is waiting to hear what came of it.
    if (code && !(awaited && !replay && TOLD_TO_THE_MODEL.has(code))) {
      const shape = preview(pipeline.tools.get(tool)?.definition.input ?? {}, input, []);
      const about = { origin: originOf(delivery.message), preview: shape, itemRef, lane, step, resolves };
      const facts = {
        code,
        stage: 'executor' as const,
        tool,
        issues,
        ...about,
        intent: { id, turnHash, idempotencyKey },
      };
      const contents = { original: toOriginal(delivery.message), doubts, undoIndex: task.undoes && index };
      hold = buildHold(keys, claimant.entry, facts, contents, holdBytes);
    }
    const ended = { status, result, code, message, duplicateOf };
    const facts = {
      ...ended,
      step,
      inputHash: io.inputHash,
      holdId: hold?.id,
      cleared: [...io.cleared, ...cleared],
      resolves,
    };
    return {
      result: buildResult(keys, task, claimant.token, facts),
      call: sealCall(keys, { ...task, ...ended }),
      hold,
    };
  }

  /** A worker that lost its claim in mid-write may be the only one to know that the write happened. */
  async #isLateNews({ result: { status, itemRef, turnHash, index } }: Ending): Promise<boolean> {
    if (status !== 'ok') return false;
    const calls = new ItemCalls(this.#runtime.keys, await this.#runtime.ledger.read(entries.calls(itemRef)));
    return calls.ending(turnHash, index)?.status !== 'ok';
  }

  async #publish({ task, trace }: Assignment, { result, call, hold }: Ending): Promise<OutcomeEvent> {
    const outgoing = { kind: 'result', record: result, key: fromBase64(task.key), journal: call, trace } as const;
    await publishInOrder(this.#runtime, [outgoing], hold ? [outgoingHold(hold, trace)] : []);
    if (hold) return holdEvent(this.#runtime, hold);
    const outcome = result.status !== 'ok' ? 'error' : result.duplicateOf ? 'duplicate' : 'ok';
    return { stage: 'executor', outcome, code: result.code, tool: result.tool };
  }
}

function unlessFinished(error: unknown): undefined {
  if (!(error instanceof AlreadyFinished)) throw error;
}
