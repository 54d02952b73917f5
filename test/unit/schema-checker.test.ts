import { FormatRegistry, Kind, Type, TypeRegistry } from '@sinclair/typebox';
import { describe, expect, it } from 'vitest';
import { UsageError } from '../../src/core/errors.ts';
import { parseJson } from '../../src/core/json.ts';
import { compileChecker, exceedsNesting } from '../../src/core/schema/checker.ts';
import { toJsonSchema } from '../../src/core/schema/plain.ts';

type CheckKind = 'answer' | 'data';

/** Checks by the schema as given and by its plain export, which goes to Ajv. The two must not differ. */
function check(schema: object, value: unknown, kind: CheckKind = 'answer') {
  const checked = compileChecker(schema, kind).check(value);
  expect(compileChecker(JSON.parse(JSON.stringify(toJsonSchema(schema))), kind).check(value)).toEqual(checked);
  return checked;
}

function issues(schema: object, value: unknown, kind?: CheckKind) {
  const checked = check(schema, value, kind);
  return checked.ok ? [] : checked.issues.map(({ path, code }) => `${path} ${code}`.trim());
}

function explanation(schema: object, value: unknown) {
  const checked = check(schema, value);
  return checked.ok ? '' : checked.explanation;
}

const oneOf = (...options: string[]) => Type.Union(options.map((option) => Type.Literal(option)));
const text = { type: 'string' };

describe('where TypeCompiler alone would differ from JSON Schema', () => {
  it.each<[string, object, unknown, unknown, string]>([
    ['a format', Type.String({ format: 'email' }), 'a@example.com', 'a', 'format'],
    [
      'a long address',
      Type.String({ format: 'url' }),
      'https://example.com/a',
      `http://${'a:'.repeat(200_000)}`,
      'format',
    ],
    ['a format on a number', Type.Integer({ format: 'int32' }), 5, 2 ** 31, 'format'],
    ['maxLength in code points', Type.String({ maxLength: 1 }), '😀', 'ab', 'maxLength'],
    ['minLength in code points', Type.String({ minLength: 2 }), 'ab', '😀', 'minLength'],
    ['enum on a string', Type.String({ enum: ['a'] }), 'a', 'z', 'enum'],
    ['Unsafe', Type.Unsafe({ type: 'string', enum: ['a'] }), 'a', 'z', 'enum'],
    ['a Unicode pattern', Type.String({ pattern: '^\\p{L}.$' }), 'é😀', '1a', 'pattern'],
    ['a pattern in the older syntax', Type.String({ pattern: '^a\\-b$' }), 'a-b', 'ab', 'pattern'],
    ['an expression with flags', Type.RegExp(/^ab$/gi), 'AB', 'abc', 'pattern'],
    ['a decimal step', Type.Number({ multipleOf: 0.01 }), 19.99, 19.995, 'multipleOf'],
    ['not', Type.String({ not: { const: 'a' } }), 'b', 'a', 'not'],
    ['a bound on a union', Type.Union([Type.String(), Type.Null()], { maxLength: 1 }), null, 'ab', 'maxLength'],
    ['nullable', Type.String({ nullable: true }), null, 1, 'type'],
    ['a name that objects inherit', Type.Object({ constructor: Type.Optional(Type.String()) }), {}, [], 'type'],
    ['a control character', Type.Literal('a\nb'), 'a\nb', 'ab', 'const'],
    [
      'unique objects',
      Type.Array(Type.Any(), { uniqueItems: true }),
      [{ valueOf: 1 }, {}],
      [
        { a: 1, b: 2 },
        { b: 2, a: 1 },
      ],
      'uniqueItems',
    ],
    ['a tuple', Type.Tuple([Type.String(), Type.Null()]), ['a', null], ['a', null, 1], 'maxItems'],
    ['a map', Type.Record(Type.String(), Type.Integer({ minimum: 1 })), { a: 1 }, { a: 0 }, '/* minimum'],
    [
      'nested schemas for other properties',
      Type.Object(
        {},
        { additionalProperties: Type.Object({}, { additionalProperties: Type.Integer({ minimum: 1 }) }) },
      ),
      { a: { b: 1 } },
      { a: { b: 0 } },
      '/*/* minimum',
    ],
  ])('%s', (_, schema, good, bad, issue) => {
    for (const kind of ['answer', 'data'] as const) {
      expect(check(schema, good, kind)).toEqual({ ok: true, value: good });
      expect(issues(schema, bad, kind)).toEqual([issue]);
    }
  });

  it('honours formats and kinds that the author registered, and registers no format itself', () => {
    FormatRegistry.Set('sku', (value) => value.startsWith('SKU-'));
    TypeRegistry.Set('Even', (_, value) => Number(value) % 2 === 0);
    const schema = Type.Object({
      sku: Type.String({ format: 'sku' }),
      count: Type.Unsafe({ [Kind]: 'Even', type: 'integer' }),
      mail: Type.String({ format: 'email' }),
    });
    expect(issues(schema, { sku: 'SKU-1', count: 2, mail: 'a@example.com' })).toEqual([]);
    expect(issues(schema, { sku: '1', count: 1, mail: 'a@example.com' })).toEqual(['/sku format', '/count kind']);
    expect([...FormatRegistry.Entries().keys()]).toEqual(['sku']);
  });
});

