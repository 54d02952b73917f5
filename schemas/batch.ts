import { Type, type Static } from '@sinclair/typebox';
import { oneOf } from './codes.ts';
import { count, envelope, instant, text, Usage } from './common.ts';

const dollars = (description: string) => Type.Optional(Type.Number({ description: `US dollars. ${description}` }));

export const BatchEnding = Type.Object({
  time: instant('When the decider learned of the end.'),
  how: oneOf(
    ['collected', 'not_created', 'in_doubt', 'missing'],
    'Its results were read, the API did not make it, its id never arrived, or the API no longer has it.',
  ),
  answers: count('The requests that succeeded.'),
  usage: Usage,
  cost: dollars('For a batch that is in doubt or missing, this is its estimate. Absent if the price is not known.'),
});
export type BatchEnding = Static<typeof BatchEnding>;

export const Batch = Type.Object(
  {
    ...envelope,
    name: text('The same in every record of one batch. Later records add to the earlier ones.'),
    topic: text('The source.'),
    partition: Type.Integer(),
    from: text('The first offset that the batch covers.'),
    until: text('The offset after the last one that it covers.'),
    latestTimestamp: Type.Number({ description: 'Of the records covered. It tells them from a re-created topic’s.' }),
    contract: text('The contract that the requests were made under.'),
    maxTokens: count('Their output budget.'),
    requests: count('Records that were finished, answered, invalid or repeated have no request.'),
    cached: Type.Boolean({ description: 'Whether the requests use the prompt cache.' }),
    since: instant('When its first item began to wait.'),
    estimate: dollars('What counts towards the spend cap until the batch ends.'),
    batchId: Type.Optional(text('The API’s id. The first record is written before there is one.')),
    dropped: Type.Optional(Type.Boolean({ description: 'A deploy changed the question, so it was cancelled.' })),
    ending: Type.Optional(BatchEnding),
  },
  { title: 'Batch', description: 'A Message Batch that a decider has sent for a range of a source’s offsets.' },
);
export type Batch = Static<typeof Batch>;
