import { hash } from 'node:crypto';
import { isAsyncFunction } from 'node:util/types';
import type { Pipeline } from './index.ts';
import { standIn } from './stand-in.ts';

/** Hashes of a hook's source, and of what it does with a stand-in if that can be found out. */
interface HookShape {
  source: string;
  behaviour?: string;
}

/** One tool's limit, as far as a later deploy must know it. */
export interface LimitShape {
  tool: string;
  name: string;
  windowMs: number;
  per: HookShape;
  amount: HookShape;
}

const shortHash = (value: unknown) => hash('sha256', JSON.stringify(value)).slice(0, 12);

export function limitShapes({ tools }: Pipeline): LimitShape[] {
  return [...tools].flatMap(([tool, { definition }]) =>
    (definition.limits ?? []).map(({ name, windowMs, per, amount }) => {
      return { tool, name, windowMs, per: hookShape(per), amount: hookShape(amount) };
    }),
  );
}

/** A hash that is the same at every start of one build. */
export function codeOf(shapes: readonly LimitShape[]): string {
  return shortHash(shapes.map(({ tool, name, per, amount }) => [tool, name, per.source, amount.source]));
}

/**
 * Whether two limits have the same hooks. Other source alone is no change, since a bundler rewrites it. Nor is other
 * behaviour alone, since a hook may read the date or an exchange rate. If the behaviour is not known, the source decides.
 */
export function countAlike(a: LimitShape, b: LimitShape): boolean {
  const isAlike = (one: HookShape, other: HookShape) =>
    one.source === other.source || (one.behaviour !== undefined && one.behaviour === other.behaviour);
  return isAlike(a.per, b.per) && isAlike(a.amount, b.amount);
}

function hookShape(hook: ((args: never) => unknown) | undefined): HookShape {
  return hook
    ? { source: shortHash(hook.toString()), behaviour: behaviourOf(hook) }
    : { source: '', behaviour: 'none' };
}

/** What a hook reads of a stand-in and makes of it. One that is async may call a service, so it is not run. */
function behaviourOf(hook: (args: never) => unknown): string | undefined {
  if (isAsyncFunction(hook)) return undefined;
  try {
    const reads: string[] = [];
    const returned = hook(standIn('args', reads) as never);
    if (!(returned instanceof Promise)) return shortHash([String(returned), ...new Set(reads.sort())]);
    returned.catch(() => {});
    return undefined;
  } catch {
    return undefined;
  }
}
