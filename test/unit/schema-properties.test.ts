import { Type, type TSchema } from '@sinclair/typebox';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { schemaRefusal } from '../../testing/simulator/index.ts';
import { isObject, stringifyJson } from '../../src/core/json.ts';
import { compileChecker } from '../../src/core/schema/checker.ts';
import { compileWithAjv } from '../../src/core/schema/engine-ajv.ts';
import { compileWithTypeBox } from '../../src/core/schema/engine-typebox.ts';
import { toJsonSchema } from '../../src/core/schema/plain.ts';
import { preview } from '../../src/core/schema/preview.ts';
import { readRoot } from '../../src/core/schema/tree.ts';
import { toWire } from '../../src/core/schema/wire.ts';

const RUNS = { seed: 7, numRuns: 300 };
const MARKER = 'zq9marker';

/** A schema, and values that have its shape and declared names only. They may still break its bounds. */
interface Case {
  schema: TSchema;
  values: fc.Arbitrary<unknown>;
}

const some = <Model extends Record<string, fc.Arbitrary<unknown>>>(model: Model) =>
  fc.record(model, { requiredKeys: [], noNullPrototype: true });
const small = fc.integer({ min: 0, max: 3 });
const strings = fc.constantFrom('', 'a', 'ab', 'b', 'abc', '😀', 'é😀', 'a@example.com', '2024-02-29', '/a');
const numbers = fc.constantFrom(-1, 0, 1, 2, 3, 4, 0.5, 2.5);
const numberBounds = some({
  minimum: small,
  exclusiveMaximum: fc.constantFrom(2, 5),
  multipleOf: fc.constantFrom(0.5, 2),
});
const stringBounds = fc.oneof(
  some({ minLength: small, maxLength: small }),
  some({ pattern: fc.constantFrom('^a', '^.$', '\\p{L}', '^(?!a)', '\\bab', '(a)\\1|b', '^.{0,500}$') }),
  some({ format: fc.constantFrom('email', 'date', 'json-pointer') }),
  some({ enum: fc.constant(['a', 'b', 1]), not: fc.constant({ const: 'a' }) }),
);

const scalar: fc.Arbitrary<Case> = fc.oneof(
  stringBounds.map((bounds) => ({ schema: Type.String(bounds as object), values: strings })),
  numberBounds.map((bounds) => ({ schema: Type.Number(bounds as object), values: numbers })),
  numberBounds.map((bounds) => ({ schema: Type.Integer(bounds as object), values: numbers })),
  fc.subarray(['a', 'ab', 2, true], { minLength: 1 }).map((options) => ({
    schema: Type.Union(options.map((option) => Type.Literal(option))),
    values: fc.constantFrom(...options),
  })),
  fc.constantFrom<Case>(
    { schema: Type.Boolean(), values: fc.boolean() },
    { schema: Type.Null(), values: fc.constant(null) },
    { schema: Type.Unsafe({ type: ['string', 'null'], maxLength: 2 }), values: fc.option(strings) },
  ),
);

function objectOf(
  member: fc.Arbitrary<Case>,
  names: string[],
  options: fc.Arbitrary<object> = fc.constant({}),
): fc.Arbitrary<Case> {
  const fields = fc
    .dictionary(fc.constantFrom(...names), fc.tuple(member, fc.boolean()), { minKeys: 1, maxKeys: 3 })
    .map(Object.entries<[Case, boolean]>);
  return fc.tuple(fields, options).map(([entries, keywords]) => ({
    schema: Type.Object(
      Object.fromEntries(
        entries.map(([name, [{ schema }, required]]) => [name, required ? schema : Type.Optional(schema)]),
      ),
      keywords,
    ),
    values: fc.record(Object.fromEntries(entries.map(([name, [{ values }]]) => [name, values])), {
      requiredKeys: entries.filter(([, [, required]]) => required).map(([name]) => name),
      noNullPrototype: true,
    }),
  }));
}

