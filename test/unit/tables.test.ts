import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { DateTime } from 'luxon';
import { afterAll, describe, expect, test } from 'vitest';
import { readItems } from '../../app/files/index.ts';
import { Type } from '../../app/index.ts';

const folder = mkdtempSync(join(tmpdir(), 'intentgate-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

async function read(fields, content, options = {}) {
  const [file, values] = [join(folder, 'items'), []];
  writeFileSync(file, content);
  for await (const { value } of readItems(file, { schema: Type.Object(fields), ...options })) values.push(value);
  return values;
}

const [text, amount] = [Type.String(), Type.Number()];
const [date, dateTime] = ['date', 'date-time'].map((format) => Type.String({ format }));

/** Reads cells as one column of a table. */
async function column(type, cells, options = {}) {
  const rows = cells.map((cell) => `x;"${cell.replaceAll('"', '""')}"`);
  return (await read({ id: text, v: type }, ['id;v', ...rows].join('\n'), options)).map(({ v }) => v);
}

describe('quotes', () => {
  const texts = async (...args) => (await read({ id: text, text }, ...args)).map((item) => item.text);

  test.each([
    ['id\ttext\na\t5" nail\nb\t"Hi" she said', ['5" nail', '"Hi" she said']],
    ['id,text\na,5" nail\nb,"""Hi\nthere"" she said"', ['5" nail', '"Hi\nthere" she said']],
    ['id,text\nT1,"Hello\nthanks, Sam"', ['Hello\nthanks, Sam']],
    ['id\ttext\na\t"two\nlines"', ['two\nlines']],
    ['id,text\na,="007"', ['007']],
    ['id,"more\nnotes",text\na,b,c', ['c']],
  ])('%j is read as written', async (content, expected) => {
    expect(await texts(content)).toEqual(expected);
  });

  test.each([
    ['id\ttext\na\t"so\n\nb\tbig: 5"', ['"so', 'big: 5"']],
    ['id\ttext\na\t"so\nb\ta 5" nail', ['"so', 'a 5" nail']],
    ['id,text\nT9,"so\nT10,big: 5"', ['"so', 'big: 5"']],
    ['text,id\n"so,T9\nbig: 5",T10', ['"so', 'big: 5"']],
  ])('%j is not merged, and the option that is named reads it', async (content, expected) => {
    await expect(texts(content)).rejects.toThrow(/line 2: .*quote.*--quotes text/);
    expect(await texts(content, { quotes: 'text' })).toEqual(expected);
  });

  test('a cell that only looks like rows can be kept whole', async () => {
    expect(await texts('id\ttext\na\t"b\nc\td"', { quotes: 'enclose' })).toEqual(['b\nc\td']);
  });

  test('merged rows are found far into a file', async () => {
    const content = `id\ttext\n${'a\t"é\né"\n'.repeat(20_000)}b\t"so\nc\t5"`;
    await expect(texts(content)).rejects.toThrow('line 40002: a quote opens');
  });
});

describe('rows that are no items', () => {
  const ITEMS = [
    { id: 'A', amount: 1.5 },
    { id: 'B', amount: 2 },
  ];

  test.each([
    ['id,amount\nA,1.5\nB,2\n,3.5', 'Line 4 is left out, as it is a total'],
    ['id;amount\nA;1,50\nB;2\nGesamt:;3,50', 'a total'],
    ['id,amount\nA,1.5\nSubtotal,1.5\nB,2\nSubtotal,2\nGrand total,3.5', 'Line 6'],
    ['id,amount\nA,1.5\nTotal,1.5\nid,amount\nB,2\nTotal,2', 'Line 6 is left out'],
    ['id,amount,tax\nA,1.5,$1\nB,2,$2\nTotal,,$3', 'a total'],
    ['```csv\nid,amount\nA,1.5\nB,2\n```', 'Markdown'],
    ['id|amount\n--|------\nA|1.5\nB|2', 'a ruler'],
    ['id,amount\nA,1.5\n\ufeff"Amount",Note,ID\n2,x,B', 'Line 3 is another header'],
  ])('%j gives its two items, with a note', async (content, note) => {
    const notes = [];
    expect(await read({ id: text, amount }, content, { onNote: (each) => notes.push(each) })).toEqual(ITEMS);
    expect(notes.join()).toContain(note);
  });

  test.each([
    ['id,note\nA,1\nB,2\nTotal,9', 'line 4: this looks like a row of totals'],
    ['id,note\nShell,100\nTotal,100\nBP,7', 'line 3: this could be an item'],
    ['id,note\nA,1\nB,2\nTotal,3\nShell,100\nTotal,100\nBP,7', 'line 6: this could be an item'],
    ['id,note\nA,x\nB,y\nExported on Monday,\nConfidential,', 'line 4: this looks like a remark'],
    ['id,note,by\nA,x,y\nby,note\nx,y', 'line 3: the header has no column id'],
  ])('%j is refused', async (content, message) => {
    await expect(read({ id: text, note: text }, content)).rejects.toThrow(message);
  });

  test('rows are kept when a later header names more fields than the first', async () => {
    const fields = { id: text, amount, note: Type.Optional(text) };
    expect(await read(fields, 'id,amount\nA,1.5\nid,amount,note\nB,2,')).toEqual(ITEMS);
  });

  test.each(['1,1\n2,2\n3,3', 'A,1\nTotal,40\nB,2', 'A,1\nB,2\nC,3', 'A,1\nB,2\n,9'])(
    '%j is three items',
    async (rows) => {
      expect(await read({ id: text, amount }, `id,amount\n${rows}`)).toHaveLength(3);
    },
  );
});

describe('a list', () => {
  const tags = Type.Array(text);

  test.each([
    ['Tags,id,tags,TAGS\na,1,,"b, c"\n,2,,', [['a', 'b, c'], []]],
    ['id,tags[1],tags.0\n1,b,a', [['a', 'b']]],
    ['id,tags\n1,a\n2,"[""b""]"', [['a'], ['b']]],
  ])('comes from %j', async (content, expected) => {
    expect((await read({ id: text, tags }, content)).map((item) => item.tags)).toEqual(expected);
  });

  test('may have objects, and is not guessed from a cell with commas or a tuple with a gap', async () => {
    const lines = Type.Array(Type.Object({ sku: text, n: amount }));
    expect(await read({ lines }, 'lines[0].sku,lines[0].n\na,2')).toEqual([{ lines: [{ sku: 'a', n: 2 }] }]);
    await expect(column(tags, ['a, b'])).rejects.toThrow('must be a JSON array');
    await expect(read({ at: Type.Tuple([amount, amount]) }, 'at,at\n,2')).rejects.toThrow('would move it');
  });
});

test.each([
  ['9.87654E+15', text, 'dropped digits'],
  ['9,9E+11', text, 'dropped digits'],
  ['9.87654E+15', amount, 'dropped digits'],
  ['1.23E+05', Type.Integer(), 'dropped digits'],
  ['#NAME?', text, 'value is lost'],
])('%s has been damaged by a spreadsheet', async (cell, type, message) => {
  await expect(column(type, [cell])).rejects.toThrow(message);
});

test('numbers may be written as accountants and programs write them', async () => {
  expect(await column(amount, ['(12.5)', '7-', '１２', '1,23,456.5', '6.02E+23'])).toEqual([
    -12.5, -7, 12, 123_456.5, 6.02e23,
  ]);
  expect(await column(Type.Integer(), ['2.400E+03', '1e+05'])).toEqual([2400, 100_000]);
  expect(await column(text, ['12E45', '1E+3'])).toEqual(['12E45', '1E+3']);
  expect(await column(Type.Union([Type.Literal('open'), Type.Literal('shut')]), ['Open'])).toEqual(['open']);
});

test.each(['123456789012345.678', '0.12345678901234567890123', '1e-400'])('%s would lose digits', async (cell) => {
  await expect(column(amount, [cell], { decimal: '.' })).rejects.toThrow('more digits than a number can keep');
});

test('a double is read however many digits it was printed with', async () => {
  const cells = ['0.30000000000000004', '0.10000000000000001', '1.000000000000000056e-01', '2.50000000000000000000'];
  expect(await column(amount, [...cells, '0e0'])).toEqual([0.1 + 0.2, 0.1, 0.1, 2.5, 0]);
});

describe('an ambiguous cell', () => {
  test.each(['Fri, 04/03/2026', 'Fri. 04/03/2026', 'Fri - 04/03/2026', '04,03,2026', '04, 03, 2026', '04//03//2026'])(
    '%s follows --date-order, and is refused without it',
    async (cell) => {
      expect(await column(date, [cell], { dateOrder: 'mdy' })).toEqual(['2026-04-03']);
      await expect(column(date, [cell])).rejects.toThrow('ambiguous');
    },
  );

  test('is settled by another of its column, above or far below', async () => {
    expect(await column(amount, ['1.234', '2,5', '3,456'])).toEqual([1234, 2.5, 3.456]);
    const days = await column(date, [...Array(8000).fill('04/03/2026'), '04/30/2026', '05/06/2026']);
    expect([days.length, days[0], ...days.slice(-2)]).toEqual([8002, '2026-04-03', '2026-04-30', '2026-05-06']);
  });

  test('is settled by another column only if its own shows nothing', async () => {
    const fields = { a: date, b: date };
    expect(await read(fields, 'a,b\n04/03/2026,30/03/2026')).toEqual([{ a: '2026-03-04', b: '2026-03-30' }]);
    const [first] = await read(fields, 'a,b\n04/03/2026,30/03/2026\n04/30/2026,01/02/2026');
    expect(first.a).toBe('2026-04-03');
  });

  test.each([
    [['04/03/2026', '05/06/2026'], /line 2: v is ambiguous.*day and month.*--date-order/],
    [['30.07.2026', '04/03/2026'], /line 3: v is ambiguous/],
    [['30/07/2026', '04/03/2026', '07/30/2026'], /line 4: v has its day and month the other way round/],
    [['30-Jul-26'], /two digits.*--date-order/],
    [['46233'], /Export the column as dates/],
    [['31/02/2026'], /not a day of the calendar/],
    [['July 2026'], /must be a date/],
    [['2026-07-30T23:30:00-05:00'], /--time-zone/],
  ])('among the dates %j is refused', async (cells, message) => {
    await expect(column(date, cells)).rejects.toThrow(message);
  });

  test('is not taken for a fraction in a comma-separated file that has decimal commas', async () => {
    await expect(read({ id: text, amount }, 'id,amount\na,1.234\nb,"2,5"')).rejects.toThrow('--decimal');
  });
});

describe('dates', () => {
  test('are read in many spellings', async () => {
    const cells = [
      '2026/7/30',
      '20260730',
      'Thursday, July 30th, 2026',
      '30-JUL-2026',
      '30 juillet 2026',
      '30. Juli 2026',
      '30 de julio de 2026',
      '2026年7月30日',
      '7/30/2026 2:05 PM',
      '2026-07-30T00:00:00Z',
    ];
    expect(await column(date, cells)).toEqual(cells.map(() => '2026-07-30'));
    expect(await column(date, ['30/Jul/26', '4.3.99'], { dateOrder: 'dmy' })).toEqual(['2026-07-30', '1999-03-04']);
    await expect(column(date, ['07/30/2026'], { dateOrder: 'dmy' })).rejects.toThrow('does not fit --date-order');
    expect(await column(Type.Union([date, Type.Null()]), ['NULL', '1 May 2026'])).toEqual([null, '2026-05-01']);
  });

  test.each([
    ['2026-07-30T14:05:00+00:00', '2026-07-30T14:05:00+00:00'],
    ['2026-07-30 14:05:00.123456+02', '2026-07-30T14:05:00.123456+02:00'],
    ['Thu, 30 Jul 2026 14:05:00 GMT', '2026-07-30T14:05:00Z'],
    ['Thu Jul 30 2026 14:05:00 GMT-0330 (Newfoundland Time)', '2026-07-30T14:05:00-03:30'],
    ['20260730T140500Z', '2026-07-30T14:05:00Z'],
    ['7/30/2026 12:05 a.m.', '2026-07-30T00:05:00-04:00', 'America/New_York'],
    ['2026-01-30', '2026-01-30T00:00:00+01:00', 'Europe/Paris'],
    ['2026-11-01 01:30 EST', '2026-11-01T01:30:00-05:00', 'America/New_York'],
  ])('%s is the instant %s', async (cell, expected, timeZone) => {
    expect(await column(dateTime, [cell], { timeZone })).toEqual([expected]);
  });

  test.each([
    ['2026-07-30 14:05', /no time zone.*--time-zone/],
    ['2026-07-30 14:05 CST', /abbreviation/],
    ['2026-07-30 14:05 PDT', /another time zone/, 'America/New_York'],
    ['2026-03-08 02:30', /skipped/, 'America/New_York'],
    ['2026-11-01 01:30', /came twice/, 'America/New_York'],
  ])('%s is no one instant', async (cell, message, timeZone) => {
    await expect(column(dateTime, [cell], { timeZone })).rejects.toThrow(message);
  });

  test('are moved to UTC for a schema that takes no offset', async () => {
    const utc = Type.String({ format: 'date-time', pattern: 'Z$' });
    expect(await column(utc, ['2026-07-30T14:05:00+02:00'])).toEqual(['2026-07-30T12:05:00Z']);
  });

  test('in any one spelling are read rightly or refused as ambiguous', async () => {
    const day = fc.integer({ min: 0, max: 20_000 }).map((days) => DateTime.utc(1990, 1, 1).plus({ days }));
    const format = fc.constantFrom('dd/MM/yyyy', 'M/d/yyyy', 'd.M.yyyy', 'yyyy.MM.dd', 'd MMM yyyy', 'MMMM d yyyy');
    const locale = fc.constantFrom('en-GB', 'de', 'fr', 'es', 'it', 'nl', 'pl');
    const property = fc.asyncProperty(
      fc.array(day, { minLength: 1, maxLength: 3 }),
      format,
      locale,
      async (days, form, locale) => {
        const found = await column(
          date,
          days.map((each) => each.toFormat(form, { locale })),
        ).catch(({ message }) => message);
        const isOpen =
          /^(dd?.MM?|M.d)\W/.test(form) &&
          !form.includes('MMM') &&
          days.every((each) => each.day <= 12) &&
          days.some((each) => each.day !== each.month);
        expect(found).toEqual(isOpen ? expect.stringContaining('ambiguous') : days.map((each) => each.toISODate()));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
