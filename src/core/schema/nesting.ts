import { isScalar } from './keywords.ts';

/** Whether arrays and objects nest more than `limit` deep; `[]` is 1 deep. A cycle exceeds every limit. */
export function exceedsNesting(value: unknown, limit: number): boolean {
  const pending = isScalar(value) ? [] : [{ container: value as object, depth: 1 }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { container, depth } = next;
    if (depth > limit) return true;
    for (const member of Array.isArray(container) ? container : Object.values(container)) {
      if (!isScalar(member)) pending.push({ container: member as object, depth: depth + 1 });
    }
  }
  return false;
}
