import { openHold, originOf, toMessage, type HoldContents } from '../producers/holds.ts';
import { verifyRecord } from '../producers/records.ts';
import { suppliedWith } from '../producers/verdicts.ts';
import type { Hold, Notice, Stage, Verdict } from '../schemas/index.ts';
import type { IndexedHold } from '../src/state/holds.ts';
import type { OutcomeEvent } from '../src/adapters/telemetry/index.ts';
import { queueOf } from '../src/core/holds.ts';
import type { Message } from '../src/core/message.ts';
import { consume, type Consumer, type Delivery } from './consume/index.ts';
import { project, projectVerdict } from '../src/state/project.ts';
import type { Runtime } from './runtime.ts';

/** A hold whose verdict sets the work going again. */
export interface Reopened {
  hold: Hold;
  verdict: Verdict;
  contents: HoldContents;
  /** What the person supplied with the verdict. */
  supplied: unknown;
}

interface VerdictHandlers {
  stages: Stage[];
  group: string;
  /** The delivery's message is the hold's original. */
  reopen(delivery: Delivery, reopened: Reopened): Promise<OutcomeEvent>;
  notice?(delivery: Delivery, notice: Notice): Promise<void>;
}

/** Redis is not trusted with a hold's content, so its signature is checked before it is acted on or shown. */
export function isGenuine(
  runtime: Pick<Runtime, 'pipeline' | 'keys'>,
  { hold, value, signature }: IndexedHold,
): boolean {
  const record = {
    topic: runtime.pipeline.topics[queueOf(hold)],
    key: Buffer.from(hold.itemRef),
    value: Buffer.from(value),
  };
  return verifyRecord(runtime, record, signature) !== undefined;
}

function redeliver(delivery: Delivery, message: Message): Delivery {
  return { message, order: delivery.order, signal: delivery.signal, waitForLane: () => delivery.waitForLane() };
}

/** Verdicts have a consumer of their own, so that a backlog of items never holds them up. */
export function consumeVerdicts(runtime: Runtime, handlers: VerdictHandlers): Promise<Consumer> {
  const { pipeline, keys, holds, kafka, log, health, telemetry } = runtime;

  // A hold's verdicts are judged in the order of their topic. Waiting for the key's turn would do that too, but then
  // a key's replays could not ask the model side by side.
  const judging = new Map<string, Promise<unknown>>();
  function judge(verdict: Verdict): Promise<IndexedHold | undefined> {
    const { holdId } = verdict;
    const judged = Promise.resolve(judging.get(holdId))
      .then(() => projectVerdict(runtime, verdict))
      .finally(() => judging.get(holdId) === judged && judging.delete(holdId));
    judging.set(holdId, judged);
    return judged;
  }

  async function handle(delivery: Delivery): Promise<void> {
    const signed = verifyRecord(runtime, delivery.message);
    if (!signed) {
      log.warn(originOf(delivery.message), 'Ignored a verdict that is forged, or signed by an unknown key');
      return telemetry.outcome({ stage: handlers.stages[0] as Stage, outcome: 'ignored', code: 'bad_signature' });
    }
    // The ledger has forgotten what came of a record this old, and acting on it again could repeat a write.
    const forgotten = Date.parse(signed.record.time) < Date.now() - pipeline.settings.dedupeWindowMs;
    if (signed.kind === 'notice') {
      await project(runtime, [signed]);
      return forgotten ? undefined : handlers.notice?.(delivery, signed.record);
    }
    if (signed.kind !== 'verdict' || !handlers.stages.includes(signed.record.stage)) return;

    const verdict = signed.record;
    const indexed = await judge(verdict);
    if (!indexed || forgotten || verdict.action === 'reject' || verdict.action === 'discard') return;
    const { hold } = indexed;
    if (hold.id !== verdict.holdId || !isGenuine(runtime, indexed)) {
      return log.error({ hold: verdict.holdId }, 'Ignored a verdict: its hold in Redis has been altered');
    }
    const contents = openHold(keys, hold);
    const original = redeliver(delivery, toMessage(hold.origin, contents.original));
    const event = await handlers.reopen(original, { hold, verdict, contents, supplied: suppliedWith(keys, verdict) });
    if (event.outcome === 'duplicate' || event.outcome === 'skipped')
      await holds.conclude(hold.id, { outcome: event.outcome });
    telemetry.outcome(event);
  }

  const topics = [{ topic: pipeline.topics.verdicts }];
  const group = `${handlers.group}.verdicts`;
  return consume({ kafka, group, topics, handle, maxRecords: 2000, sessionTimeoutMs: sessionMs(runtime), log, health });
}

/** A dead worker's partitions move about when its claims lapse. Brokers take no less than six seconds. */
export function sessionMs({ store }: Runtime): number {
  return Math.max(6000, store.leaseMs);
}
