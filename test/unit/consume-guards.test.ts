import { pino } from 'pino';
import { expect, test } from 'vitest';
import { persistent } from '../../consumers/consume/guards.ts';
import { UsageError } from '../../src/core/errors.ts';
import { Health } from '../../src/core/health.ts';

test.for([
  [new UsageError('INTENTGATE_KEYS has no such key.'), true],
  [new Error('the text of an item'), false],
])('a stuck record gives its error’s words only if they are the product’s own: %s', async ([error, shown]) => {
  const log = pino({ level: 'silent' });
  const health = new Health(log);
  const seen = [];
  const handle = async () => {
    if (seen.push(health.troubles.part) === 1) throw error;
  };
  await persistent(handle, 'part', log, health)({ message: {}, signal: new AbortController().signal });
  expect(seen[1].includes(error.message)).toBe(shown);
  expect(health.troubles).toEqual({});
});
