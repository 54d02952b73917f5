import { Type, type Static } from '@sinclair/typebox';
import { Approval, count, envelope, itemRef, Origin, resolves, shown, step, Tally, text } from './common.ts';

export const Decision = Type.Object(
  {
    ...envelope,
    itemId: text('The item’s own id.'),
    itemRef,
    shown,
    fingerprint: text('A keyed hash of the item’s content.'),
    origin: Origin,
    step,
    turn: Type.Optional(count('Which of the item’s turns was its last, from 0.')),
    turnHash: Type.Optional(text('That turn’s hash, as on its intents. Absent if it made no calls.')),
    decision: Type.Optional(Type.Unknown()),
    text: Type.Optional(text('The last words of a conversation that has no decision schema.')),
    intents: Type.Array(Type.String(), { description: 'The ids of the item’s intents, over all turns.' }),
    ...Tally.properties,
    model: Type.String(),
    contract: text('A hash of the prompt and the schemas.'),
    approval: Type.Optional(Approval),
    resolves,
  },
  { title: 'Decision', description: 'An item is finished, and all its intents are on their topic.' },
);
export type Decision = Static<typeof Decision>;