describe('closing', () => {
  const a = Type.Object({ a: Type.String() });
  const b = Type.Object({ b: Type.String() });

  it('closes answers, and data only where the author does', () => {
    expect(issues(a, { a: '', z: 1 }, 'answer')).toEqual(['/* additionalProperties']);
    expect(issues(a, { a: '', z: 1 }, 'data')).toEqual([]);
    expect(issues({ ...a, additionalProperties: false }, { a: '', z: 1 }, 'data')).toEqual(['/* additionalProperties']);
    expect(issues(Type.Intersect([a, b], { unevaluatedProperties: false }), { a: '', b: '', z: 1 }, 'data')).toEqual([
      '/* additionalProperties',
    ]);
  });

  it('lets the parts of an intersection share their names, at every depth', () => {
    const both = Type.Intersect([Type.Object({ in: a }), Type.Object({ in: b })]);
    expect(issues(both, { in: { a: '', b: '' } })).toEqual([]);
    expect(issues(both, { in: { a: '', b: '', z: 1 } })).toEqual(['/in/* additionalProperties']);
  });

  it('does not let the branches of a union share theirs', () => {
    expect(issues(Type.Union([a, b]), { b: '' })).toEqual([]);
    expect(issues(Type.Union([a, b]), { a: '', b: '' })).toEqual(['/* additionalProperties']);
  });

  it('closes a definition according to each place that uses it', () => {
    const base = { $ref: '#/definitions/base' };
    const schema = {
      type: 'object',
      properties: { plain: base, extended: { allOf: [base, { properties: { b: text } }] } },
      definitions: { base: { type: 'object', properties: { a: text } } },
    };
    expect(issues(schema, { extended: { a: '', b: '' } })).toEqual([]);
    expect(issues(schema, { plain: { a: '', b: '' } })).toEqual(['/plain/* additionalProperties']);
  });

  it('follows recursive types, and keeps two modules with the same names apart', () => {
    const tree = Type.Recursive((self) => Type.Object({ children: Type.Array(self) }));
    expect(issues(tree, { children: [{ children: [], z: 1 }] })).toEqual(['/children/*/* additionalProperties']);
    const imported = (id: typeof a | typeof b) =>
      Type.Module({ Id: id, Row: Type.Array(Type.Ref('Id')) }).Import('Row');
    const schema = Type.Object({ one: imported(a), two: imported(b) });
    expect(issues(schema, { one: [{ a: '' }], two: [{ b: '' }] })).toEqual([]);
    expect(issues(schema, { one: [], two: [{ a: '' }] }, 'data')).toEqual(['/two/*/b required']);
  });

  it('counts names that only a condition declares', () => {
    const schema = parseJson(`{"type": "object", "properties": {"pay": {"enum": ["card", "cash"]}},
      "if": {"properties": {"pay": {"const": "card"}}},
      "then": {"properties": {"last4": {"type": "string"}}, "required": ["last4"]}}`) as object;
    expect(issues(schema, { pay: 'card', last4: '0000' })).toEqual([]);
    expect(issues(schema, { pay: 'card' })).toEqual(['if']);
  });

  it('leaves maps and unknown values open, and takes a bare root object to mean no arguments', () => {
    const schema = { type: 'object', properties: { map: { type: 'object' }, any: {} } };
    expect(issues(schema, { map: { x: { y: 1 } }, any: { z: 1 } })).toEqual([]);
    expect(issues({ type: 'object' }, { z: 1 })).toEqual(['/* additionalProperties']);
  });

  it('treats __proto__ in a value as one more name', () => {
    const value = parseJson('{"a": "", "__proto__": 5, "n": 1}');
    expect(issues(Type.Object({ a: Type.String(), n: Type.Number() }), value)).toEqual(['/* additionalProperties']);
    const converted = check(Type.Record(Type.String(), Type.BigInt()), parseJson('{"__proto__": 5}'), 'data');
    expect(converted.ok && Object.entries(converted.value as object)).toEqual([['__proto__', 5n]]);
  });
});

