import { createHash } from 'node:crypto';
import { toBase64 } from '../../producers/holds.ts';
import { HEADERS, verifyRecord } from '../../producers/records.ts';
import type { Notice } from '../../schemas/index.ts';
import { entries } from '../../src/state/entries.ts';
import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import type { Executor } from '../../src/core/execute/definition.ts';
import type { Task } from '../../src/core/execute/task.ts';
import { headerText, type Message } from '../../src/core/message.ts';
import { consume, type Delivery } from '../consume/index.ts';
import { holdStray } from '../holding.ts';
import { followPauses, repeat } from '../pauses.ts';
import type { Runtime, Worker } from '../runtime.ts';
import { consumeVerdicts, sessionMs, type Reopened } from '../verdicts.ts';
import { startTogether } from '../workers.ts';
import { HandlerPool } from './handler-pool.ts';
import { Tasks } from './tasks.ts';
import { undoTasks } from './undo.ts';

const DEFAULT_CONCURRENCY = 64;

/** Deployments with different tools each need every intent, and so a group of their own. */
export function executorGroup({ pipeline, handlers, options }: Executor): string {
  const tools = createHash('sha256')
    .update([...handlers.keys()].sort().join())
    .digest('hex')
    .slice(0, 8);
  return options.group ?? pipeline.groups.executor + (handlers.size === pipeline.tools.size ? '' : `.${tools}`);
}

/** The calls of an item without a key still run in order. */
function laneOf(message: Message): string | undefined {
  return message.key?.toString('latin1') ?? headerText(message, HEADERS.itemRef);
}

/** Reads intents, runs their handlers, and publishes results. */
export async function startExecutor(runtime: Runtime, executor: Executor): Promise<Worker> {
  const { pipeline, keys, kafka, ledger, store, log, health, telemetry } = runtime;
  const pool = new HandlerPool(executor.options.concurrency ?? DEFAULT_CONCURRENCY, health);
  const tasks = new Tasks(runtime, executor, pool);

  async function taskOf(message: Message, reopened?: Reopened): Promise<Task | undefined> {
    const signed = verifyRecord(runtime, message);
    if (signed?.kind === 'notice' && signed.record.action === 'undo') {
      return (await undoTasks(runtime, signed.record))[reopened?.contents.undoIndex ?? -1];
    }
    if (signed?.kind !== 'intent') return undefined;
    // A write that a person has set apart from its key stays apart through later replays.
    const separate = reopened?.verdict.resolution === 'new_key' ? keys.hash('separate', signed.record.id) : undefined;
    const idempotencyKey = separate ?? reopened?.hold.intent?.idempotencyKey ?? signed.record.idempotencyKey;
    return { intent: { ...signed.record, idempotencyKey }, key: toBase64(message.key) };
  }

  function take(delivery: Delivery, reopened?: Reopened): Promise<OutcomeEvent> {
    const { message } = delivery;
    return telemetry.trace(message, async (trace) => {
      const task = await taskOf(message, reopened);
      if (task) return tasks.handle({ task, delivery, trace, replay: reopened && replayOf(reopened) });
      const preview = `bytes(${message.value?.length ?? 0})`;
      return holdStray(runtime, {
        stage: 'executor',
        code: 'bad_signature',
        issues: [],
        preview,
        delivery,
        trace,
        replayed: reopened?.hold,
      });
    });
  }

  async function notice(delivery: Delivery, record: Notice): Promise<void> {
    if (record.action !== 'undo') return;
    for (const task of await undoTasks(runtime, record))
      telemetry.outcome(await telemetry.trace(delivery.message, (trace) => tasks.handle({ task, delivery, trace })));
  }

  async function announceTools(): Promise<void> {
    await ledger.apply([
      { entry: entries.served, fill: Object.fromEntries([...executor.handlers.keys()].map((tool) => [tool, '1'])) },
    ]);
  }

  return startTogether(
    async (stopped) => {
      await Promise.all([announceTools(), followPauses(runtime, 'executor', stopped, (paused) => pool.pause(paused))]);
      repeat(store.leaseMs, stopped, announceTools);
      const group = executorGroup(executor);
      const topics = [{ topic: pipeline.topics.intents }];
      const handle = async (delivery: Delivery) => telemetry.outcome(await take(delivery));
      const [{ backpressure }, sessionTimeoutMs] = [pool, sessionMs(runtime)];
      return [
        consume({ kafka, group, topics, handle, laneOf, backpressure, sessionTimeoutMs, log, health }),
        consumeVerdicts(runtime, { stages: ['executor'], group, reopen: take, notice }),
      ];
    },
    () => pool.close(),
  );
}

function replayOf({ hold, verdict, contents, supplied }: Reopened) {
  // A hold for a bad signature counted the steps of the stray record. The intent itself has had none.
  const step = hold.intent ? hold.step + 1 : 0;
  return { holdId: hold.id, step, resolution: verdict.resolution, result: supplied, doubts: contents.doubts ?? [] };
}
