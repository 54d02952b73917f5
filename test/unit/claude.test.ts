import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { Heap } from '../../src/core/heap.ts';
import { fairShare } from '../../src/adapters/claude/quota-bucket.ts';
import { finish, seeded, setUp, usage, useFakeClock } from '../support/fake-claude.ts';

useFakeClock();

const cached = {
  model: 'claude-opus-5',
  system: [{ type: 'text', text: 'x'.repeat(4000), cache_control: { type: 'ephemeral' } }],
};

/** Asks `count` questions, `width` at a time, and gives those that were blamed. */
async function blamedAmong(ask, count, width) {
  const blamed: number[] = [];
  let next = 0;
  const worker = async () => {
    for (let i = next++; i < count; i = next++) if ('rejected' in (await ask(i, i))) blamed.push(i);
  };
  await finish(Promise.all(Array.from({ length: width }, worker)));
  return blamed;
}

describe('blame', () => {
  test.each([
    { status: 400, cause: 'http_400', requests: 3 },
    { status: 413, cause: 'http_413', requests: 3 },
    { status: 500, cause: 'http_500', requests: 12 },
    { status: 500, headers: { 'x-should-retry': 'false' }, cause: 'http_500', requests: 1 },
    { status: 400, headers: { 'x-should-retry': 'true' }, cause: 'http_400', requests: 12 },
    { status: 504, ms: 60_000, cause: 'http_504', requests: 3 },
    { hang: true, cause: 'timeout', requests: 3 },
  ])(
    'an item that always fails with $cause is blamed after $requests requests',
    async ({ cause, requests, ...response }) => {
      const { ask, sent } = setUp((text) => (text === 'bad' ? response : undefined), { timeoutMs: 70_000 });
      expect(await finish(ask('bad'), 300_000)).toMatchObject({ rejected: cause });
      expect(sent.filter(({ text }) => text === 'bad')).toHaveLength(requests);
    },
  );

  test.each([8000, 45_000])('probes that take %i ms declare no outage, so a bad item is still blamed', async (ms) => {
    const { ask, health } = setUp((text) => (text === 'bad' ? { status: 400 } : { ms }), { timeoutMs: 600_000 });
    const report = vi.spyOn(health, 'report');
    expect(await finish(ask('bad'), 300_000)).toEqual({ rejected: 'http_400' });
    expect(report).not.toHaveBeenCalled();
  });

  test.each([
    [400, 'organization_url_fetch_disabled'],
    [403, 'organization_media_urls_disabled'],
  ])('items that a setting of the account refuses wait and are reported: %i %s', async (status, errorCode) => {
    const script = (text) => text === 'image' && performance.now() < 900_000 && { status, errorCode };
    const { ask, askAll, health, sent } = setUp((text) => script(text) || undefined);
    const waiting = ask('image');
    await vi.advanceTimersByTimeAsync(800_000);
    expect(health.troubles).toEqual({ account: expect.stringContaining(errorCode) });
    expect(sent.length).toBeLessThan(120);
    await finish(askAll(10), 1000);
    expect(await finish(waiting)).toHaveProperty('stopReason', 'end_turn');
    expect(health.troubles).toEqual({});
  });

  test('an item that is always throttled is never blamed', async () => {
    let throttles = 0;
    const { ask } = setUp((text) => (text === 'big' && throttles++ < 40 ? { status: throttles % 2 ? 429 : 529 } : {}));
    expect(await finish(ask('big'))).toHaveProperty('stopReason', 'end_turn');
  });

  test('a storm that fails half of all requests blames, of 10,000 items, only the one that always fails', async () => {
    const random = seeded(1);
    const { ask } = setUp((text) => (text === '7' || random() < 0.5 ? { status: 500 } : undefined));
    expect(await blamedAmong(ask, 10_000, 200)).toEqual([7]);
  });

  test.each([
    { name: '500s on 90% of requests', script: (random) => random() < 0.9 && { status: 500 } },
    { name: '400s on half of the requests', script: (random) => random() < 0.5 && { status: 400 } },
    { name: 'timeouts on half of the requests', script: (random) => random() < 0.5 && { hang: true } },
    {
      name: 'outages that say not to retry',
      script: () => performance.now() % 9000 < 3000 && { status: 500, headers: { 'x-should-retry': 'false' } },
    },
    { name: 'outages of 60 ms', script: () => performance.now() % 120 < 60 && { status: 503 } },
    { name: 'outages of 1 s', script: () => performance.now() % 2000 < 1000 && { status: 400 } },
  ])('$name blame nobody', async ({ script }) => {
    const random = seeded(2);
    const { ask } = setUp(() => script(random) || undefined, { timeoutMs: 500 });
    expect(await blamedAmong(ask, 1500, 100)).toEqual([]);
  });

  test('a lone item is not blamed when every other request fails', async () => {
    let requests = 0;
    const { ask } = setUp(() => (requests++ % 2 ? undefined : { status: 400 }));
    expect(await blamedAmong(ask, 20, 1)).toEqual([]);
  });

  test('bad items that come first neither stop the good ones nor take more than a few of their slots', async () => {
    const { ask, askAll, sent, health } = setUp((text) => (text.startsWith('bad') ? { status: 400 } : undefined));
    const report = vi.spyOn(health, 'report');
    const bad = askAll(500, 'bad');
    await finish(Promise.all(Array.from({ length: 1000 }, (_, i) => ask('good', 500 + i))));
    const lastGood = sent.findLastIndex(({ text }) => text === 'good');
    expect(lastGood).toBeLessThan(1500 * 1.2);
    expect(await finish(bad)).toEqual(Array(500).fill({ rejected: 'http_400' }));
    expect(report).not.toHaveBeenCalled();
  });
});

