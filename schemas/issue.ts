import { Type, type Static } from '@sinclair/typebox';

export const Issue = Type.Object(
  {
    path: Type.String({
      description: 'Where, in names that the schema declares; * stands for any index or other name.',
    }),
    code: Type.String({ description: 'The keyword or check that failed, such as required or maxLength.' }),
  },
  { description: 'What was wrong, without the data.' },
);
export type Issue = Static<typeof Issue>;
