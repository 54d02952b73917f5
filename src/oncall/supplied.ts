// What a person supplies is checked before the verdict is sent, so that a mistake does not use up the hold's one verdict.
import { openHold, type HoldContents } from '../../producers/holds.ts';
import type { Ruling } from '../../producers/verdicts.ts';
import type { Hold, Resolution } from '../../schemas/index.ts';
import { retyped } from '../core/decide/conversation.ts';
import type { ItemFacts } from '../core/gate/admit.ts';
import { isFailure } from '../core/gate/failure.ts';
import { admitSupplied, objectionTo, readSuppliedProposal, type Supplied } from '../core/gate/pending.ts';
import { HookFailed } from '../core/hooks.ts';
import { checkItem } from '../core/item.ts';
import { canonicalJson, stringifyJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import { preview } from '../core/schema/preview.ts';
import type { Runtime } from '../state/runtime.ts';
import type { ApproveRequest } from './api.ts';
import { changedFields, deskHook, heldItem } from './held-item.ts';
import { earlierCalls } from './proposal.ts';
import { invalid, readSupplied } from './refusals.ts';

const MOST_MESSAGE_CHARACTERS = 2000;

/** The part of a verdict that carries what was supplied, and says in the clear what it changed. */
type Checked = Pick<Ruling, 'supplied' | 'changed' | 'preview'>;

/** Checks a corrected item, or the result of a write that is closed as done. */
export async function checkValue(
  { pipeline, keys }: Runtime,
  hold: Hold,
  json: string,
  resolution?: Resolution,
): Promise<Checked> {
  if (resolution === 'done') {
    const result = readSupplied('result', json, LIMITS.resultBytes);
    const checked = pipeline.tools
      .get(hold.tool ?? '')
      ?.result()
      ?.check(result);
    if (checked?.ok !== false) return { supplied: result };
    throw invalid(`The result does not fit the result schema of ${hold.tool}: ${checked.explanation}.`);
  }
  const item = readSupplied('corrected value', json, LIMITS.itemBytes);
  const checked = checkItem(pipeline, item);
  if ('code' in checked)
    throw invalid(`The corrected value is not a valid item: ${checked.feedback ?? 'it nests too deep'}.`);
  const { item: schema, show = [] } = pipeline.definition;
  const original = await heldItem(pipeline, hold, openHold(keys, hold));
  return {
    supplied: item,
    changed: changedFields(schema, original, item),
    preview: stringifyJson(preview(schema, item, show)),
  };
}

/** Checks a review's decision, or changed inputs. Inputs that change nothing make a plain approval. */
export async function checkApproval(
  pipeline: Pipeline,
  hold: Hold,
  contents: HoldContents,
  request: ApproveRequest,
): Promise<Checked> {
  const { pending } = contents;
  if (!pending) throw invalid(`The calls did not fit in hold ${hold.id}. It can only be rejected.`);
  if (request.decision !== undefined) {
    const decision = readSupplied('decision', request.decision, LIMITS.answerBytes);
    await demandAdmitted(pipeline, hold, contents, { decision });
    return {
      supplied: decision,
      changed: changedFields(pipeline.definition.decision ?? {}, pending.decision, decision),
    };
  }
  const given = request.inputs ?? [];
  if (given.length !== pending.calls.length)
    throw invalid(`Give one input for each call, in order. This hold has ${pending.calls.length}.`);
  const inputs = given.map((json) => readSupplied('input', json, LIMITS.answerBytes));
  if (canonicalJson(inputs) === canonicalJson(pending.calls.map(({ input }) => input))) return {};
  await demandAdmitted(pipeline, hold, contents, { inputs });
  const changed = pending.calls.flatMap(({ tool, input }, index) =>
    changedFields(pipeline.tools.get(tool)?.definition.input ?? {}, input, inputs[index]),
  );
  return { supplied: inputs, changed: [...new Set(changed)] };
}

export function checkMessage({ flow }: Pipeline, message: string): string {
  if (!flow.awaitsResults) throw invalid('Only a conversation can pass a message on to the model. Reject without one.');
  if (!message.trim()) throw invalid('The message is empty. Write one, or reject without it.');
  if (message.length > MOST_MESSAGE_CHARACTERS)
    throw invalid(`The message is too long. Keep it to ${MOST_MESSAGE_CHARACTERS} characters.`);
  return message.trim();
}

/** Runs the gate as the decider will. If a hook cannot run in this process, only the decider's own check is left. */
async function demandAdmitted(
  pipeline: Pipeline,
  hold: Hold,
  contents: HoldContents,
  supplied: Supplied,
): Promise<void> {
  const { pending = { calls: [] } } = contents;
  let judged = readSuppliedProposal(pipeline, pending, supplied);
  try {
    const facts = isFailure(judged) ? undefined : await factsOf(pipeline, hold, contents);
    if (facts) judged = await admitSupplied(pipeline, facts, pending, supplied, deskHook(pipeline));
  } catch (error) {
    if (!(error instanceof HookFailed)) throw error;
  }
  const objection = objectionTo(judged);
  if (objection) throw invalid(objection);
}

async function factsOf(pipeline: Pipeline, hold: Hold, contents: HoldContents): Promise<ItemFacts | undefined> {
  const { principal, turns = [], pending } = contents;
  const written = await heldItem(pipeline, hold, contents);
  const checked = written === undefined ? undefined : pipeline.item().check(written);
  const item = checked?.ok ? checked.value : written;
  // A hold from version 0.1.0 lacks the last turn's results, and a rule could wrongly object without them.
  if (item === undefined || !principal || (turns.length > 0 && !pending?.before)) return undefined;
  const facts = { item, principal, history: earlierCalls(contents).map((call) => retyped(pipeline, call)) };
  const { context } = pipeline.definition;
  return { ...facts, context: context && (await deskHook(pipeline)('context', context, facts)) };
}
