import { openHold, type HoldContents } from '../../producers/holds.ts';
import { suppliedWith } from '../../producers/verdicts.ts';
import { queueOf } from '../core/holds.ts';
import { stringifyJson, valueAt } from '../core/json.ts';
import type { PastCall } from '../core/pipeline/definition.ts';
import { toJsonSchema } from '../core/schema/plain.ts';
import { pickPaths } from '../core/schema/preview.ts';
import type { Operator, Proposal, RulingDetail } from './api.ts';
import { jsonOf, recordReveal, schemaText, unseal } from './detail.ts';
import { changedFields, heldItem } from './held-item.ts';
import type { HoldReader } from './hold-reader.ts';
import { DeskError, invalid } from './refusals.ts';

export const TO_SEE_THE_CALLS = 'To see the calls that await approval.';

async function findApproval(reader: HoldReader, id: string) {
  const indexed = await reader.findGenuine(id);
  if (queueOf(indexed.hold) !== 'approvals') throw invalid(`Hold ${id} is a dead letter: replay or discard it.`);
  return indexed;
}

/** The calls that a conversation made before the held turn, with their results. */
export function earlierCalls({ turns = [], pending }: HoldContents): PastCall[] {
  return [...turns.flatMap((turn) => turn.before), ...(pending?.before ?? [])];
}

export async function showProposal(reader: HoldReader, operator: Operator, id: string): Promise<Proposal> {
  const { hold, verdict } = await findApproval(reader, id);
  // The approve role may see a hold's calls only while they await a decision.
  if (verdict)
    throw new DeskError('conflict', `Hold ${id} is closed: ${verdict.action} by ${verdict.actor} came first.`);
  const contents = await unseal(reader, operator, hold, TO_SEE_THE_CALLS);
  const { pending, principal } = contents;
  if (!pending) throw new DeskError('conflict', `The calls did not fit in hold ${id}. It can only be rejected.`);
  const { pipeline } = reader.runtime;
  const { show = [], showApprovers = [], decision } = pipeline.definition;
  const item = await heldItem(pipeline, hold, contents);
  return {
    holdId: hold.id,
    callsHash: hold.callsHash ?? '',
    calls: pending.calls.map(({ tool, input }) => ({ tool, input: stringifyJson(input) })),
    reasons: pending.calls.flatMap(({ needsApproval: why }, call) =>
      why ? [{ call, reason: why === true ? undefined : why }] : [],
    ),
    objection: pending.objection,
    item: item === undefined ? undefined : stringifyJson(pickPaths(item, [...show, ...showApprovers]) ?? {}),
    earlier: earlierCalls(contents).map(({ tool, input, status, result }) => {
      return { tool, input: stringifyJson(input), status, result: jsonOf(result) };
    }),
    decision: jsonOf(pending.decision),
    itemSchema: stringifyJson(toJsonSchema(pipeline.definition.item)),
    inputSchemas: pending.calls.map(({ tool }) => schemaText(pipeline.tools.get(tool)?.definition.input) ?? '{}'),
    decisionSchema: hold.code === 'needs_review' ? schemaText(decision) : undefined,
    takesMessage: pipeline.flow.awaitsResults,
    principal: principal?.id,
  };
}

/** What a person supplied when they closed an approval. Of the calls, it gives only the fields that they changed. */
export async function showRuling(reader: HoldReader, operator: Operator, id: string): Promise<RulingDetail> {
  const { hold, verdict } = await findApproval(reader, id);
  if (!verdict?.sealed) return { changes: [] };
  const { keys, pipeline } = reader.runtime;
  const supplied = suppliedWith(keys, verdict);
  await recordReveal(reader, operator, hold.id, 'To see what was decided.');
  if (verdict.action === 'reject') return { changes: [], message: supplied as string };
  if (hold.code === 'needs_review') return { changes: [], decision: stringifyJson(supplied) };
  const changes = (openHold(keys, hold).pending?.calls ?? []).flatMap(({ tool, input }, index) => {
    const changed = (supplied as unknown[])[index];
    return changedFields(pipeline.tools.get(tool)?.definition.input ?? {}, input, changed).map((field) => {
      return { tool, field, from: jsonOf(valueAt(input, [field])), to: jsonOf(valueAt(changed, [field])) };
    });
  });
  return { changes };
}
