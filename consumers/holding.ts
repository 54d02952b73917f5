import { buildHold, originOf, toOriginal, type HoldContents, type HoldFacts } from '../producers/holds.ts';
import type { Hold } from '../schemas/index.ts';
import type { OutcomeEvent } from '../src/adapters/telemetry/index.ts';
import { queueOf } from '../src/core/holds.ts';
import { AlreadyFinished } from '../src/state/journal.ts';
import type { Runtime } from '../src/state/runtime.ts';
import type { Delivery } from './consume/index.ts';
import { runStep, type Outgoing } from './step.ts';

export function outgoingHold(hold: Hold, trace: Record<string, string>): Outgoing {
  return { kind: 'hold', record: hold, key: Buffer.from(hold.itemRef), trace };
}

export function holdEvent({ log }: Runtime, hold: Hold): OutcomeEvent {
  const { id, stage, code, tool, origin } = hold;
  const outcome = queueOf(hold) === 'approvals' ? 'held' : 'dead_letter';
  log.debug({ hold: id, code, tool, ...origin }, outcome === 'held' ? 'held for a person' : 'dead-lettered');
  return { stage, outcome, code, tool };
}

export interface BadRecord extends Partial<
  Pick<HoldFacts, 'issues' | 'preview' | 'lane' | 'idRef' | 'earlierRef' | 'resolves'>
> {
  stage: Hold['stage'];
  code: Hold['code'];
  delivery: Delivery;
  trace: Record<string, string>;
  /** What tells it from other bad records. Default: where and when it was written. */
  identity?: string[];
  contents?: Partial<HoldContents>;
}

/** Dead-letters a record whose own id cannot be trusted, because it is unreadable, invalid or forged. */
export async function holdBadRecord(runtime: Runtime, bad: BadRecord): Promise<OutcomeEvent> {
  const { items } = runtime;
  const { message, signal } = bad.delivery;
  const {
    stage,
    code,
    issues = [],
    preview = `bytes(${message.value?.length ?? 0})`,
    lane,
    earlierRef,
    resolves,
  } = bad;
  const { topic, partition, offset, timestamp, generation } = message;
  const identity = bad.identity ?? [topic, partition, offset, timestamp, ...(generation ? [generation] : [])];
  const itemRef = items.refOfRecord(resolves ? [resolves] : identity);
  const facts = {
    code,
    stage,
    issues,
    origin: originOf(message),
    preview,
    itemRef,
    idRef: bad.idRef,
    earlierRef,
    lane,
    step: 0,
    resolves,
  };
  const contents = { original: toOriginal(message), ...bad.contents };
  const journal = items.journal(itemRef, stage);
  try {
    const hold = await runStep(runtime, {
      journal,
      number: 0,
      work: async () => buildHold(runtime, journal.claim.entry, facts, contents),
      commit: (built) => journal.commit(0, built, signal),
      records: (committed) => [[outgoingHold(committed, bad.trace)]],
    });
    return holdEvent(runtime, hold);
  } catch (error) {
    if (error instanceof AlreadyFinished) return { stage, outcome: 'duplicate' };
    throw error;
  } finally {
    await journal.claim.release();
  }
}
