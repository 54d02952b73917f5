export type FindingCode =
  | 'schema'
  | 'tool_name'
  | 'option'
  | 'size'
  | 'strict_limits'
  | 'personal_data'
  | 'not_eligible'
  | 'local_only'
  | 'ignored'
  | 'reasoning'
  | 'uncached';

export interface Finding {
  /** A refusal stops `run` and `try`. A note does not. */
  severity: 'refusal' | 'note';
  code: FindingCode;
  /** The part of the pipeline, such as `decision`, `tool refund_order` or `request.effort`. */
  where: string;
  /** In a schema: a JSON Pointer into the value, with `*` for any element. */
  path?: string;
  /** The cause and the mend. */
  message: string;
  /** The literals that look personal. They are kept out of `message`, and so out of logs. */
  literals?: string[];
}

const finding =
  (severity: Finding['severity']) =>
  (code: FindingCode, where: string, message: string, path?: string): Finding => ({
    severity,
    code,
    where,
    path,
    message,
  });

export const refusal = finding('refusal');
export const note = finding('note');

export function describeFinding({ where, path, message }: Finding): string {
  return `${where}${path ? ` at ${path}` : ''}: ${message}.`;
}