describe('outages', () => {
  test.each([400, 401, 429, 500, 529])('a minute of %i is waited out with few requests', async (status) => {
    const { askAll, sent, health } = setUp(() => (performance.now() < 60_000 ? { status } : undefined));
    const asks = askAll(2000);
    await vi.advanceTimersByTimeAsync(59_999);
    expect(health.troubles.model).toContain(`http_${status}`);
    expect(sent.length).toBeLessThan(250);
    await vi.advanceTimersByTimeAsync(2500);
    expect(health.troubles).toEqual({});
    expect((await finish(asks)).filter((each) => 'rejected' in each)).toEqual([]);
  });

  test('529s on 30% of requests never stop the rest', async () => {
    const random = seeded(3);
    const { askAll, health } = setUp(() => (random() < 0.3 ? { status: 529 } : undefined));
    const report = vi.spyOn(health, 'report');
    await finish(askAll(3000));
    expect(report).not.toHaveBeenCalled();
  });

  test("one caller's retry-after delays them all", async () => {
    const { ask, sent } = setUp(() => (sent.length === 1 ? { status: 429, headers: { 'retry-after': '7' } } : {}));
    const first = ask('first');
    await vi.advanceTimersByTimeAsync(50);
    await finish(Promise.all([first, ask('second')]));
    expect(sent[1]?.at).toBeGreaterThanOrEqual(7000);
  });
});

describe('slots', () => {
  test('the lowest order goes first, and a backoff takes no slot', async () => {
    const { ask, sent } = setUp(() => (sent.length === 1 ? { status: 500 } : undefined), { concurrency: 1 });
    await finish(Promise.all([0, 5, 3, 9, 1].map((order) => ask(order, order))));
    expect(sent.map(({ text }) => text)).toEqual(['0', '1', '0', '3', '5', '9']);
  });

  test('the signal ends a wait, but not a request in flight', async () => {
    const { ask, sent } = setUp(undefined, { concurrency: 1 });
    const stop = new AbortController();
    const asks = Promise.allSettled([ask('flying', 0, stop.signal), ask('waiting', 1, stop.signal), ask('other', 2)]);
    stop.abort('stopped');
    expect(await finish(asks)).toMatchObject([{ status: 'fulfilled' }, { reason: 'stopped' }, { status: 'fulfilled' }]);
    expect(sent.map(({ text }) => text)).toEqual(['flying', 'other']);
  });

  test('close ends every ask and leaves no timer', async () => {
    const { claude, ask } = setUp((text) => (text === 'bad' ? { status: 500 } : { hang: true }), { concurrency: 2 });
    const asks = ['hung', 'bad'].map((text) => ask(text));
    await vi.advanceTimersByTimeAsync(1000);
    asks.push(ask('waiting'));
    claude.close();
    const ended = await Promise.allSettled([...asks, ask('late')]);
    expect(ended).toMatchObject(Array(4).fill({ reason: { message: 'The model client is closed.' } }));
    expect(vi.getTimerCount()).toBe(0);
  });

  test('pause starts nothing, and trickle starts one a second', async () => {
    const { claude, askAll, sent } = setUp();
    claude.pause(true);
    claude.trickle(true);
    const asks = askAll(10);
    await vi.advanceTimersByTimeAsync(5000);
    claude.pause(false);
    await vi.advanceTimersByTimeAsync(2500);
    expect(sent.map(({ at }) => at)).toEqual([5000, 6000, 7000]);
    claude.trickle(false);
    expect(sent).toHaveLength(10);
    await finish(asks);
  });

  test('the heap sorts', () => {
    const sorts = fc.property(fc.array(fc.integer()), (orders) => {
      const heap = new Heap();
      for (const order of orders) heap.push({ order });
      expect(orders.map(() => heap.pop()?.order)).toEqual(orders.toSorted((a, b) => a - b));
    });
    fc.assert(sorts, { seed: 1 });
  });
});

