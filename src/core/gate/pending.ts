import type { RunHook } from '../hooks.ts';
import type { PastCall } from '../pipeline/definition.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { admit, reread, type Admitted, type ItemFacts, type Refusal, type Standing } from './admit.ts';
import { failure, isFailure, type Failure } from './failure.ts';
import { readDecision, type Proposal } from './read.ts';

/** A proposal that awaits a person, with what helps them judge it. It is only ever stored sealed. */
export interface Pending extends Proposal {
  /** The calls of the conversation's previous turn, with their results. */
  before?: PastCall[];
  /** Why the gate refused what a person supplied for this proposal the last time. */
  objection?: string;
  /** The proposal was held for passing a limit, so approving it lets it do so. */
  isOverLimit?: true;
}

/** What a person supplies with an approval: a review's decision, or an input for each of the held calls. */
export interface Supplied {
  decision?: unknown;
  inputs?: unknown[];
}

/** Checks what a person supplied against its schemas. */
export function readSuppliedProposal(
  pipeline: Pipeline,
  pending: Proposal,
  { decision, inputs }: Supplied,
): Proposal | Failure {
  if (!inputs) return readDecision(pipeline, decision);
  if (inputs.length !== pending.calls.length) {
    return failure('schema_invalid', undefined, { feedback: 'Give one input for each call.' });
  }
  const calls = pending.calls.map((call, index) => ({ ...call, input: inputs[index] }));
  return reread(pipeline, { ...pending, calls }, 'check');
}

/**
 * Takes a person's own decision or inputs through the gate. The desk asks before it sends the verdict, so that a
 * mistake can be corrected in the form, and the decider asks again when it acts on the verdict.
 */
export async function admitSupplied(
  pipeline: Pipeline,
  facts: ItemFacts,
  pending: Proposal,
  supplied: Supplied,
  hook: RunHook,
  standing?: Standing,
): Promise<Admitted | Refusal> {
  const proposal = readSuppliedProposal(pipeline, pending, supplied);
  return isFailure(proposal)
    ? proposal
    : admit(pipeline, facts, proposal, hook, supplied.inputs ? 'approved' : standing);
}

/** What a person is told if the gate refuses what they supplied. A call that then needs approval is no refusal. */
export function objectionTo(judged: Proposal | Refusal): string | undefined {
  if (!isFailure(judged)) return undefined;
  const { code, tool, feedback, pending } = judged;
  if (code === 'needs_review') return 'That decision asks for a review again. Choose what should happen.';
  if (code === 'unauthorized') return `The pipeline’s policy does not allow this call of ${tool}.`;
  return pending || code === 'hook_failed' ? undefined : (feedback ?? `The gate refused it as ${code}.`);
}
