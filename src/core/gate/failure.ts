import type { Code } from '../../../schemas/index.ts';
import { failure, type Failure } from '../errors.ts';

export { failure, type Failure };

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
