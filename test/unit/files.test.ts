import { hash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { startProgress } from '../../app/terminal/progress.ts';
import { readItems } from '../../app/files/index.ts';
import { jsonRows } from '../../app/files/json-rows.ts';
import { Type } from '../../app/index.ts';
import { SeenItems } from '../../producers/seen-items.ts';

const folder = mkdtempSync(join(tmpdir(), 'intentgate-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

const schema = Type.Object({
  ticket_id: Type.String(),
  account: Type.BigInt(),
  note: Type.Optional(Type.String()),
  customer: Type.Optional(Type.Object({ zip: Type.String(), vip: Type.Optional(Type.Boolean()) })),
});

async function read(content, { name = 'items', ...options } = {}) {
  writeFileSync(join(folder, name), content);
  const rows = [];
  for await (const row of readItems(join(folder, name), { schema, ...options })) rows.push(row);
  return rows;
}
const values = async (...args) => (await read(...args)).map(({ value }) => value);

const ITEMS = [
  { ticket_id: '007', account: 9007199254740993n, note: 'a, "b";\nc', customer: { zip: '01234', vip: true } },
  { ticket_id: 'T2', account: 5 },
];
const HEADER = ['ticket_id', 'account', 'note', 'customer.zip', 'customer.vip'];
const ROWS = [
  ['007', '9007199254740993', '"a, ""b"";\nc"', '01234', 'TRUE'],
  ['T2', '5', '', '', ''],
];
const table = (rows, delimiter = ',') => `${rows.map((row) => row.join(delimiter)).join('\n')}\n`;
const CLEAN = table([HEADER, ...ROWS]);
const JSON_ITEMS = [
  '{"ticket_id":"007","account":9007199254740993,"note":"a, \\"b\\";\\nc","customer":{"zip":"01234","vip":true}}',
  '{"ticket_id":"T2","account":5}',
];

describe('the same items come from', () => {
  test.each([
    ['a clean table', CLEAN, [2, 4]],
    ['semicolons', table([HEADER, ...ROWS], ';'), [2, 4]],
    ['tabs', table([HEADER, ...ROWS], '\t'), [2, 4]],
    ['spaces after commas', table([HEADER, ...ROWS], ', '), [2, 4]],
    ['CRLF and a byte order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`, [2, 4]],
    ['no last line end', CLEAN.trimEnd(), [2, 4]],
    ['empty rows', table([[], HEADER, [',,,,'], ROWS[0], [' '], ROWS[1], []]), [4, 7]],
    ['case and spaces', table([[' Ticket ID', 'ACCOUNT ', 'Note', 'Customer.Zip', 'customer.VIP'], ...ROWS]), [2, 4]],
    ['a title', `sep=,\nThe "March" export, by account\n,,,,\n${CLEAN}`, [5, 7]],
    [
      'other columns in another order',
      table([[...HEADER, 'x'], ...ROWS.map((row) => [...row, '1'])].map((row) => row.reverse())),
      [2, 4],
    ],
    ['row numbers', table([['', ...HEADER], ...ROWS.map((row, index) => [index, ...row])]), [2, 4]],
    ['a delimiter at the end of each row', table([HEADER, ...ROWS.map((row) => [...row, ''])]), [2, 4]],
    ['two files joined', table([HEADER, ROWS[0], HEADER, ROWS[1]]), [2, 5]],
    ['JSON Lines', `\ufeff${JSON_ITEMS.join('\r\n\r\n')}`, [1, 3]],
    ['a JSON array', `[${JSON_ITEMS.join(',')}]`, [1, 1]],
    ['an indented JSON array', `[\n${JSON_ITEMS.join(',\n').replaceAll('{', '{\n  ')}\n]\n`, [2, 5]],
  ])('%s', async (_, content, lines) => {
    const rows = await read(content);
    expect(rows.map(({ value }) => value)).toEqual(ITEMS);
    expect(rows.map(({ line }) => line)).toEqual(lines);
    expect(Object.keys(rows[0].value)).toEqual(Object.keys(ITEMS[0]));
  });
});

test.each(
  [
    ['ticket_id,note\nSECRET,b', 'line 1: the header has no column account'],
    ['SECRET,5', 'line 1: this is neither JSON nor a header'],
    ['ticket_id,account,Ticket ID\n', 'line 1: columns 1 and 3 both hold ticket_id'],
    [`${CLEAN}T3,5,SECRET, more,,\n`, 'line 5: the row has 6 cells where the table has 5'],
    [`${CLEAN}SECRET,5\n`, 'line 5: the row has 2 cells where the table has 5'],
    [`${CLEAN}T3,5,"SECRET,,\nT4,5,,,\n`, 'line 5: a quote is opened and never closed'],
    [`${CLEAN}T3,5,"SECRET,,\nT4,5,"b",,\n`, 'line 5: a cell has a stray quote'],
    [`${CLEAN}T3,5,"${'a'.repeat(2 ** 21)}`, 'line 5: the row is over 1 MiB'],
    [`${CLEAN}T3,SECRET,,,\n`, 'line 5: account must be a whole number'],
    [`${CLEAN}T3,9.0072E+15,,,\n`, 'line 5: account has an exponent'],
    [`${CLEAN}T3,5,,1,SECRET\n`, 'line 5: customer.vip must be true or false'],
    ['ticket_id,account,\na,5,SECRET', 'line 2: column 3 has a value and no heading'],
    [Buffer.from(`${CLEAN}T3,5,café,,\n`, 'latin1'), 'items is not UTF-8'],
    [Buffer.from(`\ufeff${CLEAN}`, 'utf16le'), 'items is not UTF-8'],
    ['{}\n{"a":SECRET}\n{}', 'line 2: this is not valid JSON'],
    ['{}\n{"a":"SECRET\n{}', 'line 2: a string is not closed'],
    ['{}\n{"a":1\n{}', 'line 2: the item that starts here lacks a closing bracket'],
    [`{}\n${'{'.repeat(9 * 2 ** 20)}`, 'line 2: the item that starts here is over 1 MiB'],
    ['[{},\n{}', 'line 1: the array is never closed'],
  ].map(([content, message]) => ({ content, message })),
)('$message, and no value is quoted', async ({ content, message }) => {
  const error = await read(content).catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain('SECRET');
});

describe('a cell', () => {
  const cell = async (type, text, { delimiter = ';', ...options } = {}) => {
    const content = `n${delimiter}value\n1${delimiter}"${text.replaceAll('"', '""')}"`;
    return (await values(content, { schema: Type.Object({ n: Type.Integer(), value: type }), ...options }))[0].value;
  };
  const nullable = (type) => Type.Union([type, Type.Null()]);
  const limit = Type.Union([Type.Literal('all'), Type.Integer()]);

  test.each(
    [
      ['1,5', 1.5, Type.Number()],
      ['0.125', 0.125, Type.Number()],
      ['-1.234,50', -1234.5, Type.Number()],
      ['1,234.50', 1234.5, Type.Number()],
      ['1 234 567', 1_234_567, Type.Integer()],
      ['12.0', 12, Type.Integer()],
      ['007', 7, Type.Integer()],
      ['1e-3', 0.001, Type.Number()],
      ['1.234', 1.234, Type.Number(), { delimiter: ',' }],
      ['1.234', 1.234, Type.Number(), { decimal: '.' }],
      ['1.234', 1234, Type.Number(), { decimal: ',' }],
      ['No', false, Type.Boolean()],
      ['', null, nullable(Type.Integer())],
      ['', '', Type.String()],
      ['null', 'null', nullable(Type.String())],
      ['["a"]', ['a'], Type.Array(Type.String())],
      ['all', 'all', limit],
      ['3', 3, limit],
    ].map(([text, value, type, options]) => ({ text, value, type, options })),
  )('$text is $value', async (each) => {
    expect(await cell(each.type, each.text, each.options)).toEqual(each.value);
  });

  test.each([
    ['1.234', '--decimal', Type.Number()],
    ['1,234', '--decimal', Type.Number()],
    ['12.000', '--decimal', Type.Integer()],
    ['1,23,4', 'must be a number', Type.Number()],
    ['1.5', 'must be a whole number', Type.Integer()],
    ['12', 'could be string or integer', Type.Union([Type.String(), Type.Integer()])],
  ])('%s is not guessed at', async (text, message, type) => {
    await expect(cell(type, text)).rejects.toThrow(message);
  });
});

test('what is left out is named, and a label is split off', async () => {
  const notes = [];
  const options = { schema: Type.Object({ text: Type.String() }), labels: ['category'], onNote: (n) => notes.push(n) };
  const expected = [{ value: { text: 'a' }, labels: ['1'] }];
  expect(await read('Export\ntext,Category,agent\na,1,b', options)).toMatchObject(expected);
  expect(notes).toEqual([expect.stringContaining('line 2'), expect.stringContaining('no such field: agent')]);
  expect(await read('{"text":"a","category":1}', options)).toEqual([{ line: 1, ...expected[0] }]);
});

test('a table of one column has no delimiter, and a record takes any column', async () => {
  expect(await values('text\na, b; c', { schema: Type.Object({ text: Type.String() }) })).toEqual([
    { text: 'a, b; c' },
  ]);
  expect(await values('a;b\n1;2', { schema: Type.Record(Type.String(), Type.Integer()) })).toEqual([{ a: 1, b: 2 }]);
});

test('characters, line ends and quoted cells survive the joins between reads', async () => {
  // A row of 19 bytes, which is prime, so the joins fall at each place in it.
  const count = 70_000;
  const rows = await read(`ticket_id,account\r\n${'"🙁\r\né""xy",12\r\n'.repeat(count)}`);
  expect(rows).toHaveLength(count);
  expect(new Set(rows.map(({ value }) => value.ticket_id))).toEqual(new Set(['🙁\né"xy']));
  expect(rows.at(-1).line).toBe(2 * count);
});

test('JSON gives the same values wherever it is cut', async () => {
  const item = fc.dictionary(
    fc.constantFrom('a', '"]', '\\'),
    fc.jsonValue({ maxDepth: 2 }).filter((value) => !/\d{16}/.test(JSON.stringify(value))),
  );
  const property = fc.asyncProperty(
    fc.array(item),
    fc.boolean(),
    fc.integer({ min: 1, max: 9 }),
    async (items, asArray, size) => {
      const text = asArray ? JSON.stringify(items, null, 1) : items.map((each) => JSON.stringify(each)).join('\n');
      async function* pieces() {
        for (let at = 0; at < text.length; at += size) yield text.slice(at, at + size);
      }
      const found = [];
      for await (const rows of jsonRows(pieces(), false)) found.push(...rows.map(({ value }) => value));
      expect(JSON.stringify(found)).toBe(JSON.stringify(items));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test('ids are remembered as their table grows', () => {
  const seen = new SeenItems();
  const digests = Array.from({ length: 40_000 }, (_, n) => hash('sha256', String(n)));
  expect(digests.filter((id, line) => seen.see(id, id, line).count !== 1)).toEqual([]);
  const again = digests.map((id) => seen.see(id, digests[0], 0));
  expect(again.filter(({ count, firstLine }, line) => count !== 2 || firstLine !== line)).toEqual([]);
  expect(again.filter(({ sameContent }) => sameContent)).toHaveLength(1);
});

test.each([true, false])('progress shows only on a terminal (%s)', (isTTY) => {
  const written = [];
  vi.stubEnv('TERM', 'xterm');
  const bar = startProgress('Sending', 2000, { isTTY, columns: 80, write: (text) => written.push(text) });
  vi.unstubAllEnvs();
  bar.end();
  expect(written).toEqual(isTTY ? [expect.stringMatching(/Sending ░+ 0 of 2,000$/), '\r\x1b[2K'] : []);
});
