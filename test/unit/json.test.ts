import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseJson, stringifyJson } from '../../src/core/json.ts';

test('values are written the same before and after the first bigint', () => {
  const plain = { at: new Date(0), none: undefined, list: [null, 1.5, 'é"'] };
  const write = () => [plain, { ...plain, ids: [{ id: 2n ** 63n }] }, -(2n ** 63n)].map((each) => stringifyJson(each));
  const members = '"at":"1970-01-01T00:00:00.000Z","list":[null,1.5,"é\\""]';
  const expected = [`{${members}}`, `{${members},"ids":[{"id":9223372036854775808}]}`, '-9223372036854775808'];
  expect([write(), write()]).toEqual([expected, expected]);
});

test.for([
  ['9007199254740991', 9_007_199_254_740_991],
  ['[-9007199254740993.00, 9007199254740993]', [-9_007_199_254_740_993n, 9_007_199_254_740_993n]],
  ['[0.12345678901234567, 12345678901234567.5, 12345678901234567e2, 1e-0000000000000001]', undefined],
  ['{"12345678901234567": "\\" 12345678901234567 \\\\"}', undefined],
  ['{"a": 12345678901234567, "a": 1, "b": 1, "b": 12345678901234567}', { a: 1, b: 12_345_678_901_234_567n }],
])('%s is read exactly', ([text, expected = JSON.parse(text)]) => {
  expect(parseJson(text)).toEqual(expected);
});

test('a member named __proto__ stays a member beside a long integer', () => {
  const value = parseJson('{"__proto__": {"id": 12345678901234567}}');
  expect([Object.entries(value), value.id]).toEqual([[['__proto__', { id: 12_345_678_901_234_567n }]], undefined]);
});

test('any data with long integers is read as it was written', () => {
  const long = fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n });
  const text = fc.array(fc.constantFrom('"', '\\', ' ', ':', 'e', '12345678901234567')).map((parts) => parts.join(''));
  const { data } = fc.letrec((tie) => ({
    data: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(long, text, fc.double({ min: 0, max: 1e15, noNaN: true })),
      fc.array(tie('data')),
      fc.dictionary(text, tie('data')),
    ),
  }));
  fc.assert(
    fc.property(data, (value) => {
      expect(parseJson(stringifyJson(value))).toEqual(value);
    }),
    { seed: 1 },
  );
});
