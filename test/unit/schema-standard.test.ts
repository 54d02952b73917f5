import { toStandardJsonSchema as standard } from '@valibot/to-json-schema';
import { type } from 'arktype';
import fc from 'fast-check';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { z as z3 } from 'zod/v3';
import { definePipeline, Type } from '../../app/index.ts';
import { checkPipeline } from '../../src/core/check/index.ts';
import { readResult } from '../../src/core/execute/result.ts';
import { reread } from '../../src/core/gate/admit.ts';
import { readAnswer, readCalls } from '../../src/core/gate/read.ts';
import { checkItem } from '../../src/core/item.ts';
import { copyJson, stringifyJson } from '../../src/core/json.ts';
import { compileChecker } from '../../src/core/schema/checker.ts';
import { toWire } from '../../src/core/schema/wire.ts';
import { schemaRefusal } from '../../testing/simulator/index.ts';
import { refundTool, support } from '../support/support-pipeline.ts';

const SECRET = 'zq9secret';

/** A pipeline that has one schema in all four places. */
function everywhere(schema) {
  const tools = () => [{ ...refundTool, input: schema, result: schema }];
  return definePipeline({ ...support('p'), mode: 'converse', id: undefined, item: schema, decision: schema, tools });
}
const call = (input) => ({ tool: 'refund_order', input, uses: [] });
const answer = (value) => ({ stopReason: 'end_turn', content: [{ type: 'text', text: stringifyJson(value) }] });

describe('the gate against each library', () => {
  const isOdd = (number) => number % 2 !== 0;
  const isSorted = (list) =>
    list.every((member, at) => at === 0 || stringifyJson(list[at - 1]) <= stringifyJson(member));
  const isBrief = (object) => stringifyJson(object).length % 5 !== 0;
  const numbers = fc.constantFrom(-1, 0, 1, 2, 3, 3, 1.5, 5000);
  const texts = fc.constantFrom('', 'a', 'Ab', 'ab', ' a ', 'abcd', '😀😀', 'a@example.com', SECRET);

  /** Each case is one meaning in the three libraries, with values of about the right shape. */
  const leaves = [
    {
      zod: z.int().min(0).max(3),
      valibot: v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(3)),
      ark: type('0 <= number.integer <= 3'),
      values: numbers,
    },
    {
      zod: z.number().refine(isOdd),
      valibot: v.pipe(v.number(), v.check(isOdd)),
      ark: type('number').narrow(isOdd),
      values: numbers,
    },
    { zod: z.string().max(3), valibot: v.pipe(v.string(), v.maxLength(3)), ark: type('string <= 3'), values: texts },
    { zod: z.string().regex(/^a/i), valibot: v.pipe(v.string(), v.regex(/^a/i)), ark: type(/^a/i), values: texts },
    { zod: z.email(), valibot: v.pipe(v.string(), v.email()), ark: type('string.email'), values: texts },
    {
      zod: z.string().trim().min(2),
      valibot: v.pipe(v.string(), v.trim(), v.minLength(2)),
      ark: type('string.trim').to('string >= 2'),
      values: texts,
    },
    {
      zod: z.enum(['a', 'Ab', 'abcd']),
      valibot: v.picklist(['a', 'Ab', 'abcd']),
      ark: type("'a' | 'Ab' | 'abcd'"),
      values: texts.filter((text) => text !== 'ab'),
    },
  ];
  const junk = fc.jsonValue({ maxDepth: 1 });
  const mostly = (values) => fc.oneof({ arbitrary: values, weight: 12 }, { arbitrary: junk, weight: 1 });
  const objectOf = ([a, b]) => ({
    zod: z.object({ a: a.zod, b: b.zod.optional(), c: z.number().default(1) }).refine(isBrief),
    valibot: v.pipe(
      v.object({ a: a.valibot, b: v.optional(b.valibot), c: v.optional(v.number(), 1) }),
      v.check(isBrief),
    ),
    ark: type({ a: a.ark, 'b?': b.ark, c: 'number = 1' }).narrow(isBrief),
    values: fc.record({ a: mostly(a.values), b: mostly(b.values), c: numbers }, { requiredKeys: ['a'] }),
  });
  const { object } = fc.letrec((tie) => ({
    object: fc.tuple(tie('member'), tie('member')).map(objectOf),
    member: fc.oneof(
      { maxDepth: 2 },
      { arbitrary: fc.constantFrom(...leaves), weight: 4 },
      tie('object'),
      tie('member').map((inner) => ({
        zod: z.array(inner.zod).max(2).refine(isSorted),
        valibot: v.pipe(v.array(inner.valibot), v.maxLength(2), v.check(isSorted)),
        ark: inner.ark.array().atMostLength(2).narrow(isSorted),
        values: fc.array(inner.values, { maxLength: 3 }),
      })),
      tie('member').map((inner) => ({
        zod: inner.zod.nullable(),
        valibot: v.nullable(inner.valibot),
        ark: inner.ark.or('null'),
        values: fc.option(inner.values),
      })),
    ),
  }));

  test.for(['zod', 'valibot', 'ark'])(
    'a value that %s refuses never passes, wherever the schema is used',
    (library) => {
      const counts = { refused: 0, onlyByValidator: 0, passed: 0 };
      for (const [seed, generated] of fc.sample(object, { seed: 11, numRuns: 25 }).entries()) {
        const schema = library === 'valibot' ? standard(generated.valibot) : generated[library];
        const pipeline = everywhere(schema);
        const tool = pipeline.tools.get('refund_order');
        expect(checkPipeline(pipeline).refusals).toEqual([]);
        expect(schemaRefusal(toWire(schema).schema)).toBeUndefined();
        for (const value of fc.sample(mostly(generated.values), { seed, numRuns: 40 }).map(copyJson)) {
          const own = schema['~standard'].validate(copyJson(value));
          const [item, result] = [checkItem(pipeline, value), readResult(tool, value)];
          const [decided, called] = [readAnswer(pipeline, answer(value)), readCalls(pipeline, [call(value)])];
          const outcomes = [item, result, decided, called, tool.input().recheck(value)];
          if (own.issues) {
            counts.refused++;
            if (called.issues?.some(({ code }) => code === 'refinement')) counts.onlyByValidator++;
            for (const { issues } of outcomes) expect(issues.length).toBeGreaterThan(0);
            expect(JSON.stringify(outcomes.map(({ issues }) => issues))).not.toContain(SECRET);
            continue;
          }
          expect(item.value).toEqual(own.value);
          if (called.issues) continue;
          counts.passed++;
          // What the gate publishes is the library's output, and the executor's check leaves it as it is.
          const [{ input }] = called.calls;
          expect(input).toEqual(own.value);
          expect(tool.input().recheck(copyJson(input))).toEqual({ ok: true, value: input });
        }
      }
      for (const count of Object.values(counts)) expect(count).toBeGreaterThan(50);
    },
  );
});

