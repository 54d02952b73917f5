import { OverLimit } from '../gate/limits.ts';
import type { Item } from '../item.ts';
import type { Pipeline } from '../pipeline/index.ts';
import type { DecideIo } from './io.ts';
import type { Outcome, Resumption } from './outcome.ts';
import { EMPTY_TALLY } from './tally.ts';
import { TurnRunner } from './turn.ts';

/**
 * Runs an item's turns until it is finished or held. It keeps no state of its own, so it is simply called again after
 * a redelivery, an approval or a replay. Whatever is already in the journal is reused instead of being done twice.
 */
export async function decide(
  pipeline: Pipeline,
  item: Pick<Item, 'value' | 'principal'>,
  io: DecideIo,
  resumption?: Resumption,
): Promise<Outcome> {
  const turns = [...(resumption?.turns ?? [])];
  const lastTurn = turns.length + pipeline.settings.maxTurns - 1;
  let tally = resumption?.held.tally ?? EMPTY_TALLY;
  const standing = resumption?.wasRejected ? ('rejected' as const) : undefined;
  for (let step = resumption?.step ?? 0; ; step++) {
    const start = {
      step,
      turns,
      tally,
      lastTurn,
      standing,
      resumption: step === resumption?.step ? resumption : undefined,
    };
    const runner = new TurnRunner(pipeline, item, io, start);
    let outcome: Outcome;
    try {
      outcome = await io.settle(step, turns, () => runner.run());
    } catch (error) {
      if (!(error instanceof OverLimit)) throw error;
      outcome = await io.settle(step, turns, async () => runner.heldFor(error.excess));
    }
    if (outcome.kind === 'held' || !outcome.awaited) return outcome;
    turns.push(outcome);
    tally = outcome.tally;
  }
}
