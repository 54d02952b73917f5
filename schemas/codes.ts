import { Type } from '@sinclair/typebox';

export function oneOf<const Option extends string>(options: readonly Option[], description?: string) {
  return Type.Unsafe<Option>(
    Type.Union(
      options.map((option) => Type.Literal(option)),
      { description },
    ),
  );
}

/** The record never became an item, so it may be replayed with a corrected value. */
export const RECORD_CODES = [
  'item_unreadable',
  'item_invalid',
  'item_too_large',
  'unauthenticated',
  'id_reused',
] as const;

/** Held on the approvals topic. Every other code is a dead letter. */
export const APPROVAL_CODES = ['needs_approval', 'needs_review', 'limit_exceeded'] as const;

/** A write may or may not have taken effect. A person closes these as done or as not done. */
export const DOUBT_CODES = ['unknown', 'result_invalid'] as const;

export const CODES = [
  ...RECORD_CODES,
  'truncated',
  'refused',
  'unexpected_stop',
  'answer_too_large',
  'no_tool_call',
  'no_decision',
  'unknown_tool',
  'malformed',
  'schema_invalid',
  'unauthorized',
  'rule_failed',
  ...APPROVAL_CODES,
  'approval_expired',
  'model_rejected',
  'hook_failed',
  'max_turns',
  'result_missing',
  'result_unknown',
  'call_recalled',
  'bad_signature',
  'expired',
  'recalled',
  'unserved',
  'turn_conflict',
  'key_conflict',
  'over_limit',
  'tool_failed',
  'skipped',
  'no_compensation',
  ...DOUBT_CODES,
] as const;

export type Code = (typeof CODES)[number];
export const Code = oneOf(CODES);

export function isAmong(codes: readonly Code[], code: Code): boolean {
  return codes.includes(code);
}
