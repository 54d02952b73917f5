import { Type } from '@sinclair/typebox';
import { Ajv2020 } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { afterAll, describe, expect, test } from 'vitest';
import { schemaRefusal, startSimulator } from '../../testing/simulator/index.ts';
import { toWire } from '../../src/core/schema/wire.ts';

const object = (properties, more = {}) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...more,
});
const string = { type: 'string' };
const pattern = (source) => ({ type: 'string', pattern: source });
const FORMATS = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'uri', 'ipv4', 'ipv6', 'uuid'];

const ACCEPTED = {
  scalars: object({ a: { type: 'integer', default: 1 }, b: { type: 'number' }, c: { type: ['boolean', 'null'] } }),
  literals: object({ a: { enum: ['x', 1, null] }, b: { type: 'string', const: 'y' } }),
  unions: { anyOf: [object({ a: string }), { type: 'array', items: string, minItems: 1 }] },
  allOf: { allOf: [string, pattern('^a+$')] },
  references: object(
    { a: { $ref: '#/$defs/a~1b' }, b: { allOf: [{ $ref: '#/$defs/a~1b' }] } },
    { $defs: { 'a/b': string } },
  ),
  formats: object(Object.fromEntries(FORMATS.map((format) => [format, { type: 'string', format }]))),
  patterns: object({
    a: pattern(String.raw`^[A-Z]{2}-\d{3,5}(\.\w+)?$`),
    b: pattern(String.raw`^(?:yes|no)\s[^a-zA-Z0-9]\p{Lu}[α-ω]*$`),
    c: pattern(String.raw`^\\b\(\?=[(?!]$`),
  }),
  'properties named like keywords': object({ minimum: string, oneOf: string, $ref: string }),
};

describe('schemaRefusal', () => {
  test.each(Object.entries(ACCEPTED))('accepts %s', (_, schema) => {
    expect(schemaRefusal(schema)).toBeUndefined();
  });

  test.each([
    ['additionalProperties', { type: 'object', properties: {} }],
    ['additionalProperties', object({}, { additionalProperties: string })],
    ['concrete type', {}],
    ['concrete type', { type: 'array', items: true }],
    ['draft 2020-12', { type: 'dict' }],
    ['draft 2020-12', { type: 'array', items: [string] }],
    ['oneOf', { oneOf: [string] }],
    ["'not'", { ...string, not: { const: '' } }],
    ['anyOf', { ...string, anyOf: [{ const: 'a' }] }],
    ['conflict', { allOf: [string, { type: 'integer' }] }],
    ['directly hold', { allOf: [string, { anyOf: [string] }] }],
    ['must be strings', { enum: [{}] }],
    ['declared type', { type: 'array', items: string, enum: ['a'] }],
    ['declared type', { type: ['string', 'null'], enum: ['a', null] }],
    ['maximum', { type: 'integer', maximum: 2n ** 63n }],
    ['multipleOf', { type: 'number', multipleOf: 2 }],
    ['maxLength', { ...string, maxLength: 1 }],
    ['minItems', { type: 'array', items: string, minItems: 2 }],
    ['uniqueItems', { type: 'array', items: string, uniqueItems: true }],
    ['nullable', { ...string, nullable: true }],
    ["format 'regex'", { ...string, format: 'regex' }],
    ['External', { $ref: 'other.json' }],
    ['non-existent', { $ref: '#/$defs/missing' }],
    ['recursive', { type: 'array', items: { $ref: '#' } }],
    ['backreferences', pattern(String.raw`(a)\1`)],
    ['lookahead', pattern('(?!a)b')],
    ['lookbehind', pattern('(?<=a)b')],
    ['word boundaries', pattern(String.raw`\Ba`)],
    ['large ranges', pattern('a{1,5000}')],
    ['Invalid regex', pattern('(')],
  ])('refuses, however deep: %s', (why, schema) => {
    expect(schemaRefusal(object({ a: { type: 'array', items: { anyOf: [string, schema] } } }))).toContain(why);
    expect(schemaRefusal(object({ a: { $ref: '#/definitions/a' } }, { definitions: { a: schema } }))).toContain(why);
  });
});

const simulator = await startSimulator({ log: false });
afterAll(() => simulator.close());

async function post(params, text = 'hello') {
  const response = await fetch(`${simulator.url}/v1/messages`, {
    method: 'POST',
    headers: { 'x-api-key': 'key', 'anthropic-version': '2026-10-21' },
    body: JSON.stringify({
      model: 'claude-opus-5',
      max_tokens: 9000,
      messages: [{ role: 'user', content: text }],
      ...params,
    }),
  });
  return response.json();
}

