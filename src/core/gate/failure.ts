import type { Code, Issue } from '../../../schemas/index.ts';

/** Why something did not pass. All but `feedback` is free of the item's data. */
export interface Failure {
  code: Code;
  tool?: string;
  issues: Issue[];
  /** What the model is told. It may quote data, so it is never stored in the clear or logged. */
  feedback?: string;
}

export function failure(code: Code, detail?: string, rest?: Partial<Failure>): Failure {
  return { code, issues: detail ? [{ path: '', code: detail }] : [], ...rest };
}

export function isFailure(value: object): value is Failure {
  return 'code' in value && 'issues' in value;
}

export function redacted({ code, tool, issues }: Failure): Failure {
  return { code, tool, issues };
}

const WORTH_ANOTHER_ANSWER = new Set<Code>([
  'truncated',
  'unexpected_stop',
  'no_tool_call',
  'no_decision',
  'unknown_tool',
  'malformed',
  'schema_invalid',
  'rule_failed',
]);

export function isWorthAnotherAnswer(code: Code): boolean {
  return WORTH_ANOTHER_ANSWER.has(code);
}
