import type { Form } from './shape.ts';
import type { Node } from './tree.ts';

/** Whether an object that has only the offered properties can still meet the demands for properties to be there. */
export function canMakeDoWith({ parts, required }: Form, offered: ReadonlySet<string>): boolean {
  const hasAll = (names: readonly string[] = []) => names.every((name) => offered.has(name));
  const hasSomeBranch = (branches?: Node[]) => branches?.some((branch) => hasAll(branch.required)) ?? true;
  return (
    hasAll(required) &&
    parts.every(({ source, anyOf, oneOf }) => {
      const dependents = Object.entries((source.dependentRequired ?? {}) as Record<string, string[]>);
      return (
        offered.size >= Number(source.minProperties ?? 0) &&
        hasSomeBranch(anyOf) &&
        hasSomeBranch(oneOf) &&
        dependents.every(([name, needs]) => !required.includes(name) || hasAll(needs))
      );
    })
  );
}
