import { describe, expect, test, vi } from 'vitest';
import { ConversationCache } from '../../src/adapters/claude/conversation-cache.ts';
import { finish, never, seeded, setUp, useFakeClock } from '../support/fake-claude.ts';

useFakeClock();

const FIRST = 'claude-opus-5';
const fallback = { prefix: { model: 'spare' }, afterMs: 30_000 };
const escalate = { prefix: { model: 'strong' } };
const during = (from, to) => performance.now() >= from && performance.now() < to;

/** Keeps 32 questions going until `untilMs`, and gives who answered each, and when. */
async function traffic(ask, untilMs) {
  const answers = [];
  const one = async () => {
    while (performance.now() < untilMs) {
      const { role = 'first', rejected } = await ask('item');
      answers.push({ by: rejected ?? role, at: performance.now() });
    }
  };
  await finish(Promise.all(Array.from({ length: 32 }, one)));
  return (from, to) => answers.filter(({ at }) => at >= from && at < to).map(({ by }) => by);
}

describe('a fallback', () => {
  test.for([
    ['500s', () => ({ status: 500 })],
    ['529s', () => ({ status: 529 })],
    ['529s on most requests', (random) => (random() < 0.95 ? { status: 529 } : undefined)],
    ['a long retry-after', () => ({ status: 429, headers: { 'retry-after': '60' } })],
    ['silence', () => ({ hang: true })],
  ])('keeps the rate through %s, and hands back unaided', async ([, fault]) => {
    const random = seeded(5);
    const script = (_, { model }) => (model === FIRST && during(20_000, 120_000) && fault(random)) || { ms: 2000 };
    const { ask, health, claude } = setUp(script, { fallback, concurrency: 32, timeoutMs: 600_000 });
    const report = vi.spyOn(health, 'report');
    const between = await traffic(ask, 260_000);
    expect(between(0, 49_000)).not.toContain('fallback');
    expect(between(90_000, 120_000).filter((by) => by === 'fallback').length).toBeGreaterThan(0.9 * 32 * 15);
    expect(new Set(between(240_000, Infinity))).toEqual(new Set(['first']));
    expect(new Set(between(0, Infinity))).toEqual(new Set(['first', 'fallback']));
    expect(report).toHaveBeenCalledWith('fallback', expect.stringContaining('spare answers in its place'));
    expect(health.troubles).toEqual({});
    claude.close();
    expect(vi.getTimerCount()).toBeLessThanOrEqual(32);
  });

  test.for([
    ['slow answers in every slot', (text) => ({ ms: text === 'ping' ? 1000 : 90_000 })],
    ['bad items', (text) => (text === 'ping' ? undefined : { status: 500 })],
  ])('is not used for %s', async ([, script]) => {
    const { askAll, sent } = setUp(script, { fallback, concurrency: 4, timeoutMs: 600_000 });
    await finish(askAll(8));
    expect(sent.filter(({ model }) => model === 'spare')).toEqual([]);
  });

  test('stops the reading of records while it has enough questions waiting', async () => {
    const script = (_, { model }) => (model === FIRST ? { status: 529 } : { ms: 5000 });
    const { askAll, claude } = setUp(script, { fallback });
    const asks = askAll(600);
    await vi.advanceTimersByTimeAsync(35_000);
    expect(claude.backpressure('').isSet).toBe(true);
    await finish(asks);
    expect(claude.backpressure('').isSet).toBe(false);
  });

  test('is not used because of a pause', async () => {
    const script = () => (performance.now() < 1000 ? { status: 529 } : undefined);
    const { ask, claude } = setUp(script, { fallback });
    const asked = ask('item');
    await vi.advanceTimersByTimeAsync(500);
    claude.pause(true);
    await vi.advanceTimersByTimeAsync(100_000);
    claude.pause(false);
    expect((await finish(asked)).role).toBeUndefined();
  });

  test('does not make a dead letter of an item that only it refuses', async () => {
    const script = (text, { model }) =>
      model === FIRST ? during(0, 100_000) && { status: 529 } : text === 'long' && { status: 400 };
    const { ask, sent } = setUp((...request) => script(...request) || undefined, { fallback });
    expect(await finish(ask('long'))).toHaveProperty('stopReason', 'end_turn');
    expect(sent.filter(({ model, text }) => model === 'spare' && text === 'long')).toHaveLength(3);
  });

  test('stands in for the escalate model alone, whose outage is its own', async () => {
    const script = (_, { model }) => (model === 'strong' ? { status: 503 } : undefined);
    const { ask, health } = setUp(script, { fallback, escalate });
    const escalated = ask('hard', 0, never, { escalated: true });
    await vi.advanceTimersByTimeAsync(10_000);
    expect(health.troubles).toEqual({ 'escalate model': expect.stringMatching(/^strong \(escalate\): .*http_503/) });
    await finish(ask('easy'), 200);
    expect((await finish(escalated)).role).toBe('fallback');
    expect((await finish(ask('easy'))).role).toBeUndefined();
  });
});

