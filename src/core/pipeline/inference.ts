import type { Static, TSchema } from '@sinclair/typebox';

type StandardTypes<Schema> = Schema extends { '~standard': { types?: infer Types } } ? NonNullable<Types> : unknown;

type Described<Schema, Side extends string> = Schema extends TSchema
  ? Static<Schema>
  : StandardTypes<Schema> extends Record<Side, infer Value>
    ? Value
    : unknown;

/** The type of a value that has passed a schema. For plain JSON Schema it is `unknown`. */
export type Infer<Schema> = Described<Schema, 'output'>;

/** The type of a value that is given to a schema. It differs only where a Standard Schema has defaults or transforms. */
export type InferInput<Schema> = Described<Schema, 'input'>;

export interface ToolShape {
  name: string;
  input: object;
  result?: object;
}

export type CallOf<Tool> = Tool extends ToolShape ? { tool: Tool['name']; input: Infer<Tool['input']> } : never;

/** A call as `act` returns it, before its schema has filled in any defaults. */
export type ActedCall<Tool> = Tool extends ToolShape ? { tool: Tool['name']; input: InferInput<Tool['input']> } : never;

/** An earlier call of the same item. In the decider, earlier calls of the same turn are still `proposed`. */
export interface PastCall<Name = string, Input = unknown, Result = unknown> {
  tool: Name;
  input: Input;
  status: 'proposed' | 'ok' | 'error' | 'skipped' | 'unknown';
  result?: Result;
}

export type PastCallOf<Tool> = Tool extends ToolShape
  ? PastCall<Tool['name'], Infer<Tool['input']>, Infer<NonNullable<Tool['result']>>>
  : never;

/** The context's type for a callback that stands above `context`, where it cannot be known yet. */
// oxlint-disable-next-line typescript/no-explicit-any -- with `unknown`, a correct callback would not compile
export type ContextAbove<Options> = 'context' extends Options ? any : undefined;

/** These two give one more type parameter the chance to be inferred from `context` or `tools`. */
export type FromContext<Context> = { context?(args: never): Context | Promise<Context> };
export type FromTools<Tool> = { tools?(tool: never): readonly Tool[] };
