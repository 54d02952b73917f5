import type { Code, Issue, Tally } from '../../schemas/index.ts';
import type { Outcome } from '../../src/core/decide/outcome.ts';
import { queueOf } from '../../src/core/holds.ts';
import type { Executed } from './memory-executor.ts';
import type { MemoryIo } from './memory-io.ts';

/** What a decider would have done with one item. It includes the item's data, so it must not be logged. */
export interface Tried extends Tally, Compared {
  /** The item's place in the input, from 0. */
  index: number;
  id?: string;
  /** `unfinished` is a conversation that stopped at a call with no result. */
  outcome: 'accepted' | 'corrected' | 'held' | 'dead_letter' | 'duplicate' | 'unfinished';
  code?: Code;
  issues?: Issue[];
  /** More about the failure, such as the error that a hook threw. */
  detail?: string;
  /** The model's last well-formed decision, even if the item was then held. */
  decision?: unknown;
  text?: string;
  /** The calls that would have been published as intents. */
  calls: Call[];
  /** The calls that an approval would release. */
  pending?: Call[];
  /** With an executor: what became of each call. */
  executed?: Executed[];
  /** With `undo`: what became of each compensation. */
  undone?: Executed[];
  /** Each of the item's labels, by its name. The item's own `label` and `answer` are those of the first. */
  compared?: Record<string, Compared>;
}

export interface Compared {
  label?: string;
  /** What was compared with the label. Absent if the model gave no usable answer. */
  answer?: string;
}

interface Call {
  tool: string;
  input: unknown;
}

export const plainCalls = (calls: readonly Call[]) => calls.map(({ tool, input }) => ({ tool, input }));

export function describeOutcome(outcome: Outcome, io: MemoryIo): Omit<Tried, 'index'> {
  const common = { ...outcome.tally, calls: io.turns.flatMap((turn) => plainCalls(turn.calls)) };
  if (outcome.kind === 'accepted') {
    const { decision, text, tally } = outcome;
    return { outcome: tally.failures.length > 0 ? 'corrected' : 'accepted', decision, text, ...common };
  }
  if (io.unscripted) return { outcome: 'unfinished', detail: `no result for ${io.unscripted}`, ...common };
  const { failure, candidate, pending } = outcome;
  return {
    outcome: queueOf(failure) === 'approvals' ? 'held' : 'dead_letter',
    code: failure.code,
    issues: failure.issues,
    detail: io.hookError,
    decision: candidate?.proposal.decision,
    pending: pending && plainCalls(pending.calls),
    ...common,
  };
}
