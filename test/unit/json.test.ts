import { expect, test } from 'vitest';
import { stringifyJson } from '../../src/core/json.ts';

test('values are written the same before and after the first bigint', () => {
  const plain = { at: new Date(0), none: undefined, list: [null, 1.5, 'é"'] };
  const write = () => [plain, { ...plain, ids: [{ id: 2n ** 63n }] }, -(2n ** 63n)].map((each) => stringifyJson(each));
  const members = '"at":"1970-01-01T00:00:00.000Z","list":[null,1.5,"é\\""]';
  const expected = [`{${members}}`, `{${members},"ids":[{"id":9223372036854775808}]}`, '-9223372036854775808'];
  expect([write(), write()]).toEqual([expected, expected]);
});
