import { Type, type Static } from '@sinclair/typebox';
import { Code, oneOf } from './codes.ts';
import { envelope, instant, itemRef, Lane, Origin, resolves, shown, Stage, step, Tally, text } from './common.ts';
import { Issue } from './issue.ts';

export const Hold = Type.Object(
  {
    ...envelope,
    code: Code,
    stage: Stage,
    tool: Type.Optional(Type.String()),
    issues: Type.Array(Issue),
    origin: Origin,
    preview: Type.Unknown({ description: 'The fields listed in show, and the type and length of the rest.' }),
    shown,
    sealed: text('The original key, headers and value, and the journal: deflated JSON under AES-256-GCM.'),
    dropped: Type.Optional(
      Type.Array(oneOf(['answers', 'original']), { description: 'What was left out so that the hold fits its topic.' }),
    ),
    itemRef,
    idRef: Type.Optional(text('A keyed hash of the item’s own id, by which the hold is found from that id.')),
    earlierRef: Type.Optional(text('With id_reused: the itemRef of the item that had the id first.')),
    fingerprint: Type.Optional(text('A keyed hash of the item’s content.')),
    lane: Type.Optional(Lane),
    step,
    contract: Type.Optional(text('A hash of the prompt and the schemas.')),
    ...Type.Partial(Tally).properties,
    callsHash: Type.Optional(text('A keyed hash of the calls that an approval would release.')),
    expiresAt: Type.Optional(instant('When an unanswered approval becomes a dead letter.')),
    intent: Type.Optional(
      Type.Object({
        id: Type.String(),
        turnHash: Type.String(),
        index: Type.Optional(Type.Integer()),
        idempotencyKey: Type.String(),
      }),
    ),
    resolves,
  },
  { title: 'Hold', description: 'A dead letter or an approval request.' },
);
export type Hold = Static<typeof Hold>;
