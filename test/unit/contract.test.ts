import { Type } from '@sinclair/typebox';
import { expect, test } from 'vitest';
import { definePipeline } from '../../src/core/pipeline/index.ts';
import { support } from '../support/support-pipeline.ts';

const item = Type.Object({
  text: Type.String(),
  tier: Type.Union(['a', 'b', 'c', 'd', 'e', 'gold'].map((tier) => Type.Literal(tier))),
  note: Type.Optional(Type.String()),
  cents: Type.Integer(),
  lines: Type.Array(Type.Object({ sku: Type.String() })),
});
const contractOf = (prompt, rest = {}) => definePipeline({ ...support('p'), item, prompt, ...rest }).contract();
const withContext = { context: () => ({}) };

test.for([
  ['the opening words', (words) => (it) => `${words} ${it.text}`],
  ['one option of a union', (words) => (it) => (it.tier === 'gold' ? words : it.text)],
  ['an absent property', (words) => (it) => it.note ?? words],
  ['a large number', (words) => (it) => (it.cents > 10_000 ? words : it.text)],
  ['the separator of a list', (words) => (it) => it.lines.map((line) => line.sku).join(words)],
  ['blocks', (words) => (it) => [{ type: 'text', text: words + it.text }]],
  ['a prompt that throws for the samples', (words) => (it) => `${words} ${it.undeclared.name}`],
  [
    'a context',
    (words) =>
      (_, { orders }) =>
        orders.map(({ id }) => words + id.trim()).join(),
    withContext,
  ],
])('the contract follows a constant in %s', ([, promptWith, rest]) => {
  expect(contractOf(promptWith('Be kind.'), rest)).toBe(contractOf(promptWith('Be kind.'), rest));
  expect(contractOf(promptWith('Be kind.'), rest)).not.toBe(contractOf(promptWith('Be curt.'), rest));
});

test('the contract does not follow the way in which a loader writes the prompt', () => {
  expect(contractOf(({ text }) => `Ticket: ${text}`)).toBe(contractOf((ticket) => 'Ticket: ' + ticket.text));
});

test('a prompt that would walk its context for ever is given up', () => {
  const walk = (_, context) => {
    for (let page = context; page;) page = page.next;
    return 'Walked.';
  };
  expect(contractOf(walk, withContext)).toHaveLength(16);
});