describe('a Standard Schema', () => {
  const later = async () => false;
  const refusalsOf = (schema) => checkPipeline(everywhere(schema)).refusals;

  test.for([
    [z.object({ a: z.string().refine(later) }), '/a', 'asynchronous'],
    [z.object({ a: z.string().transform(later) }), '/a', 'asynchronous'],
    [standard(v.objectAsync({ a: v.pipeAsync(v.string(), v.checkAsync(later)) })), '', 'asynchronous'],
    [standard(v.object({ a: v.pipe(v.string(), v.check(later)) })), '/a', 'asynchronous'],
    [type({ a: type('string').narrow(later) }), '/a', 'asynchronous'],
    [z.object({ a: z.date() }), '/a', 'JSON cannot hold'],
    [z.object({ a: z.bigint() }), '/a', 'JSON cannot hold'],
    [standard(v.object({ a: v.date() })), '/a', 'JSON cannot hold'],
    [type({ a: 'Date' }), '/a', 'JSON cannot hold'],
    [z.object({ a: z.number().default(Date.now) }), '', 'differs each time'],
    [z.object({ a: z.number().meta({ le: 3 }) }), '/a', 'looks like a check'],
    [v.object({ a: v.string() }), '', 'toStandardJsonSchema'],
    [mini.object({ a: mini.string() }), '', 'z.toJSONSchema'],
    [z3.object({ a: z3.string() }), '', 'Zod 4'],
    [{ a: z.string() }, '', 'Type.Object'],
    [Type.Object({ a: z.string() }), '/a', 'one library'],
    [{ type: 'object', properties: { a: type('string') } }, '/a', 'one library'],
  ])('is refused if the gate could not run it: %#', ([schema, path, words]) => {
    expect(refusalsOf(schema)[0]).toMatchObject({ where: 'item', path, message: expect.stringContaining(words) });
  });

  test.for(
    [
      z.object({ a: z.string().transform(Number) }),
      standard(v.object({ a: v.pipe(v.string(), v.transform(Number)) })),
      type({ a: 'string.numeric.parse' }),
    ].map((schema) => [schema]),
  )('may change an item’s types, but not those of a value that is checked again: %#', ([schema]) => {
    expect(checkItem(everywhere(schema), { a: '12' })).toEqual({ value: { a: 12 } });
    expect(refusalsOf(schema).map(({ where, path }) => `${where} ${path}`)).toEqual([
      'decision /a',
      'tool refund_order /a',
      'result of refund_order /a',
    ]);
  });

  test.for([
    [z.number().overwrite((dollars) => dollars * 100), 'transform'],
    [
      standard(
        v.pipe(
          v.number(),
          v.transform((time) => new Date(time)),
        ),
      ),
      'transform',
    ],
    [z.number().superRefine(async () => {}), 'validator_failed'],
    [type('number').narrow(() => JSON.parse(SECRET)), 'validator_failed'],
  ])('refuses a value if what `check` could not see goes wrong: %#', ([schema, code]) => {
    expect(compileChecker(schema, 'answer').check(5).issues).toEqual([{ path: '', code }]);
  });

  test('does not change an approved call when a deploy adds a default or a transform', () => {
    const approved = { calls: [call({ cents: 25_000 })] };
    const cents = z.number();
    expect(reread(everywhere(z.object({ cents, note: z.string().optional() })), approved)).toMatchObject(approved);
    for (const shape of [{ cents, times: cents.default(2) }, { cents: cents.overwrite((n) => Math.min(n, 9)) }]) {
      expect(reread(everywhere(z.object(shape)), approved)).toMatchObject({ issues: [{ code: 'changed' }] });
    }
  });

  test('gives its messages to the model, and only declared names and keywords to holds', () => {
    const schema = z.object({
      cents: z.number().max(5),
      tags: z.record(z.string(), z.number()),
      note: z
        .string()
        .superRefine((note, { addIssue }) => addIssue({ code: note, path: [note], message: `not ${note}` })),
    });
    const { issues, explanation } = compileChecker(schema, 'item').check({
      cents: 6,
      tags: { [SECRET]: '' },
      note: SECRET,
    });
    expect(issues).toEqual([
      { path: '/cents', code: 'maximum' },
      { path: '/tags/*', code: 'type' },
      { path: '/note/*', code: 'refinement' },
    ]);
    expect(explanation).toContain(`not ${SECRET}`);
  });

  test('closes and mends answers, and treats other data as its library does', () => {
    const pipeline = everywhere(z.object({ level: z.enum(['low']), count: z.coerce.number() }));
    expect(readAnswer(pipeline, answer({ level: 'LOW', count: 1 })).decision).toEqual({ level: 'low', count: 1 });
    const loose = { level: 'low', count: '1', card: SECRET };
    expect(readAnswer(pipeline, answer(loose)).issues).toHaveLength(2);
    expect(readResult(pipeline.tools.get('refund_order'), loose)).toEqual({ result: { level: 'low', count: 1 } });
  });

  test.for([
    [z.string().regex(/^a$/i), 'A'],
    [standard(v.pipe(v.string(), v.regex(/^a$/i))), 'A'],
    [standard(v.pipe(v.string(), v.isoDateTime())), '2026-01-02T03:04'],
    [z.string().startsWith('a').includes('b'), 'ab'],
    [z.emoji(), '😀'],
    [z.partialRecord(z.enum(['a', 'b']), z.int()), { a: 1 }],
  ])('is not described more narrowly than it checks: %#', ([schema, value]) => {
    const wire = toWire(schema);
    expect(wire.problems).toEqual([]);
    for (const each of [schema, wire.schema]) expect(compileChecker(each, 'answer').check(value).ok).toBe(true);
  });

  test('may say that a handler returns nothing', () => {
    const checker = compileChecker(z.void(), 'data');
    expect([undefined, 1].map((result) => checker.check(result).ok)).toEqual([true, false]);
  });

  test('may be a union of objects at the top of an input', () => {
    const kinds = ['a', 'b'].map((kind) => z.object({ kind: z.literal(kind), [kind]: z.int() }));
    const pipeline = everywhere(z.discriminatedUnion('kind', kinds));
    expect(checkPipeline(pipeline).refusals).toEqual([]);
    expect(readCalls(pipeline, [call({ kind: 'a', b: 1 })]).code).toBe('schema_invalid');
  });

  test('keeps both its refinements and later keywords after z.toJSONSchema', () => {
    const schema = mini.toJSONSchema(mini.number().check(mini.refine((number) => number !== 2)), { io: 'input' });
    schema.maximum = 3;
    expect([1, 2, 4].map((value) => compileChecker(schema, 'item').check(value).ok)).toEqual([true, false, false]);
  });
});