describe('mending', () => {
  const schema = Type.Object({ steps: Type.Array(Type.Object({ action: oneOf('refund', 'decline') })) });

  it('mends the case of an answer in a copy, and never that of data', () => {
    const value = { steps: [{ action: 'Refund' }] };
    expect(check(schema, value)).toEqual({ ok: true, value: { steps: [{ action: 'refund' }] } });
    expect(value).toEqual({ steps: [{ action: 'Refund' }] });
    expect(issues(schema, value, 'data')).toEqual(['/steps/*/action enum']);
  });

  it('does not guess between two options, or change a value that is valid as it is', () => {
    expect(issues(oneOf('mb', 'MB'), 'Mb')).toEqual(['enum']);
    expect(issues(Type.Union([Type.Object({ u: oneOf('mb') }), Type.Object({ u: oneOf('MB') })]), { u: 'Mb' })).toEqual(
      ['enum'],
    );
    expect(check(Type.Union([Type.Literal('none'), Type.String()]), 'None')).toEqual({ ok: true, value: 'None' });
  });

  it('drops undefined properties and refuses what JSON would change', () => {
    const optional = Type.Object({ at: Type.Optional(Type.Object({})) });
    expect(check(optional, { at: undefined, z: undefined })).toStrictEqual({ ok: true, value: {} });
    expect(issues(optional, { at: new Date(0) })).toEqual(['/at type']);
  });
});

describe('issues', () => {
  const command = Type.Union([
    Type.Object({ kind: Type.Literal('pay'), cents: Type.Integer({ minimum: 1 }), to: Type.String() }),
    Type.Object({ kind: Type.Literal('wait') }),
  ]);

  it('reports the branch that was meant', () => {
    expect(issues(command, { kind: 'PAY', cents: 0 })).toEqual(['/to required', '/cents minimum']);
    expect(issues(command, { kind: 'other' })).toEqual(['/kind enum']);
    expect(explanation(command, { kind: 'other' })).toBe('/kind must be one of "pay", "wait"');
    expect(issues(Type.Union([Type.Null(), Type.String({ maxLength: 1 })]), 'ab')).toEqual(['maxLength']);
    expect(issues({ oneOf: [{ type: 'integer' }, { type: 'number' }] }, 1)).toEqual(['oneOf']);
  });

  it('merges repeats and stops at ten', () => {
    expect(issues(Type.Array(Type.String()), Array(100_000).fill(1))).toEqual(['/* type']);
    const wide = Type.Object(Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`p/${n}`, Type.Null()])));
    expect(issues(wide, {})).toEqual(Array.from({ length: 10 }, (_, n) => `/p~1${n} required`));
  });

  it('names an invented property only in the explanation, shortened and without control characters', () => {
    const said = explanation(Type.Object({}), { [`\u001b[2J\nnew${'x'.repeat(100_000)}`]: 1 });
    expect(said).toMatch(/^\/\\u\{1b\}\[2J\\u\{a\}newx{1,60}… is not an allowed property$/);
  });

  it('finishes on a deep recursive union whose tag comes last', () => {
    const branch = (self: typeof command, op: string) => Type.Object({ of: Type.Optional(self), op: Type.Literal(op) });
    const expression = Type.Recursive((self) =>
      Type.Union(['and', 'or', 'not'].map((op) => branch(self as never, op))),
    );
    const nest = (leaf: object) => Array.from({ length: 60 }).reduce((of) => ({ of, op: 'not' }), leaf);
    expect(issues(expression, nest({ op: 'or' }))).toEqual([]);
    expect(issues(expression, nest({ op: 'xor' }))).toEqual([`${'/of'.repeat(60)}/op enum`]);
  });
});

