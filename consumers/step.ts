import { signRecord, type AnyRecord, type Extras } from '../producers/records.ts';
import type { Position } from '../src/adapters/kafka/index.ts';
import type { Claim } from '../src/state/claim.ts';
import { AlreadyCommitted, type Journal } from '../src/state/journal.ts';
import { project, type Charged, type Published } from '../src/state/project.ts';
import type { Runtime } from '../src/state/runtime.ts';

export type Outgoing = AnyRecord & Extras & Charged;

/** Work that ends in one published outcome: an item's turn or hold, or an intent's result. A replay is a further step. */
export interface Step<Outcome> {
  /** Opened by the caller, with its claim if that was free. */
  journal: Journal;
  number: number;
  /** Finds the outcome. It is not called if the journal has one. */
  work(): Promise<Outcome>;
  /** Stores the outcome in the journal, and gives the one that stands. */
  commit(outcome: Outcome): Promise<Outcome>;
  /** The outcome's records, in the order in which they must reach Kafka. */
  records(outcome: Outcome): Outgoing[][];
}

/**
 * The protocol of the decider and the executor: claim, work, commit the outcome, publish, project. The outcome is
 * committed before anything is published, so a worker that takes over after a crash publishes the very same records.
 */
export async function runStep<Outcome>(runtime: Runtime, step: Step<Outcome>): Promise<Outcome> {
  const { journal, number } = step;
  let outcome = journal.outcome(number) as Outcome | undefined;
  try {
    outcome ??= await step.work();
  } catch (error) {
    if (!(error instanceof AlreadyCommitted)) throw error;
    outcome = journal.outcome(number) as Outcome;
  }
  for (;;) {
    outcome = await step.commit(outcome);
    const records = step.records(outcome);
    if (!(await publishInOrder(runtime, records, journal.claim))) continue;
    // Projecting any record but an intent closes the step, which ends the claim.
    if (records.some((group) => group.some(({ kind }) => kind !== 'intent'))) journal.claim.isOwned = false;
    return outcome;
  }
}

/**
 * Publishes each group of records once the group before it is acknowledged, and then projects them all. The record
 * that finishes the work must go last, because a rebuild that finds it assumes that the others were published.
 * It says false, and stops, if the claim was lost while it waited: another worker's outcome may stand by now.
 */
export async function publishInOrder(runtime: Runtime, groups: Outgoing[][], claim?: Claim): Promise<boolean> {
  const published: Published[] = [];
  const began = performance.now();
  for (const group of groups) {
    if (group.length === 0) continue;
    const mayBeLost = published.length > 0 && (claim?.isStale || performance.now() - began > runtime.store.leaseMs / 2);
    if (claim && mayBeLost && !(await claim.confirm())) return false;
    const records = group.map((outgoing) => signRecord(runtime, outgoing, outgoing));
    const time = Date.now();
    const positions = await runtime.publisher.send(records.map(({ message }) => message));
    for (const [index, { signed }] of records.entries())
      published.push({ signed, position: positions[index] as Position, time, chargedIn: group[index]?.chargedIn });
  }
  await project(runtime, published);
  return true;
}