const asFormat = (schema) => ({ output_config: { format: { type: 'json_schema', schema } } });

describe('the default answer', () => {
  async function expectValid(schema, params) {
    const check = addFormats(new Ajv2020({ strict: false })).compile(schema);
    for (let seed = 0; seed < 15; seed++) {
      const { text, input } = (await post(params, `item ${seed}`)).content.at(-1);
      const value = input ?? JSON.parse(text);
      expect(check(value) ? [] : check.errors, JSON.stringify(value)).toEqual([]);
    }
  }

  const bounded = Type.Object({
    high: Type.Integer({ minimum: 5000, multipleOf: 7, description: 'Cents, at most 3 of them.' }),
    negative: Type.Integer({ exclusiveMaximum: -1000 }),
    narrow: Type.Number({ exclusiveMinimum: 0.001, exclusiveMaximum: 0.002 }),
    share: Type.Number({ minimum: 0, maximum: 1 }),
    short: Type.String({ maxLength: 1 }),
    long: Type.String({ minLength: 200 }),
    code: Type.String({ pattern: '^[a-f]+$', minLength: 12, maxLength: 16 }),
    guarded: Type.String({ pattern: '^(?!0)[01]{3}.$', maxLength: 9 }),
    tags: Type.Array(Type.Union(['a', 'b', 'c'].map((tag) => Type.Literal(tag))), { minItems: 3, uniqueItems: true }),
    one: Type.Array(Type.Union([Type.Integer({ maximum: -1 }), Type.Null()]), { maxItems: 1 }),
  });

  test.each(Object.entries(ACCEPTED))('fits %s', (_, schema) => expectValid(schema, asFormat(schema)));

  test('keeps the bounds that the product puts into words', () =>
    expectValid(bounded, asFormat(toWire(bounded).schema)));

  test('keeps the bounds of a tool that is not strict, and ends its recursion', () => {
    const schema = object({ bounded, children: { type: 'array', items: { $ref: '#' } } });
    return expectValid(schema, { tools: [{ name: 'a', input_schema: schema }] });
  });

  test("copies the item's text fields where they fit", async () => {
    const schema = object({ order: string, code: pattern('^A$') });
    const { content } = await post(asFormat(schema), '<item>\n{"order":"o-1","code":"B"}\n</item>');
    expect(JSON.parse(content.at(-1).text)).toEqual({ order: 'o-1', code: 'A' });
  });
});

test('a request with any one value replaced is answered or refused, never failed', async () => {
  const cache_control = { type: 'ephemeral', ttl: '5m' };
  const found = {
    type: 'tool_search_tool_search_result',
    tool_references: [{ type: 'tool_reference', tool_name: 'a' }],
  };
  const request = {
    ...asFormat(ACCEPTED.references),
    model: 'claude-opus-5',
    thinking: { type: 'adaptive' },
    tool_choice: { type: 'auto' },
    system: [{ type: 'text', text: 'Decide.', cache_control }],
    tools: [
      { type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' },
      { name: 'a', input_schema: ACCEPTED.literals, strict: true, defer_loading: true },
    ],
    messages: [
      { role: 'user', content: 'hello' },
      {
        role: 'assistant',
        content: [
          { type: 'server_tool_use', id: 's', name: 'tool_search_tool_bm25', input: {} },
          { type: 'tool_search_tool_result', tool_use_id: 's', content: found },
          { type: 'tool_use', id: 't', name: 'a', input: {} },
        ],
      },
      {
        role: 'user',
        content: [{ type: 'tool_result', tool_use_id: 't', content: 'no', is_error: true, cache_control }],
      },
    ],
  };
  const pathsIn = (value) =>
    value instanceof Object
      ? Object.keys(value).flatMap((name) => [[name], ...pathsIn(value[name]).map((rest) => [name, ...rest])])
      : [];
  const failures = [];
  expect((await post(request)).type).toBe('message');
  for (const path of pathsIn(request)) {
    const attempts = [undefined, null, 1.5, 'constructor', [null], {}].map(async (value) => {
      const changed = JSON.parse(JSON.stringify(request));
      path.slice(0, -1).reduce((parent, name) => parent[name], changed)[path.at(-1)] = value;
      const { error } = await post(changed);
      if (error?.type === 'api_error') failures.push(`${path.join('.')} = ${JSON.stringify(value)}: ${error.message}`);
    });
    await Promise.all(attempts);
  }
  expect(failures).toEqual([]);
});
