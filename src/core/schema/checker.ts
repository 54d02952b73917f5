import type { Issue } from '../../../schemas/issue.ts';
import { LIMITS } from '../limits.ts';
import { Conformer, type Fault } from './conform.ts';
import { engineFor } from './engine.ts';
import { pointer } from './keywords.ts';
import { exceedsNesting } from './nesting.ts';
import { shapeOf, type Shape } from './shape.ts';
import { readRoot } from './tree.ts';
import { shorten } from './words.ts';

export { exceedsNesting };

export type Checked =
  | { ok: true; value: unknown }
  | {
      ok: false;
      /** These contain none of the value's data, so they may go into holds and logs. */
      issues: Issue[];
      /** This may quote data, so it is shown only to the model or on the author's terminal. */
      explanation: string;
    };

export interface Checker {
  /** Never changes its argument. The value that it returns is a copy wherever something was corrected or converted. */
  check(value: unknown): Checked;
}

const MAX_ISSUES = 10;
const MAX_EXPLANATION = 4000;

/**
 * Compiles a TypeBox type or plain JSON Schema, and throws a UsageError if it is not valid. An `answer` may have no
 * undeclared properties, and its enum values are corrected if only their case is wrong. `data` gets neither treatment.
 */
export function compileChecker(schema: object, kind: 'answer' | 'data'): Checker {
  const root = readRoot(schema);
  const engine = engineFor(schema);
  const isAnswer = kind === 'answer';
  let shape: Shape | undefined;

  return {
    check(value) {
      if (exceedsNesting(value, LIMITS.nesting)) {
        return refuse([{ segments: [], code: 'nesting', message: `must not nest more than ${LIMITS.nesting} deep` }]);
      }
      shape ??= shapeOf(root, isAnswer);
      const conformer = new Conformer(engine, isAnswer);
      const fit = conformer.fit(shape, value, false);
      if (fit.faults.length === 0 && engine(root, fit.value)) return { ok: true, value: fit.value };
      const { faults } = conformer.fit(shape, value, true);
      return refuse(faults.length > 0 ? faults : [{ segments: [], code: 'schema', message: 'must match the schema' }]);
    },
  };
}

/** Restores the types that a trip through JSON loses: a small `Type.BigInt()` comes back from storage as a number. */
export function restoreTypes(checker: Checker | undefined, stored: unknown): unknown {
  const checked = checker?.check(stored);
  return checked?.ok ? checked.value : stored;
}

function refuse(faults: Fault[]): Checked {
  const issues = new Map<string, Issue>();
  const firsts = new Set<string>();
  const repeats: string[] = [];
  for (const fault of faults) {
    const path = fault.segments.reduce((above, { name, declared }) => pointer(above, declared ? name : '*'), '');
    const key = `${fault.code} ${path}`;
    if (issues.has(key)) {
      repeats.push(explain(fault));
    } else if (issues.size < MAX_ISSUES) {
      issues.set(key, { path, code: fault.code });
      firsts.add(explain(fault));
    }
  }
  const lines = [...new Set([...firsts, ...repeats])].slice(0, MAX_ISSUES);
  return { ok: false, issues: [...issues.values()], explanation: shorten(lines.join('; '), MAX_EXPLANATION) };
}

function explain({ segments, message }: Fault): string {
  const path = segments.reduce((above, { name }) => pointer(above, shorten(name, 60)), '');
  // Property names come from outside. Escaping keeps them from moving a terminal's cursor or adding lines to a prompt.
  const line = `${shorten(path, 300) || 'the value'} ${shorten(message, MAX_EXPLANATION / 2)}`;
  return line.replace(
    /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu,
    (control) => `\\u{${control.codePointAt(0)?.toString(16)}}`,
  );
}
