import { buildHold, originOf, toOriginal, type HoldContents, type HoldFacts } from '../producers/holds.ts';
import type { Hold, Stage } from '../schemas/index.ts';
import { Claimant } from '../src/state/claim.ts';
import { AlreadyFinished, Journal } from '../src/state/journal.ts';
import { entries } from '../src/state/entries.ts';
import type { OutcomeEvent } from '../src/adapters/telemetry/index.ts';
import { queueOf } from '../src/core/holds.ts';
import type { Delivery } from './consume/index.ts';
import { publishInOrder, type Outgoing, type Runtime } from './runtime.ts';

export function outgoingHold(hold: Hold, trace: Record<string, string>): Outgoing {
  return { kind: 'hold', record: hold, key: Buffer.from(hold.itemRef), trace };
}

export function holdEvent({ log }: Runtime, hold: Hold): OutcomeEvent {
  const { id, stage, code, tool, origin } = hold;
  const outcome = queueOf(hold) === 'approvals' ? 'held' : 'dead_letter';
  log.debug({ hold: id, code, tool, ...origin }, outcome === 'held' ? 'held for a person' : 'dead-lettered');
  return { stage, outcome, code, tool };
}

export interface Stray extends Pick<HoldFacts, 'code' | 'issues' | 'preview' | 'lane'> {
  stage: Stage;
  delivery: Delivery;
  trace: Record<string, string>;
  /** What tells it from other strays. Default: where and when it was written. */
  identity?: string[];
  contents?: Partial<HoldContents>;
  /** The hold that is being replayed. */
  replayed?: Hold;
}

/** Dead-letters a record that has no identity to be trusted: one that is unreadable, invalid or forged. */
export async function holdStray(runtime: Runtime, stray: Stray): Promise<OutcomeEvent> {
  const { keys, holdBytes } = runtime;
  const { stage, code, issues, preview, lane, replayed } = stray;
  const { message } = stray.delivery;
  const identity = stray.identity ?? [message.topic, message.partition, message.offset, message.timestamp];
  const itemRef = keys.hash('stray', runtime.pipeline.name, ...(replayed ? [replayed.id] : identity));
  const entry = entries.item(itemRef);
  const facts = {
    code,
    stage,
    issues,
    origin: originOf(message),
    preview,
    itemRef,
    lane,
    step: 0,
    resolves: replayed?.id,
  };
  const built = buildHold(keys, entry, facts, { original: toOriginal(message), ...stray.contents }, holdBytes);
  const journal = new Journal(new Claimant(runtime, entry), keys, stage === 'executor' ? 'executor' : 'journal');
  try {
    const hold = await journal.fix(0, built, stray.delivery.signal);
    await publishInOrder(runtime, [outgoingHold(hold, stray.trace)]);
    return holdEvent(runtime, hold);
  } catch (error) {
    if (error instanceof AlreadyFinished) return { stage, outcome: 'duplicate' };
    throw error;
  } finally {
    await journal.claimant.release();
  }
}
