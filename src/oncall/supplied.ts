import type { Hold, Resolution } from '../../schemas/index.ts';
import { checkItem } from '../core/item.ts';
import { LIMITS } from '../core/limits.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import { invalid, readSupplied } from './refusals.ts';

/** A corrected item or a write's result, checked now so that a typing mistake does not use up the hold's one verdict. */
export function checkSupplied(pipeline: Pipeline, hold: Hold, json: string, resolution?: Resolution): unknown {
  if (resolution === 'done') {
    const result = readSupplied('result', json, LIMITS.resultBytes);
    const checked = pipeline.tools
      .get(hold.tool ?? '')
      ?.result()
      ?.check(result);
    if (checked?.ok !== false) return result;
    throw invalid(`The result does not fit the result schema of ${hold.tool}: ${checked.explanation}.`);
  }
  const item = readSupplied('corrected value', json, LIMITS.itemBytes);
  const checked = checkItem(pipeline, item);
  if (!('code' in checked)) return item;
  throw invalid(`The corrected value is not a valid item: ${checked.feedback ?? 'it nests too deep'}.`);
}
