import { idText } from './gate/admit.ts';
import type { BadItem } from './item.ts';
import type { Pipeline } from './pipeline/index.ts';

/** The id that a record gives itself although it is no valid item. It serves only to find the record's hold. */
export function claimedId({ definition }: Pipeline, bad: BadItem & { id?: string }): string | undefined {
  try {
    return bad.id ?? (bad.value === undefined ? undefined : idText(definition.id?.(bad.value)));
  } catch {
    // The `id` function is written for valid items.
    return undefined;
  }
}