let definitions = 0;

function caseOf(depth: number): fc.Arbitrary<Case> {
  if (depth === 0) return scalar;
  const inner = caseOf(depth - 1);
  const pair = fc.tuple(inner, inner);
  const objectKeywords = fc.oneof(
    fc.constant({}),
    some({ additionalProperties: fc.constant(false), maxProperties: small }),
  );
  const [left, right] = [objectOf(inner, ['a', 'b']), objectOf(inner, ['c', 'd'])];
  const either = ([one, two]: [Case, Case]) => ({
    schema: Type.Union([one.schema, two.schema]),
    values: fc.oneof(one.values, two.values),
  });
  const both = ([one, two]: [Case, Case]) => ({
    schema: Type.Intersect([one.schema, two.schema]),
    values: fc.tuple(one.values, two.values).map((halves) => Object.assign({}, ...halves)),
  });
  return fc.oneof(
    scalar,
    { weight: 2, arbitrary: objectOf(inner, ['a', 'b', 'c/~'], objectKeywords) },
    fc
      .tuple(inner, some({ minItems: small, maxItems: small, uniqueItems: fc.boolean() }))
      .map(([{ schema, values }, bounds]) => ({
        schema: Type.Array(schema, bounds as object),
        values: fc.array(values, { maxLength: 3 }),
      })),
    pair.map(([one, two]) => ({
      schema: Type.Tuple([one.schema, two.schema]),
      values: fc.tuple(one.values, two.values),
    })),
    pair.map(either),
    pair.map((cases) => ({ ...either(cases), schema: Type.Unsafe({ oneOf: cases.map(({ schema }) => schema) }) })),
    fc.tuple(left, fc.oneof(right, fc.tuple(right, right).map(either))).map(both),
    inner.map(({ schema, values }) => {
      const name = `D${definitions++}`;
      return {
        schema: Type.Unsafe({ $defs: { [name]: { $anchor: name, allOf: [schema] } }, $ref: `#${name}` }),
        values,
      };
    }),
  );
}

/** The value with one part replaced by the marker, or with the marker as a new name. */
function altered(value: unknown): fc.Arbitrary<unknown> {
  const here = fc.constantFrom<unknown>(MARKER, { [MARKER]: MARKER }, [MARKER], null, 7);
  if (typeof value !== 'object' || value === null) return here;
  const put = (name: string, member: unknown) =>
    Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [name]: member });
  const inside = Object.entries(value).map(([name, member]) => altered(member).map((changed) => put(name, changed)));
  return fc.oneof(here, fc.constant(put(Array.isArray(value) ? String(value.length) : MARKER, MARKER)), ...inside);
}

function hasMarkerName(value: unknown): boolean {
  if (isObject(value) && MARKER in value) return true;
  return typeof value === 'object' && value !== null && Object.values(value).some(hasMarkerName);
}

const trials = objectOf(caseOf(2), ['a', 'b']).chain(({ schema, values }) =>
  fc.record({
    schema: fc.constant(schema),
    shaped: fc.array(values, { minLength: 8, maxLength: 8 }),
    changed: fc.array(values.chain(altered), { minLength: 8, maxLength: 8 }),
  }),
);

/** Ajv as it comes, on the schema as written: it shares none of the product's rewriting. */
const stock = formats.default(new Ajv2020({ strict: false, logger: false, validateSchema: false }));
function stockVerdict(schema: object) {
  const modern = JSON.stringify(schema).replaceAll('"items":[', '"prefixItems":[');
  return stock.compile(JSON.parse(modern));
}

function tally() {
  const counts = { yes: 0, no: 0 };
  return { counts, count: (verdict: boolean) => counts[verdict ? 'yes' : 'no']++ };
}