describe('numbers', () => {
  const big = 2n ** 63n - 1n;

  it('makes every Type.BigInt() a bigint and keeps its bounds exact', () => {
    const ids = Type.Array(Type.Union([Type.BigInt({ minimum: 0n, maximum: big }), Type.Null()]));
    expect(check(ids, [7, big, null], 'data')).toEqual({ ok: true, value: [7n, big, null] });
    expect(issues(ids, [big + 1n, -1, 1.5, 1e18])).toEqual([
      '/* maximum',
      '/* minimum',
      '/* type',
      '/* unsafe_integer',
    ]);
  });

  it('refuses what a number cannot hold, and says how to declare it', () => {
    for (const schema of [Type.Integer(), Type.Number(), { maximum: 5 }]) {
      expect(issues(schema, big, 'data')).toEqual(['unsafe_integer']);
    }
    expect(issues(Type.Integer(), 2 ** 53)).toEqual(['unsafe_integer']);
    expect(explanation(Type.Integer(), big)).toContain('Type.BigInt() or a string');
    expect(issues(Type.Number(), 1e300)).toEqual([]);
    expect(issues(Type.Object({ n: Type.Number() }), { n: NaN, z: [Infinity] }, 'data')).toEqual([
      '/n type',
      '/*/* type',
    ]);
  });

  it('passes bigints in undeclared and unknown places', () => {
    const value = { any: { n: big }, other: big };
    expect(check(Type.Object({ any: Type.Unknown() }), value, 'data')).toEqual({ ok: true, value });
  });
});

describe('plain JSON Schema', () => {
  it.each<[string, object, unknown, unknown]>([
    [
      'draft 07 tuples',
      { $schema: 'http://json-schema.org/draft-07/schema#', items: [text], additionalItems: false },
      ['a'],
      ['a', 1],
    ],
    [
      'draft 2020-12 tuples',
      { $schema: 'https://json-schema.org/draft/2020-12/schema', prefixItems: [text], items: false },
      ['a'],
      [1],
    ],
    ['dependencies', { dependencies: { a: ['b'], c: { required: ['d'] } } }, { a: 1, b: 1 }, { c: 1 }],
    ['a flag for an exclusive bound', { minimum: 0, exclusiveMinimum: true }, 1, 0],
    [
      'a pointer into properties',
      { properties: { 'a/b': text, c: { $ref: '#/properties/a~1b' } } },
      { c: '' },
      { c: 1 },
    ],
    ['an anchor', { items: { $ref: '#name' }, $defs: { name: { $anchor: 'name', ...text } } }, [''], [1]],
    ['minContains', { contains: text, minContains: 2 }, ['', '', 1], ['', 1]],
  ])('reads %s', (_, schema, good, bad) => {
    expect([check(schema, good, 'data').ok, check(schema, bad, 'data').ok]).toEqual([true, false]);
  });

  it.each<[object, RegExp]>([
    [Type.Object({ at: Type.Date() }), /"\/at": JSON has no type "Date"/],
    [{ properties: { a: { $ref: 'other.json#/a' } } }, /"\/a": \$ref "other.json#\/a" was not found/],
    [{ allOf: [{ $ref: '#' }] }, /leads back to itself/],
    [{ unevaluatedItems: false }, /not supported: use items/],
    [{ if: { properties: { a: text } }, unevaluatedProperties: false }, /not supported together with if/],
    [{ pattern: '(' }, /pattern is not a valid/],
    [{ minimum: '1' }, /minimum must be a number/],
    [{ properties: { a: { required: true } } }, /required must be a list/],
    [{ properties: { a: 'string' } }, /a schema must be an object/],
    [{ enum: [2n ** 60n] }, /would be rounded/],
  ])('refuses the unusable schema %#, before any value', (schema, message) => {
    expect(() => compileChecker(schema, 'data')).toThrow(UsageError);
    expect(() => compileChecker(schema, 'data')).toThrow(message);
  });
});

it('measures nesting without using the stack', () => {
  const deep = Array.from({ length: 200_000 }).reduce((inner) => [inner], 1);
  const cycle: unknown[] = [];
  cycle.push(cycle);
  expect([exceedsNesting(1, 0), exceedsNesting({ a: [] }, 2), exceedsNesting({ a: [] }, 1)]).toEqual([
    false,
    false,
    true,
  ]);
  expect([exceedsNesting(deep, 200_000), exceedsNesting(deep, 199_999), exceedsNesting(cycle, 64)]).toEqual([
    false,
    true,
    true,
  ]);
  expect(issues(Type.Unknown(), deep)).toEqual(['nesting']);
});
