import { Type, type Static } from '@sinclair/typebox';
import { envelope, text } from './common.ts';

const offsets = (description: string) => Type.Record(Type.String(), Type.Integer(), { description });

export const DigestBatch = Type.Object(
  {
    ...envelope,
    previous: Type.Optional(text('The id of the batch before. The first batch of a pipeline has none.')),
    digests: text('A line for each digest that has changed since that batch: keyed hashes and offsets.'),
    checkpoints: Type.Optional(offsets('By partition: this batch and those before it cover every record below.')),
    reached: offsets('By partition: this batch and those before it say nothing of any record from here on.'),
  },
  { title: 'DigestBatch', description: 'Part of what Redis holds, from which a wiped Redis is restored.' },
);
export type DigestBatch = Static<typeof DigestBatch>;
