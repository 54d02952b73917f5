import { signVerdict, type Ruling } from '../../producers/verdicts.ts';
import type { Hold, Verdict } from '../../schemas/index.ts';
import type { IndexedHold } from '../state/holds.ts';
import { isFailure } from '../core/gate/failure.ts';
import { readDecision } from '../core/gate/read.ts';
import { whyInapplicable, queueOf } from '../core/holds.ts';
import { stringifyJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import { toJsonSchema } from '../core/schema/plain.ts';
import type { ApproveRequest, Operator, Proposal, Ruled } from './api.ts';
import type { HoldReader } from './hold-reader.ts';
import { unseal } from './detail.ts';
import { follow } from './following.ts';
import { summaryOf } from './listing.ts';
import { DeskError, invalid, readSupplied, signedBy } from './refusals.ts';

const FOLLOW_MS = 30_000;

export async function showProposal(reader: HoldReader, operator: Operator, id: string): Promise<Proposal> {
  const { hold, verdict } = await reader.findGenuine(id);
  if (queueOf(hold) !== 'approvals') throw invalid(`Hold ${id} is a dead letter: replay or discard it.`);
  // The approve role may see a hold's calls only while they await a decision.
  if (verdict)
    throw new DeskError('conflict', `Hold ${id} is closed: ${verdict.action} by ${verdict.actor} came first.`);
  const { pending, principal } = await unseal(reader, operator, hold, 'To see the calls that await approval.');
  if (!pending) throw new DeskError('conflict', `The calls did not fit in hold ${id}. It can only be rejected.`);
  const schema = hold.code === 'needs_review' ? reader.runtime.pipeline.definition.decision : undefined;
  return {
    holdId: hold.id,
    callsHash: hold.callsHash ?? '',
    calls: pending.calls.map(({ tool, input }) => ({ tool, input: stringifyJson(input) })),
    decision: pending.decision === undefined ? undefined : stringifyJson(pending.decision),
    decisionSchema: schema && stringifyJson(toJsonSchema(schema)),
    principal: principal?.id,
  };
}

export async function approve(
  reader: HoldReader,
  by: Operator,
  id: string,
  request: ApproveRequest,
  signal?: AbortSignal,
) {
  const { reason, callsHash, decision } = request;
  const ruling = { action: 'approve' as const, ...signedBy(by, reason), callsHash };
  const ruled = await rule(reader, id, {
    ...ruling,
    supplied: decision === undefined ? undefined : checked(reader, decision),
  });
  if (!ruled.won || request.follow === false) return ruled;

  const { holds } = reader.runtime;
  const deadline = Date.now() + FOLLOW_MS;
  const { stalled } = await follow(reader, 'decider', signal, async () => {
    const [outcome] = await reader.lists.outcomes([ruled.holdId]);
    const next = outcome?.outcome === 'held' ? await holds.get(outcome.holdId) : undefined;
    Object.assign(ruled, { outcome: outcome?.outcome, next: next && summaryOf(reader, next) });
    return outcome !== undefined || Date.now() > deadline;
  });
  return { ...ruled, stalled };
}

export function reject(reader: HoldReader, operator: Operator, id: string, reason: string): Promise<Ruled> {
  return rule(reader, id, { action: 'reject', ...signedBy(operator, reason) });
}

function checked({ runtime }: HoldReader, json: string): unknown {
  const decision = readSupplied('decision', json, LIMITS.answerBytes);
  const read = readDecision(runtime.pipeline, decision);
  if (!isFailure(read)) return decision;
  throw invalid(`The decision was refused. ${read.feedback ?? `Its code is ${read.code}`}.`);
}

async function rule(reader: HoldReader, id: string, ruling: Ruling): Promise<Ruled> {
  const { hold, verdict: earlier } = await reader.findGenuine(id);
  const why = whyInapplicable(hold, { ...ruling, sealed: ruling.supplied !== undefined });
  if (why) throw invalid(`Cannot ${ruling.action} hold ${id}: ${why}.`);
  if (earlier) return ruledBy(hold, earlier, false);
  if (ruling.action === 'approve' && Date.now() > Date.parse(hold.expiresAt ?? '')) {
    throw new DeskError('conflict', `Hold ${id} expired at ${hold.expiresAt}. Replay its dead letter to ask again.`);
  }
  const { verdict, message } = signVerdict(reader.runtime, hold, ruling);
  await reader.record([message]);
  const standing = ((await reader.runtime.holds.get(hold.id)) as IndexedHold).verdict as Verdict;
  return ruledBy(hold, standing, standing.id === verdict.id);
}

function ruledBy({ id }: Hold, { action, actor, reason, time }: Verdict, won: boolean): Ruled {
  return { holdId: id, won, verdict: { action, actor, reason, time } };
}
