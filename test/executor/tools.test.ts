import { describe, test } from 'vitest';
import { Unavailable, webhook } from '../../app/index.ts';
import { call, startShop } from '../fixtures/executor/rig.ts';
import { SECRET } from '../fixtures/executor/target.ts';
import { deferred } from '../support/deferred.ts';
import { range } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { refundTool } from '../support/support-pipeline.ts';

const RESULT = { refund_id: 'R1' };
const many = (rig, tool, count, name = tool) =>
  range(count).map((n) => rig.intents(`${name}${n}`, [call(tool, `${name}${n}`)]));
const oks = (rig, count, tool) => rig.waitFor('results', count, (each) => each.status === 'ok' && each.tool === tool);

describe.concurrent('while one tool', () => {
  test.for([
    ['hangs', (target) => target.park('void')],
    ['answers 500', () => ({ status: 500 })],
    ['answers 503', () => ({ status: 503 })],
  ])(
    '%s, refunds on other keys run, and its own backlog runs in order when it is back',
    async ([how, fail], context) => {
      const { expect } = context;
      const rig = await startShop(context);
      const { target } = rig;
      target.intercept = ({ tool }) => (tool === 'void_order' ? fail(target) : undefined);
      const voids = range(700).map((n) => rig.intents(`V${n}`, [call('void_order', `V${n}`)], { key: `K${n % 600}` }));
      await rig.publish(voids, many(rig, 'refund_order', 100));
      const void_order = webhook({ url: target.url, secret: SECRET, timeoutMs: 100_000, concurrency: 8 });
      const running = await rig.execute({ ...rig.handlers, void_order });
      await oks(rig, 100, 'refund_order');
      if (how !== 'hangs') expect(running.troubles()['tool void_order']).toContain(`HTTP ${how.slice(-3)}`);
      expect(running.troubles()).not.toHaveProperty(['tool refund_order']);
      // After the first few, a probe goes every second or two.
      expect(target.requests.filter(({ tool }) => tool === 'void_order').length).toBeLessThan(60);

      target.intercept = () => undefined;
      target.release();
      await rig.executed();
      const inDoubt = await rig.records('deadLetters');
      const done = target.effects
        .filter(({ tool }) => tool === 'void_order')
        .map(({ itemId }) => Number(itemId.slice(1)));
      expect([done.length + inDoubt.length, inDoubt.length > 0]).toEqual([700, how === 'answers 500']);
      expect(range(100).filter((n) => done.indexOf(n) > done.indexOf(n + 600))).toEqual([]);
      expect(running.troubles()).toEqual({});
    },
  );

  test('hangs, it leaves some of the executor’s concurrency to the others', async (context) => {
    const rig = await startShop(context);
    rig.target.intercept = ({ tool }) => (tool === 'void_order' ? rig.target.park('void') : undefined);
    await rig.publish(many(rig, 'void_order', 20));
    await rig.execute(rig.handlers, { concurrency: 5 });
    await rig.parked(4);
    await rig.publish(many(rig, 'refund_order', 10));
    await oks(rig, 10, 'refund_order');
    context.expect(rig.target.parked).toHaveLength(4);
  });

  test('has a deployment that is down, the other deployment does not keep its backlog in memory', async (context) => {
    const rig = await startShop(context);
    const { refund_order, void_order } = rig.handlers;
    await (await rig.execute({ void_order })).stop();
    // Together they are larger than the window.
    const large = range(1400).map((n) => rig.intents(`V${n}`, [call('void_order', `${n}`.padEnd(50_000))]));
    await rig.publish(large, many(rig, 'refund_order', 5));
    await rig.execute({ refund_order });
    context.expect(await oks(rig, 5, 'refund_order')).toHaveLength(5);
  });
});

describe.concurrent('a tool', () => {
  test('keeps to its own concurrency, and all tools to the executor’s', async (context) => {
    const rig = await startShop(context);
    const started = [];
    const released = deferred();
    const run = ({ intent }) => (started.push(intent.tool), released.promise.then(() => RESULT));
    await rig.publish(many(rig, 'void_order', 10));
    await rig.execute(
      { void_order: { run, concurrency: 2 }, refund_order: { run, concurrency: 9 } },
      { concurrency: 5 },
    );
    await until(() => context.expect(started).toHaveLength(2));
    await rig.publish(many(rig, 'refund_order', 10));
    await rig.waitFor('results', 5);
    await until(() => context.expect(started.map((tool) => tool[0]).join('')).toBe('vvrrr'));
    released.resolve();
    await rig.ended(20);
  });

  test('keeps to perSecond', async (context) => {
    const rig = await startShop(context);
    const times = [];
    await rig.publish(many(rig, 'refund_order', 22));
    await rig.execute({ refund_order: { run: () => (times.push(performance.now()), RESULT), perSecond: 10 } });
    await rig.ended(22);
    // One call may be delayed by publishing its start, which brings it nearer to the next.
    context.expect(Math.min(...times.slice(11).map((time, index) => time - times[index]))).toBeGreaterThan(950);
  });

  test('that sends Retry-After gets no call until then', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const times = [];
    rig.target.intercept = () =>
      times.push(performance.now()) <= 5 ? { status: 429, headers: { 'retry-after': '3' } } : undefined;
    await rig.publish(many(rig, 'refund_order', 10));
    const running = await rig.execute({
      refund_order: webhook({ url: rig.target.url, secret: SECRET, concurrency: 1 }),
    });
    await until(() =>
      expect(running.troubles()['tool refund_order']).toContain('(HTTP 429), and has asked for a wait'),
    );
    await oks(rig, 10, 'refund_order');
    expect([times.length, times[5] - times[4] > 2990]).toEqual([15, true]);
  });

  test('that tells one call to wait goes on with the others', async (context) => {
    const rig = await startShop(context);
    const calls = [];
    function run({ input }) {
      if (calls.push(input.order_id) === 1) throw new Unavailable('', { retryAfterMs: 600_000 });
      return RESULT;
    }
    await rig.publish(many(rig, 'refund_order', 20));
    await rig.execute({ refund_order: { run, concurrency: 1 } });
    await oks(rig, 19, 'refund_order');
    context.expect(calls).toHaveLength(20);
  });

  test('whose allow fails for the first intent after a start holds it, and runs its key’s next', async (context) => {
    const allow = ({ input }) => input.order_id === 'good' || input.no.such;
    const rig = await startShop(context, { overrides: { tools: () => [{ ...refundTool, allow }] } });
    await rig.publish(['bad', 'good'].map((id) => rig.intents(id, [call('refund_order', id)], { key: 'K' })));
    await rig.execute({ refund_order: rig.handlers.refund_order });
    context.expect(await rig.endings(2)).toEqual({ bad: ['error hook_failed'], good: ['ok'] });
  });

  test('whose write has timed out says why its key waits', async (context) => {
    const rig = await startShop(context);
    const slow = deferred();
    await rig.publish(many(rig, 'refund_order', 1));
    const running = await rig.execute({ refund_order: { run: () => slow.promise, timeoutMs: 1000 } });
    await until(() => context.expect(running.troubles()['tool refund_order timeout']).toContain('may still land'));
    slow.resolve(RESULT);
    context.expect(await rig.endings(1)).toEqual({ refund_order0: ['ok'] });
    await until(() => context.expect(running.troubles()).toEqual({}));
  });
});
