import { verifyRecord } from '../producers/records.ts';
import { signVerdict } from '../producers/verdicts.ts';
import { consume, type Delivery } from './consume/index.ts';
import { holdStray } from './holding.ts';
import { repeat } from './pauses.ts';
import type { Runtime, Worker } from './runtime.ts';
import { sessionMs } from './verdicts.ts';
import { startTogether } from './workers.ts';

const SWEEP_EVERY_MS = 5000;

/** Looks after what no item or intent sets off: it dead-letters forged results, and expires approvals. */
export function startIndexer(runtime: Runtime): Promise<Worker> {
  const { pipeline, kafka, holds, publisher, log, health, telemetry } = runtime;

  async function auditResult(delivery: Delivery): Promise<void> {
    const { message } = delivery;
    if (verifyRecord(runtime, message)) return;
    const preview = `bytes(${message.value?.length ?? 0})`;
    const hold = (trace: Record<string, string>) =>
      holdStray(runtime, { stage: 'indexer', code: 'bad_signature', issues: [], preview, delivery, trace });
    telemetry.outcome(await telemetry.trace(message, hold, pipeline.groups.indexer));
  }

  /** An expiry is a verdict like any other, so it races approvals and rejections on their own topic. */
  async function expireApprovals(): Promise<void> {
    const due = await Promise.all((await holds.takeExpired()).map((id) => holds.get(id)));
    if (due.length === 0) return;
    const ruling = { action: 'expire', actor: 'intentgate', reason: 'Nobody answered in time.' } as const;
    await publisher.send(due.flatMap((each) => (each ? [signVerdict(runtime, each.hold, ruling).message] : [])));
    await expireApprovals();
  }

  return startTogether((stopped) => {
    repeat(Math.min(SWEEP_EVERY_MS, pipeline.settings.approvalTtlMs), stopped, expireApprovals);
    const topics = [{ topic: pipeline.topics.results }];
    const sessionTimeoutMs = sessionMs(runtime);
    return [
      consume({
        kafka,
        group: pipeline.groups.indexer,
        topics,
        handle: auditResult,
        maxRecords: 1000,
        sessionTimeoutMs,
        log,
        health,
      }),
    ];
  });
}
