import type { Issue } from '../../../schemas/index.ts';
import { copyJson, stringifyJson } from '../json.ts';
import { LIMITS } from '../limits.ts';
import type { Tool } from '../pipeline/index.ts';
import { exceedsNesting } from '../schema/checker.ts';

/** Checks a handler's result. It goes through JSON first, so that the value checked is the one that is published. */
export function readResult(tool: Tool, returned: unknown): { result?: unknown; issues?: Issue[] } {
  const broken = (code: string) => ({ issues: [{ path: '', code }] });
  let result: unknown;
  try {
    result = copyJson(returned);
  } catch {
    return broken('json');
  }
  if (exceedsNesting(result, LIMITS.nesting)) return broken('nesting');
  if (Buffer.byteLength(stringifyJson(result ?? null)) > LIMITS.resultBytes) return broken('bytes');
  const checked = tool.result()?.check(result);
  if (!checked || (checked.ok && checked.value === result)) return { result };
  // A Standard Schema may have dropped undeclared properties, which its author does not expect to be published.
  return checked.ok ? { result: copyJson(checked.value) } : { issues: checked.issues };
}
