import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ProcessSlots } from '../../consumers/executor/tool-limits.ts';
import { ToolSlots } from '../../consumers/executor/tool-slots.ts';
import { Health } from '../../src/core/health.ts';
import { Hooks } from '../../src/core/hooks.ts';
import { deferred } from '../support/deferred.ts';

const log = { debug() {}, info() {}, warn() {}, error() {} };
const { signal } = new AbortController();

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function slotsOf(health, settings) {
  const slots = new ToolSlots(
    { name: 'pay', concurrency: 1, leavesSpare: false, ...settings },
    new ProcessSlots(),
    health,
  );
  return (answer) => {
    const call = async () => ({ returned: await answer });
    return slots.run({ order: 0, share: '', signal, failures: 0, isLookUp: false, prepare: async () => true, call });
  };
}

test.for([
  [
    'a hook that does not answer',
    'hook rule',
    'running for over a minute',
    (health, answer) => new Hooks(600_000, { health, log }).runner(signal)('rule', () => answer, {}),
  ],
  [
    'a handler that does not answer',
    'tool pay wait',
    'for its handler to answer',
    (health, answer) => slotsOf(health, {})(answer),
  ],
  [
    'a call that waits for its rate',
    'tool pay wait',
    '`perSecond` is too low',
    (health) => Promise.all([1, 2].map(slotsOf(health, { perSecond: 0.01 }))),
  ],
])('%s is a trouble after a minute, until it ends', async ([, part, why, start]) => {
  const health = new Health(log);
  const answer = deferred();
  const work = start(health, answer.promise);
  await vi.advanceTimersByTimeAsync(59_000);
  expect(health.troubles).toEqual({});
  await vi.advanceTimersByTimeAsync(2000);
  expect(health.troubles).toEqual({ [part]: expect.stringContaining(why) });
  answer.resolve(true);
  await vi.advanceTimersByTimeAsync(60_000);
  await work;
  expect(health.troubles).toEqual({});
});
