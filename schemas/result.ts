import { Type, type Static } from '@sinclair/typebox';
import { Code, oneOf } from './codes.ts';
import { charges, Effect, envelope, itemRef, Lane, resolves, step, text } from './common.ts';

export const Status = oneOf(['started', 'ok', 'error', 'skipped', 'unknown']);
export type Status = Static<typeof Status>;

export const Result = Type.Object(
  {
    ...envelope,
    intentId: Type.String(),
    itemId: text('The item’s own id.'),
    itemRef,
    lane: Type.Optional(Lane),
    step,
    turn: Type.Integer(),
    index: Type.Integer(),
    turnHash: Type.String(),
    tool: Type.String(),
    effect: Effect,
    idempotencyKey: Type.String(),
    inputHash: text('A keyed hash of the input.'),
    charges,
    status: Status,
    result: Type.Optional(Type.Unknown({ description: 'With ok, unless a person closed the write without one.' })),
    code: Type.Optional(Code),
    message: Type.Optional(text('The message of the handler’s ToolError.')),
    duplicateOf: Type.Optional(text('The intent that had already made this write.')),
    holdId: Type.Optional(text('The dead letter that goes with this result.')),
    start: Type.Optional(
      text('With started: names this start of the write. With unknown: one that a failover may have lost.'),
    ),
    cleared: Type.Optional(Type.Array(Type.String(), { description: 'Starts that are known to have had no effect.' })),
    undoes: Type.Optional(
      Type.Object(
        { intentId: Type.String(), idempotencyKey: Type.String() },
        { description: 'The write that this compensation reverses.' },
      ),
    ),
    resolves,
  },
  { title: 'Result', description: 'What became of an intent.' },
);
export type Result = Static<typeof Result>;
