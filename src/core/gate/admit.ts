import type { Effect, Principal } from '../../../schemas/index.ts';
import type { RunHook } from '../hooks.ts';
import { parseJson, stringifyJson } from '../json.ts';
import { LIMITS } from '../limits.ts';
import type { PastCall, ToolDefinition } from '../pipeline/definition.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { failure, isFailure, type Failure } from './failure.ts';
import { readCalls, readDecision, type Call, type Proposal } from './read.ts';

/** What hooks may know of an item. */
export interface ItemFacts {
  item: unknown;
  principal: Principal;
  context: unknown;
  history: readonly PastCall[];
}

export interface AdmittedCall extends Call {
  effect: Effect;
  /** The tool's own idempotency key. */
  key?: string;
}

export interface Admitted extends Proposal {
  calls: AdmittedCall[];
}

/** `pending` is what an approval would release, unchanged. */
export interface Refusal extends Failure {
  pending?: Proposal;
}

/** The second half of the gate: the decision's rule, `act`, and then the calls. */
export async function admit(
  pipeline: Pipeline,
  facts: ItemFacts,
  proposal: Proposal,
  hook: RunHook,
): Promise<Admitted | Refusal> {
  const broken = await checkDecisionRule(pipeline, facts, proposal, hook);
  if (broken) return broken;
  const { act } = pipeline.definition;
  if (proposal.decision === undefined || !act) return admitCalls(pipeline, facts, proposal, hook, false);

  const acted: unknown = await hook('act', act, { decision: proposal.decision, ...facts });
  if (acted === 'review') return { ...failure('needs_review'), pending: proposal };
  // Through JSON first, so that what is checked is what would be published.
  const json = listAsJson(acted);
  if (json === undefined) return failure('hook_failed', 'act');
  if (Buffer.byteLength(json) > LIMITS.actBytes) return failure('answer_too_large', 'act');
  const calls = (parseJson(json) as (Partial<Call> | null)[]).map((call) => ({
    tool: String(call?.tool),
    input: call?.input,
    uses: [],
  }));
  const read = readCalls(pipeline, calls);
  return isFailure(read) ? read : admitCalls(pipeline, facts, { ...proposal, calls: read.calls }, hook, false);
}

function listAsJson(value: unknown): string | undefined {
  try {
    return Array.isArray(value) ? stringifyJson(value) : undefined;
  } catch {
    return undefined;
  }
}

/** A person has approved these exact calls. That stands in for `needsApproval`, and for no other check. */
export async function admitApproved(
  pipeline: Pipeline,
  facts: ItemFacts,
  approved: Proposal,
  hook: RunHook,
): Promise<Admitted | Refusal> {
  const proposal = reread(pipeline, approved);
  if (isFailure(proposal)) return proposal;
  return (
    (await checkDecisionRule(pipeline, facts, proposal, hook)) ?? admitCalls(pipeline, facts, proposal, hook, true)
  );
}

/** Checks a stored proposal against today's schemas. */
export function reread(pipeline: Pipeline, stored: Proposal): Proposal | Failure {
  const decided = stored.decision === undefined ? stored : readDecision(pipeline, stored.decision);
  if (isFailure(decided)) return decided;
  const called = readCalls(pipeline, stored.calls);
  return isFailure(called) ? called : { ...decided, calls: called.calls };
}

async function checkDecisionRule(pipeline: Pipeline, facts: ItemFacts, { decision }: Proposal, hook: RunHook) {
  const { rule } = pipeline.definition;
  if (decision === undefined || !rule) return undefined;
  return brokenRule(await hook('rule', rule, { decision, ...facts }));
}

function brokenRule(said: unknown, tool?: string): Failure | undefined {
  if (said === true) return undefined;
  const feedback = `${tool ? `The call of ${tool}` : 'The answer'} breaks a rule${typeof said === 'string' ? `: ${said}` : '.'}`;
  return failure('rule_failed', undefined, { tool, feedback });
}

/** Each check runs over all the calls before the next check starts. */
async function admitCalls(
  pipeline: Pipeline,
  facts: ItemFacts,
  proposal: Proposal,
  hook: RunHook,
  approved: boolean,
): Promise<Admitted | Refusal> {
  const proposed = proposal.calls.map(({ tool, input }): PastCall => ({ tool, input, status: 'proposed' }));
  const calls = proposal.calls.map((call, index) => ({
    call,
    tool: pipeline.tools.get(call.tool)?.definition as ToolDefinition,
    args: { input: call.input, ...facts, history: [...facts.history, ...proposed.slice(0, index)] },
  }));

  for (const { tool, args } of calls) {
    if (!(await isAllowed(tool, args, hook))) return failure('unauthorized', undefined, { tool: tool.name });
  }
  for (const { tool, args } of calls) {
    const broken = tool.rule && brokenRule(await hook('rule', tool.rule, args, tool.name), tool.name);
    if (broken) return broken;
  }
  for (const { tool, args } of approved ? [] : calls) {
    if (tool.needsApproval && (await hook('needsApproval', tool.needsApproval, args, tool.name))) {
      return { ...failure('needs_approval', undefined, { tool: tool.name }), pending: proposal };
    }
  }
  const admitted: AdmittedCall[] = [];
  for (const { call, tool, args } of calls) {
    const key = tool.idempotencyKey && idText(await hook('idempotencyKey', tool.idempotencyKey, args, tool.name));
    if (tool.idempotencyKey && key === undefined) return failure('hook_failed', 'idempotencyKey', { tool: tool.name });
    admitted.push({ tool: call.tool, input: call.input, uses: call.uses, effect: tool.effect, key });
  }
  return { ...proposal, calls: admitted };
}

/** Asked by the decider and again by the executor, with the same arguments. */
export async function isAllowed(
  tool: ToolDefinition,
  { principal, input, history }: Pick<ItemFacts, 'principal' | 'history'> & { input: unknown },
  hook: RunHook,
): Promise<boolean> {
  const said: unknown = await hook('allow', tool.allow, { principal, input, history }, tool.name);
  return said === true;
}

/** An id or key as text. A missing one must never become "undefined", which would merge unrelated work. */
export function idText(value: unknown): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value;
  return typeof value === 'bigint' || Number.isSafeInteger(value) ? String(value) : undefined;
}
