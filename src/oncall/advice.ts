import type { Code } from '../../schemas/index.ts';
import { whyInapplicable, type HoldKind } from '../core/holds.ts';
import type { Advice, Remedy } from './api.ts';

const TABLE: Record<Code, [why: string, mend: string]> = {
  item_unreadable: [
    'The record is not UTF-8 JSON, or the source’s decode threw.',
    'Mend decode and replay, or replay with a corrected value.',
  ],
  item_invalid: [
    'The item does not fit the item schema, or has no id.',
    'Mend the schema and replay, or replay with a corrected value.',
  ],
  item_too_large: [
    'The item is over 1 MiB, or nests more than 64 deep.',
    'Replay with a smaller corrected value, or discard.',
  ],
  unauthenticated: [
    'The source’s authenticate gave no principal, or the topic is no longer a source.',
    'Mend the source and replay. Discard records that have no right to be there.',
  ],
  id_reused: [
    'An earlier item had the same id and other content.',
    'Replay as separate work if it is a new item, and discard if it is not.',
  ],
  truncated: ['The answers ran out of tokens.', 'Raise maxTokens or ask for less, then replay.'],
  refused: ['The model refused to answer.', 'Reveal the item. Change the instructions and replay, or discard.'],
  unexpected_stop: [
    'The model stopped for a reason that the mode does not allow for.',
    'Check the model and the request options, then replay.',
  ],
  answer_too_large: [
    'An answer, or what act made of it, is past a limit on bytes, nesting or calls, or filled the context window.',
    'Bound the schema, mend act or shorten the prompt, then replay.',
  ],
  no_tool_call: [
    'The model answered without calling a tool.',
    'Add a tool for "nothing to do", or mend the instructions, then replay.',
  ],
  no_decision: ['The model ended without a final answer.', 'Mend the instructions, then replay.'],
  unknown_tool: [
    'The model or act named a tool that the pipeline lacks.',
    'Mend act or the instructions, then replay.',
  ],
  malformed: ['The answers were not JSON.', 'Check that the model and any gateway support the format, then replay.'],
  schema_invalid: [
    'An answer or a call does not fit its schema at the path shown.',
    'Mend the schema, the instructions or act, then replay. For an executor, deploy the decider’s schemas.',
  ],
  unauthorized: [
    'The tool’s allow refused the call for this principal.',
    'If the policy is wrong, mend it and replay. If it is right, discard.',
  ],
  rule_failed: ['The answers broke a rule.', 'Mend the rule or the instructions, then replay.'],
  needs_approval: ['The tool’s needsApproval asked for a person.', 'Read the calls, then approve or reject.'],
  needs_review: [
    'The pipeline’s act asked for a person’s decision.',
    'Approve with a decision of your own, or reject.',
  ],
  limit_exceeded: [
    'The turn would pass the limit named in the issue.',
    'Read the calls and how far over they are, then approve or reject.',
  ],
  approval_expired: ['Nobody answered within approvalTtlMs.', 'Replay to ask for approval again, or discard.'],
  model_rejected: [
    'The API kept failing on this item while other requests passed.',
    'Reveal the item and look for what sets it apart, such as its length. Mend the prompt, then replay.',
  ],
  hook_failed: [
    'The hook named in the issue threw, timed out or returned the wrong kind of value.',
    'Find where it threw in the worker’s log, mend it, then replay.',
  ],
  max_turns: ['The conversation was still calling tools at maxTurns.', 'Replay to allow as many turns again.'],
  result_missing: [
    'A call of the conversation had no result within resultTimeoutMs.',
    'Start or resume the executor, then replay.',
  ],
  result_unknown: [
    'A write of the conversation is in doubt, so the model was told nothing.',
    'Close the executor’s dead letter as done or not done, then replay this one.',
  ],
  call_recalled: [
    'A call of the conversation was recalled, so the model was told nothing.',
    'Discard to end the conversation. To go on, replay the call’s dead letter, then this one.',
  ],
  bad_signature: [
    'The record is forged, or signed by a key that the worker lacks.',
    'After a key rotation, give the worker the new keys and replay. Otherwise check the topic’s ACLs and discard.',
  ],
  expired: ['The intent was not started within intentTtlMs.', 'Replay if the call is still wanted.'],
  recalled: [
    'A person recalled the intent before it started.',
    'Replay if the call is still wanted, and discard if not.',
  ],
  unserved: ['No executor has a handler for the tool.', 'Deploy one, then replay.'],
  turn_conflict: ['Another answer for the same turn had already begun to run.', 'Discard: the first answer stands.'],
  key_conflict: [
    'The idempotency key was used before with other input, or its write was undone.',
    'Replay as separate work if both writes are wanted, and discard if not.',
  ],
  over_limit: [
    'The limit named in the issue had no room for a replayed write, or Redis had lost its reservation. Nothing was written.',
    'Replay when the limit has room, or raise it.',
  ],
  tool_failed: [
    'The handler threw ToolError, or a read kept throwing. Nothing was written.',
    'Reveal the handler’s message, mend the handler or its target, then replay.',
  ],
  skipped: ['An earlier call of the same turn failed.', 'Replay it with that call’s dead letter, or after it.'],
  no_compensation: [
    'An undo reached a tool whose handler has no compensate.',
    'Add compensate and replay, or reverse the write at its target and discard.',
  ],
  unknown: [
    'A write threw, timed out, or lost its executor or its records, and may have happened.',
    'Look at the target, then replay as done or as not done. Not done runs the write again.',
  ],
  result_invalid: [
    'The handler’s result does not fit the result schema. A write may have happened.',
    'Mend the handler. Replay a read. For a write, look at the target and replay as done or as not done.',
  ],
};

/** Why work is held under a code, and what to do about it. */
export function adviceFor(code: Code): Advice {
  const [why, mend] = TABLE[code] ?? ['This version does not know the code.', 'Use the workers’ version.'];
  return { why, mend };
}

/** A plain replay of these meets the same earlier work, and fails again. */
const CONFLICTS: readonly Code[] = ['id_reused', 'key_conflict', 'turn_conflict'];

/** The ways to close an open hold that are worth offering. */
export function remediesFor(hold: HoldKind): Remedy[] {
  const { callsHash, code } = hold;
  const rulings: [Remedy, Parameters<typeof whyInapplicable>[1], isOffered?: boolean][] = [
    ['replay', { action: 'replay' }, !CONFLICTS.includes(code)],
    ['correct', { action: 'replay', sealed: true }],
    ['done', { action: 'replay', resolution: 'done' }],
    ['not_done', { action: 'replay', resolution: 'not_done' }],
    ['new_key', { action: 'replay', resolution: 'new_key' }],
    ['discard', { action: 'discard' }],
    ['approve', { action: 'approve', callsHash }],
    ['decide', { action: 'approve', callsHash, sealed: true }, code === 'needs_review'],
    ['reject', { action: 'reject' }],
  ];
  return rulings.flatMap(([remedy, ruling, isOffered = true]) =>
    isOffered && !whyInapplicable(hold, ruling) ? [remedy] : [],
  );
}