it('gives the same verdicts and issues by TypeCompiler as by Ajv', () => {
  const { counts, count } = tally();
  fc.assert(
    fc.property(trials, ({ schema, shaped, changed }) => {
      const byTypeBox = compileWithTypeBox(readRoot(schema));
      fc.pre(byTypeBox !== undefined);
      const byAjv = compileWithAjv(readRoot(schema));
      const plain = toJsonSchema(schema);
      for (const kind of ['answer', 'data'] as const) {
        const [typed, untyped] = [compileChecker(schema, kind), compileChecker(plain, kind)];
        for (const value of [...shaped, ...changed]) expect(typed.check(value)).toEqual(untyped.check(value));
      }
      for (const value of [...shaped, ...changed]) {
        expect(byTypeBox(value)).toBe(byAjv(value));
        count(byAjv(value));
      }
    }),
    RUNS,
  );
  expect(Math.min(counts.yes, counts.no)).toBeGreaterThan(500);
});

it('gives data the JSON Schema verdict, and answers the same with objects closed', () => {
  const { counts, count } = tally();
  fc.assert(
    fc.property(trials, ({ schema, shaped, changed }) => {
      const isValid = stockVerdict(schema);
      const [data, answer] = [compileChecker(schema, 'data'), compileChecker(schema, 'answer')];
      for (const value of [...shaped, ...changed]) {
        const checked = data.check(value);
        expect(checked.ok).toBe(isValid(value));
        // The catch-all code would mean that the engine found a fault which could not be named.
        if (!checked.ok) expect(checked.issues).not.toContainEqual({ path: '', code: 'schema' });
        if (!checked.ok || hasMarkerName(value)) expect(answer.check(value).ok).toBe(false);
        count(checked.ok);
      }
      // In a union, a value may fit another branch than its own only by being open.
      if (/"(any|one)Of"/.test(JSON.stringify(schema))) return;
      for (const value of shaped) expect(answer.check(value).ok).toBe(isValid(value));
    }),
    RUNS,
  );
  expect(Math.min(counts.yes, counts.no)).toBeGreaterThan(500);
});

it('sends a schema inside the subset, the same each time, that allows all that the gate allows', () => {
  const { counts, count } = tally();
  fc.assert(
    fc.property(trials, ({ schema, shaped, changed }) => {
      const wire = toWire(schema);
      for (const { message } of wire.problems) expect(message).toMatch(/^no value can fit/);
      const answer = compileChecker(schema, 'answer');
      const allowed = [...shaped, ...changed].filter((value) => answer.check(value).ok);
      count(wire.problems.length === 0);
      if (wire.problems.length > 0) return;
      expect(schemaRefusal(wire.schema)).toBeUndefined();
      expect(JSON.stringify(toWire(toJsonSchema(schema)))).toBe(JSON.stringify(wire));
      const onWire = stockVerdict(wire.schema);
      expect(allowed.filter((value) => !onWire(value))).toEqual([]);
      // Nothing is weakened in silence: with no keyword kept back, the two forms agree.
      if (wire.localOnly.length === 0)
        expect([...shaped, ...changed].filter((value) => onWire(value))).toEqual(allowed);
    }),
    RUNS,
  );
  expect(counts.yes).toBeGreaterThan(200);
});

it('keeps values and invented names out of issues and previews', () => {
  const { counts, count } = tally();
  fc.assert(
    fc.property(trials, ({ schema, changed }) => {
      const checkers = [compileChecker(schema, 'answer'), compileChecker(schema, 'data')];
      for (const value of changed) {
        const refusals = checkers.map((checker) => checker.check(value)).filter((checked) => !checked.ok);
        const held = [refusals.map(({ issues }) => issues), preview(schema, value, [MARKER, `a.${MARKER}`, 'b.z'])];
        expect(stringifyJson(held)).not.toContain(MARKER);
        expect(hasMarkerName(preview(schema, value, ['a', 'b']))).toBe(false);
        count(refusals.some(({ explanation }) => explanation.includes(MARKER)));
      }
    }),
    RUNS,
  );
  expect(counts.yes).toBeGreaterThan(300);
});
