import { Type } from '@sinclair/typebox';
import { describe, expect, it } from 'vitest';
import { schemaRefusal } from '../../testing/simulator/index.ts';
import { toJsonSchema } from '../../src/core/schema/plain.ts';
import { toWire } from '../../src/core/schema/wire.ts';

const text = { type: 'string' };
const holding = (schema: object) => ({ type: 'object', properties: { a: schema }, required: ['a'] });
const closed = (properties: object, required: string[]) => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
});

describe('toWire', () => {
  it('closes objects, sends literal unions as enums and puts bounds into words', () => {
    const decision = Type.Object({
      note: Type.Optional(Type.Union([Type.String(), Type.Null()])),
      action: Type.Union([Type.Literal('refund', { description: 'Pay it back.' }), Type.Literal('decline')]),
      cents: Type.Integer({ description: 'The amount.', minimum: 0, maximum: 500 }),
    });
    const { schema, ...report } = toWire(decision);
    const properties = {
      action: { type: 'string', enum: ['refund', 'decline'], description: '"refund": Pay it back.' },
      cents: { type: 'integer', description: 'The amount.\nMust be at least 0. Must be at most 500.' },
      note: { anyOf: [text, { type: 'null' }] },
    };
    expect(JSON.stringify(schema)).toBe(JSON.stringify(closed(properties, ['action', 'cents'])));
    expect(report).toEqual({
      problems: [],
      worded: [
        { path: '/cents', keyword: 'minimum', limit: 0 },
        { path: '/cents', keyword: 'maximum', limit: 500 },
      ],
      localOnly: [
        { path: '/cents', keyword: 'minimum' },
        { path: '/cents', keyword: 'maximum' },
      ],
      ignored: [],
      withheld: [],
      optionals: 1,
      unions: 1,
    });
  });

  const words = (part: string) => expect.stringContaining(part);
  it.each<[string, object, object, string[]]>([
    [
      'a type list',
      { type: ['string', 'null'], format: 'uuid' },
      { anyOf: [{ ...text, format: 'uuid' }, { type: 'null' }] },
      [],
    ],
    ['nullable', { ...text, nullable: true }, { anyOf: [text, { type: 'null' }] }, []],
    [
      'a null that another keyword forbids',
      { type: ['boolean', 'null'], not: { type: 'null' } },
      { type: 'boolean', description: words('"not"') },
      ['not'],
    ],
    ['oneOf', { oneOf: [text, { type: 'integer' }] }, { anyOf: [text, { type: 'integer' }] }, ['oneOf']],
    ['allOf', { allOf: [holding(text), { properties: { b: text } }] }, closed({ a: text, b: text }, ['a']), []],
    ['an enum partly of another type', { ...text, enum: ['a', 'b', 1] }, { ...text, enum: ['a', 'b'] }, []],
    [
      'a format that the API lacks',
      { ...text, format: 'json-pointer' },
      { ...text, description: words('json-pointer') },
      ['format'],
    ],
    ['a simple pattern', { ...text, pattern: '^[A-Z]{2}\\d+$' }, { ...text, pattern: '^[A-Z]{2}\\d+$' }, []],
    ['a lookahead', { ...text, pattern: '^(?!x)' }, { ...text, description: words('^(?!x)') }, ['pattern']],
    ['a long repeat', { ...text, pattern: 'a{1,999}' }, { ...text, description: words('a{1,999}') }, ['pattern']],
    ['flags', Type.RegExp(/a/i), { ...text, description: words('/a/i') }, ['pattern']],
    [
      'a bigint',
      Type.BigInt({ maximum: 2n ** 63n - 1n }),
      { type: 'integer', description: words('9223372036854775807') },
      ['maximum'],
    ],
    [
      'minItems',
      Type.Array(Type.String(), { minItems: 2 }),
      { type: 'array', items: text, minItems: 1, description: words('2 items') },
      ['minItems'],
    ],
    [
      'a tuple',
      Type.Tuple([Type.String(), Type.Null()]),
      {
        type: 'array',
        items: { anyOf: [text, { type: 'null' }] },
        minItems: 1,
        description: words('in order: {"type":"string"}, {"type":"null"}.'),
      },
      ['prefixItems', 'minItems', 'maxItems'],
    ],
    [
      'a choice of required names',
      { properties: { b: text, c: text }, anyOf: [{ required: ['b'] }, { required: ['c'] }] },
      { ...closed({ b: text, c: text }, []), description: words('{"required":["c"]}') },
      ['anyOf'],
    ],
    ['a default', { ...text, default: 'a' }, { ...text, default: 'a' }, []],
    ['a default that its schema forbids', { ...text, default: null }, text, []],
    ['a forbidden property', Type.Object({ b: Type.Optional(Type.Never()) }), closed({}, []), []],
  ])('carries %s', (_, original, sent, localOnly) => {
    const wire = toWire(holding(original));
    expect(wire.schema).toEqual(closed({ a: sent }, ['a']));
    expect(wire.problems).toEqual([]);
    expect(wire.localOnly).toEqual(localOnly.map((keyword) => ({ path: '/a', keyword })));
    expect(schemaRefusal(wire.schema)).toBeUndefined();
  });

  it('writes definitions in place and counts each use', () => {
    const name = { $ref: '#/$defs/name' };
    const wire = toWire({
      ...closed({ a: name, b: name }, ['a', 'b']),
      $defs: { name: { properties: { first: text } } },
    });
    expect(wire.schema).toEqual(closed({ a: closed({ first: text }, []), b: closed({ first: text }, []) }, ['a', 'b']));
    expect(wire.optionals).toBe(2);
  });

  it('merges a union at the root only if the root says that it is an object', () => {
    const branches = [
      Type.Object({ op: Type.Literal('get'), id: Type.String() }),
      Type.Object({ op: Type.Literal('list') }),
    ];
    expect(toWire(Type.Union(branches)).schema.anyOf).toHaveLength(2);
    const merged = toWire(Type.Union(branches, { type: 'object' }));
    expect(merged.schema).toEqual({
      ...closed({ op: { ...text, enum: ['get', 'list'] }, id: text }, ['op']),
      description: words('{ op = "get", id }; { op = "list" }'),
    });
    expect(merged.localOnly).toEqual([{ path: '', keyword: 'anyOf' }]);
  });

  it('lists the keywords that nothing enforces', () => {
    const wire = toWire({ ...holding({ ...text, 'x-order': 3 }), additionalProperties: true });
    expect(wire.schema).toEqual(closed({ a: text }, ['a']));
    expect(wire.ignored.map(({ path, keyword }) => `${path} ${keyword}`)).toEqual([
      '/a x-order',
      ' additionalProperties',
    ]);
  });

  it.each<[string, object, string, RegExp]>([
    ['recursion', Type.Recursive((self) => Type.Object({ next: Type.Array(self) })), '/a/next/*', /no recursion/],
    ['a record', Type.Record(Type.String(), Type.String()), '/a', /open map/],
    ['an object without properties', { type: 'object' }, '/a', /open map/],
    ['typed other properties', { ...holding(text), additionalProperties: text }, '/a', /open map/],
    ['an empty list of properties', Type.Object({}), '/a', /lists no properties/],
    ['any value', Type.Unknown(), '/a', /needs a type/],
    ['an array of anything', { type: 'array' }, '/a/*', /needs a type/],
    ['an external reference', { $ref: 'other.json' }, '/a', /was not found/],
    ['a type outside JSON', Type.Uint8Array(), '/a', /JSON has no type/],
    ['an enum of objects', { enum: [{}] }, '/a', /only scalars/],
    ['an enum at odds with its type', { type: 'integer', enum: ['1'] }, '/a', /nothing in \["1"\] is of type integer/],
    ['the same in an optional property', { properties: { b: { type: 'array', enum: ['x'] } } }, '/a/b', /into items/],
    [
      'crossed bounds',
      { type: 'integer', exclusiveMinimum: 1, exclusiveMaximum: 2 },
      '/a',
      /greater than 1 and be less/,
    ],
    ['a required name without a schema', { properties: {}, required: ['b'] }, '/a/b', /not among the properties/],
    ['crossed types', { allOf: [text, { type: 'null' }] }, '/a', /different types/],
  ])('refuses %s', (_, original, path, message) => {
    expect(toWire(holding(original)).problems).toEqual([{ path, message: expect.stringMatching(message) }]);
  });

  it('refuses definitions that double at each step, without writing them out', () => {
    const level = (n: number) => ({ properties: { l: { $ref: `#/$defs/${n + 1}` }, r: { $ref: `#/$defs/${n + 1}` } } });
    const $defs = Object.fromEntries(Array.from({ length: 41 }, (_, n) => [n, n < 40 ? level(n) : text]));
    expect(toWire({ $ref: '#/$defs/0', $defs }).problems).toEqual([{ path: '', message: words('over 5000 parts') }]);
  });
});

it('exports a schema as plain JSON that keeps its exact bounds', () => {
  const plain = toJsonSchema(Type.Object({ id: Type.Optional(Type.BigInt({ maximum: 2n ** 63n - 1n, default: 1n })) }));
  const id = { type: 'integer', maximum: 2 ** 63, default: 1, 'x-bigint': { maximum: '9223372036854775807' } };
  expect(plain).toStrictEqual({ type: 'object', properties: { id } });
});
