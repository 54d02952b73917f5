import { Type, type Static } from '@sinclair/typebox';
import { envelope, instant, text } from './common.ts';

const offsets = (description: string) => Type.Record(Type.String(), Type.Integer(), { description });

export const DigestBatch = Type.Object(
  {
    ...envelope,
    previous: Type.Optional(text('The id of the batch before. The first batch of a pipeline has none.')),
    topicId: Type.Optional(text('The ids of the cluster and topic that it was written to. Its offsets fit no copy.')),
    digests: text('A line for each digest that has changed since that batch: keyed hashes and offsets.'),
    checkpoints: Type.Optional(offsets('By partition: this batch and those before it cover every record below.')),
    reached: offsets('By partition: this batch and those before it say nothing of any record from here on.'),
    contract: Type.Optional(
      Type.Object(
        {
          hash: text('As on decisions and holds.'),
          firstSeen: instant('When a decider first published it.'),
          model: Type.String(),
          instructions: Type.String(),
          request: text('JSON text: the fixed part of each request.'),
          schemas: text('JSON text: the schemas of the decision and of the tools’ inputs.'),
          samplePrompts: Type.Optional(text('JSON text: what prompt writes for sample items.')),
        },
        { description: 'What a contract hash stands for. Such a record has no digests, and is in no chain.' },
      ),
    ),
  },
  { title: 'DigestBatch', description: 'Part of what Redis holds, from which a wiped Redis is restored.' },
);
export type DigestBatch = Static<typeof DigestBatch>;