test('the models have a quota each, and one spend cap', async () => {
  const script = (_, { model }) =>
    model === FIRST && during(0, 50) ? { status: 429, headers: { 'retry-after': '60' } } : {};
  const { ask, claude, health, sent } = setUp(script, { escalate, dailySpendCap: 3 });
  ask('easy').catch(() => {});
  await vi.advanceTimersByTimeAsync(100);
  for (let i = 0; i < 3; i++) await finish(ask('hard', 0, never, { escalated: true }), 500);
  await vi.advanceTimersByTimeAsync(100_000);
  expect([sent.length, health.troubles.spend]).toEqual([4, expect.stringContaining('$3')]);
  claude.close();
});

test('schemas are enforced again five minutes after the compiler was down', async () => {
  const enforced = [];
  const script = (text, { output_config }) => {
    if (output_config?.format && during(0, 60_000)) {
      return { status: 503, apiMessage: 'Grammar compilation is temporarily unavailable' };
    }
    if (text !== 'ping') enforced.push(Boolean(output_config?.format));
    return undefined;
  };
  const { ask } = setUp(script, { prefix: { model: FIRST, output_config: { format: { schema: {} } } } });
  await finish(ask('item'), 5000);
  await vi.advanceTimersByTimeAsync(300_000);
  await finish(ask('item'));
  expect(enforced).toEqual([false, true]);
});

test('a refusal that takes three minutes to come still leads to a step down', async () => {
  const timedOut = { status: 400, apiMessage: 'Grammar compilation timed out.', ms: 180_000 };
  const prefix = { model: FIRST, output_config: { format: { schema: {} } } };
  const { ask } = setUp((_, params) => params.output_config && timedOut, { prefix, timeoutMs: 600_000 });
  expect(await finish(ask('item'), 600_000)).toHaveProperty('stopReason', 'end_turn');
});

describe('the conversation cache', () => {
  let ids = 0;

  /** Runs a conversation, and gives the indexes of the messages that had a breakpoint in each request. */
  function converse(cache, turns, { waitMs = 0, opening = 'Hello' } = {}) {
    const messages = [{ role: 'user', content: opening }];
    return Array.from({ length: turns }, (_, turn) => {
      const marked = cache.mark([...messages]);
      const content = [{ type: 'tool_use', id: `u${ids++}` }];
      marked.answered({ content, stopReason: turn < turns - 1 ? 'tool_use' : 'end_turn' });
      messages.push({ role: 'assistant', content }, { role: 'user', content: [{ type: 'tool_result' }] });
      vi.advanceTimersByTime(waitMs);
      return marked.messages.flatMap((message, index) => (message.content.at(-1).cache_control ? [index] : []));
    });
  }
  const usually = (turns, options) => {
    const cache = new ConversationCache();
    return Array.from({ length: 20 }, () => converse(cache, turns, options)).at(-1);
  };

  test('marks the latest turn and the one before', () => {
    expect(converse(new ConversationCache(), 3)).toEqual([[0], [0, 2], [2, 4]]);
  });

  test('does not write where conversations end, or where they wait past the cache’s life', () => {
    expect(usually(3)).toEqual([[0], [0, 2], [2]]);
    expect(usually(1)).toEqual([[]]);
    expect(usually(3, { waitMs: 301_000 })).toEqual([[], [], []]);
  });

  test('leaves room for the breakpoints of the author’s prompt', () => {
    const marked = { type: 'text', text: 'A manual', cache_control: { type: 'ephemeral' } };
    const opening = [marked, marked, { type: 'text', text: 'Hello' }];
    expect(converse(new ConversationCache(), 2, { opening })).toEqual([[0], [2]]);
  });
});