describe('a cold cache', () => {
  test('is warmed by one request, at the start and after an idle spell', async () => {
    const { askAll, sent } = setUp(undefined, { prefix: cached });
    for (const [idleMs, waits] of [
      [0, [0, 100, 100]],
      [60_000, [0, 0, 0]],
      [300_000, [0, 100, 100]],
    ] as const) {
      await vi.advanceTimersByTimeAsync(idleMs);
      const from = performance.now();
      await finish(askAll(3));
      expect(sent.splice(0).map(({ at }) => at - from)).toEqual(waits);
    }
  });

  test('does not wait long for a stuck item, nor at all if the prefix is too short to cache', async () => {
    const script = (text) => ({ ms: text === '0' ? 9000 : 100 });
    const long = setUp(script, { prefix: cached });
    const short = setUp(script, { prefix: { ...cached, system: [{ ...cached.system[0], text: 'Be brief.' }] } });
    await finish(Promise.all([long.askAll(3), short.askAll(3)]));
    expect(long.sent.map(({ at }) => at)).toEqual([0, 5000, 5000]);
    expect(short.sent.map(({ at }) => at)).toEqual([0, 0, 0]);
  });
});

describe('limits', () => {
  test('before any answer has shown them, requests fan out by degrees', async () => {
    const { askAll, sent } = setUp(() => ({ ms: 9000 }), { prefix: cached, concurrency: 512 });
    const asks = askAll(512);
    await vi.advanceTimersByTimeAsync(7000);
    expect(sent.length).toBeGreaterThan(32);
    expect(sent.length).toBeLessThan(128);
    await finish(asks);
  });

  test.each([
    { name: 'requests', limit: 600, each: 1 },
    { name: 'input-tokens', limit: 6000, each: usage.input_tokens },
    { name: 'output-tokens', limit: 60_000, each: usage.output_tokens },
    { name: 'tokens', limit: 66_000, each: usage.input_tokens + usage.output_tokens },
  ])('a limit on $name is learned, kept and used', async ({ name, limit, each }) => {
    const { askAll, sent } = setUp(() => ({ headers: { [`anthropic-ratelimit-${name}-limit`]: String(limit) } }));
    await finish(askAll(1000));
    const used = each * sent.filter(({ at }) => at >= 20_000 && at < 80_000).length;
    expect(used).toBeLessThanOrEqual(limit);
    expect(used).toBeGreaterThan(0.97 * limit);
  });

  test('a tokens limit that only repeats the output limit does not count input too', async () => {
    const headers = { 'anthropic-ratelimit-tokens-limit': '60000', 'anthropic-ratelimit-output-tokens-limit': '60000' };
    const { askAll, sent } = setUp(() => ({ headers }));
    await finish(askAll(1000));
    expect(sent.filter(({ at }) => at >= 20_000 && at < 80_000).length).toBeGreaterThan(0.97 * 600);
  });

  test('abandoned answers count towards the spend cap', async () => {
    const { claude, askAll, sent, health } = setUp(() => ({ hang: true }), { dailySpendCap: 3, concurrency: 1 });
    askAll(5).catch(() => {});
    await vi.advanceTimersByTimeAsync(120_000);
    expect([sent.length, health.troubles.spend]).toEqual([3, expect.stringContaining('$3')]);
    claude.close();
  });

  test('the shares of a fleet add up to the whole quota, and meet modest demands', () => {
    const demand = fc.integer({ min: 1, max: 100 }).map((percent) => percent / 100);
    const addsUp = fc.property(fc.array(demand, { minLength: 1 }), (demands) => {
      const shares = demands.map((own, i) => fairShare(own, demands.toSpliced(i, 1)));
      expect(shares.reduce((sum, share) => sum + share)).toBeCloseTo(1, 6);
      shares.forEach((share, i) => expect(share + 1e-9).toBeGreaterThan(Math.min(demands[i]!, 1 / demands.length)));
    });
    fc.assert(addsUp, { seed: 1 });
  });

  test('the spend cap pauses until the next UTC day, and says why', async () => {
    vi.setSystemTime(new Date('2027-03-01T23:59:00Z'));
    const { ask, askAll, sent, health } = setUp(undefined, { dailySpendCap: 10 });
    await finish(ask('first'));
    const asks = askAll(15);
    await vi.advanceTimersByTimeAsync(55_000);
    expect(sent).toHaveLength(10);
    expect(health.troubles.spend).toContain('$10');
    await finish(asks, 10_000);
    expect(health.troubles).toEqual({});
  });

  test('a spend cap with no known price stops the work', async () => {
    const { claude, ask, sent, health } = setUp(undefined, { dailySpendCap: 10, cost: () => undefined });
    await finish(ask('first'));
    const second = ask('second');
    await vi.advanceTimersByTimeAsync(5000);
    expect(sent).toHaveLength(1);
    expect(health.troubles.spend).toContain('price');
    claude.close();
    await expect(second).rejects.toThrow('closed');
  });
});
