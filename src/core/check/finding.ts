type FindingCode =
  | 'schema'
  | 'tool_name'
  | 'option'
  | 'size'
  | 'strict_limits'
  | 'personal_data'
  | 'not_eligible'
  | 'local_only'
  | 'ignored'
  | 'withheld'
  | 'reasoning'
  | 'uncached';

export interface Finding {
  /** A refusal stops `run` and `try`. A note does not. */
  severity: 'refusal' | 'note';
  code: FindingCode;
  /** The part of the pipeline, such as `decision`, `tool refund_order` or `request.effort`. */
  where: string;
  /** For a finding in a schema, this is a JSON Pointer into the value, with `*` for any element. */
  path?: string;
  /** Says what is wrong and how to fix it. */
  message: string;
  /** The literals that look personal. They are kept out of `message`, and so out of logs. */
  literals?: string[];
}

function finding(severity: Finding['severity']) {
  return (code: FindingCode, where: string, message: string, path?: string): Finding => {
    return { severity, code, where, path, message };
  };
}

export const refusal = finding('refusal');
export const note = finding('note');

export function describeFinding({ where, path, message }: Finding): string {
  return `${where}${path ? ` at ${path}` : ''}: ${message}.`;
}
