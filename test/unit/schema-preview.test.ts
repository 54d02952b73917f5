import { Type } from '@sinclair/typebox';
import { describe, expect, it } from 'vitest';
import { stringifyJson } from '../../src/core/json.ts';
import { declaresPath, preview } from '../../src/core/schema/preview.ts';

const order = Type.Object({
  id: Type.BigInt(),
  note: Type.String(),
  total: Type.Number(),
  customer: Type.Union([Type.Null(), Type.Object({ tier: Type.String(), name: Type.String() })]),
  lines: Type.Array(Type.Object({ sku: Type.String(), gift: Type.Boolean() })),
  labels: Type.Record(Type.String(), Type.String()),
  'app.version': Type.String(),
});

const value = {
  id: 2n ** 60n,
  note: 'hi 😀',
  total: 12.5,
  customer: { tier: 'gold', name: 'secret', secret: 1 },
  lines: [{ sku: 'A', gift: true }],
  labels: { secret: 'secret' },
  'app.version': '3',
  secret: 'secret',
};

describe('preview', () => {
  it('gives only types and lengths by default', () => {
    expect(preview(order, value, [])).toEqual({
      id: 'number',
      note: 'string(4)',
      total: 'number',
      customer: 'object(3)',
      lines: 'array(1)',
      labels: 'object(1)',
      'app.version': 'string(1)',
      '*': 1,
    });
  });

  it('keeps the shown paths, and only counts undeclared names even inside them', () => {
    const show = ['id', 'customer.tier', 'lines.sku', 'labels', 'app.version', 'secret'];
    expect(preview(order, value, show)).toEqual({
      id: 2n ** 60n,
      note: 'string(4)',
      total: 'number',
      customer: { tier: 'gold', name: 'string(6)', '*': 1 },
      lines: [{ sku: 'A', gift: 'boolean' }],
      labels: { '*': 1 },
      'app.version': '3',
      '*': 1,
    });
  });

  it('shows nothing of a value that is not where the path expects it', () => {
    expect(preview(order, { customer: 'secret' }, ['customer.tier'])).toEqual({ customer: 'string(6)' });
    expect(['secret', ['secret'], null].map((odd) => preview(order, odd, ['', 'note']))).toEqual([
      'string(6)',
      ['string(6)'],
      'null',
    ]);
  });

  it('stays small, and keeps a shown id beside a large neighbour', () => {
    const long = '\u0000'.repeat(100_000);
    const wide = Array.from({ length: 30 }).reduce((inner) => Array(20).fill(inner), long);
    const seen = preview(order, { lines: wide, note: long, total: 10n ** 9999n, 'app.version': '3' }, [
      'lines',
      'note',
      'total',
      'app.version',
    ]);
    expect(stringifyJson(seen).length).toBeLessThan(6000);
    expect(seen).toMatchObject({ 'app.version': '3', total: 'number' });
  });
});

it('knows which paths a schema declares', () => {
  const declared = ['id', 'customer', 'customer.tier', 'lines.sku', 'app.version'];
  const undeclared = ['', 'tier', 'customer.', 'customer.age', 'labels.x', 'app', 'constructor', 'id.x'];
  expect([...declared, ...undeclared].filter((path) => declaresPath(order, path))).toEqual(declared);
});
