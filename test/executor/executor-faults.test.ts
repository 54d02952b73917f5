import { describe, test } from 'vitest';
import { call, SHORT_LEASE, startShop, WORKER } from '../fixtures/executor/rig.ts';
import { WRITES } from '../fixtures/executor/shop.ts';
import { until } from '../support/rig.ts';

/** Before `started`; between it and the request; between the effect and the response; after the response. */
const PLACES = ['allow', 'before', 'during', 'after'];
const CASES = WRITES.flatMap((tool) => PLACES.map((place) => ({ tool, place, id: `${tool} ${place}` })));

/** Leaves an executor process with a write of each kind stopped at each place. */
async function midWrite(context) {
  const rig = await startShop(context, { env: SHORT_LEASE });
  const { target } = rig;
  target.dedupes = ({ tool }) => tool === 'credit_order';
  target.afterEffect = ({ input }) => (input.order_id === 'during' ? target.park('during') : undefined);
  await rig.publish(CASES.map(({ tool, place, id }) => rig.intents(id, [call(tool, place)])));
  const { child } = await rig.spawn(['execute', WORKER]);
  await rig.parked(CASES.length);
  target.afterEffect = () => undefined;
  return { rig, target, child };
}

const IN_DOUBT = ['refund_order before', 'refund_order during', 'refund_order after', 'void_order before'];
const expectedEndings = (inDoubt) =>
  Object.fromEntries(CASES.map(({ id }) => [id, IN_DOUBT.includes(id) ? inDoubt : ['ok']]));
const effects = (target) => target.effects.map(({ itemId }) => String(itemId)).toSorted();
const everyCase = CASES.map(({ id }) => id).toSorted();

describe.concurrent('a write takes effect once', () => {
  test(
    'when 2,000 intents come three times each to two executors, and in key order',
    { timeout: 360_000 },
    async (context) => {
      const { expect } = context;
      const rig = await startShop(context, { partitions: 4 });
      const workers = await Promise.all([rig.spawn(['execute', WORKER]), rig.spawn(['execute', WORKER])]);
      const keyOf = (number) => `K${number % 50}`;
      const numbers = Array.from({ length: 2000 }, (_, number) => number);
      const all = numbers.map((number) =>
        rig.intents(`T${number}`, [call('refund_order', `O${number}`)], { key: keyOf(number) }),
      );
      const running = new Set();
      const overlaps = [];
      rig.target.afterEffect = async ({ itemId }) => {
        const key = keyOf(Number(itemId.slice(1)));
        if (running.has(key)) overlaps.push(key);
        running.add(key);
        await new Promise(setImmediate);
        running.delete(key);
      };
      // One copy comes right behind its original, and one much later.
      await rig.publish(all.map((each) => [...each, ...each]));
      await rig.publish(all.toReversed());
      // In stages, so that only a stall fails, and not a busy machine.
      for (let count = 200; count <= 2000; count += 200) {
        const logs = () => workers.map(({ output }) => output.stderr).join('');
        await until(() => expect(rig.target.effects.length, logs()).toBeGreaterThanOrEqual(count));
      }
      await rig.executed();

      const done = rig.target.effects.map(({ itemId }) => Number(itemId.slice(1)));
      const byKey = (a, b) => (a % 50) - (b % 50);
      expect(done.toSorted(byKey)).toEqual(numbers.toSorted(byKey));
      expect(overlaps).toEqual([]);
      expect(await rig.messages('intents')).toHaveLength(6000);
      const results = await rig.records('results');
      expect(new Set(results.filter(({ status }) => status === 'ok').map(({ id }) => id)).size).toBe(2000);
      const starters = new Set(results.flatMap(({ start }) => start?.split('.')[1] ?? []));
      expect(starters.size, 'executors that wrote').toBe(workers.length);
      expect(await rig.records('deadLetters')).toEqual([]);
    },
  );

  test.for([
    ['', false],
    [', and Redis is wiped', true],
  ])('when the executor is killed before, during or after it%s', async ([, wipe], context) => {
    const { expect } = context;
    const { rig, target, child } = await midWrite(context);
    child.kill('SIGKILL');
    if (wipe) await rig.wipeRedis();
    await rig.execute(rig.handlers);
    await rig.executed();

    expect(await rig.endings(CASES.length)).toEqual(expectedEndings(['unknown']));
    const neverSent = ['refund_order before', 'void_order before'];
    expect(effects(target)).toEqual(everyCase.filter((id) => !neverSent.includes(id)));
    const holds = await rig.records('deadLetters');
    expect(holds.map(({ code }) => code)).toEqual(IN_DOUBT.map(() => 'unknown'));

    // A person looks each one up in the target.
    for (const hold of holds) {
      const happened = target.effects.some(({ id }) => id === hold.intent.id);
      await rig.verdict(hold, 'replay', { resolution: happened ? 'done' : 'not_done' });
    }
    expect(await rig.endings(CASES.length + holds.length)).toEqual(expectedEndings(['unknown', 'ok']));
    expect(effects(target)).toEqual(everyCase);
  });

  test('when the executor is frozen past its lease and then continued', async (context) => {
    const { expect } = context;
    const { rig, target, child } = await midWrite(context);
    child.kill('SIGSTOP');
    await rig.execute(rig.handlers);
    await rig.executed();
    expect(await rig.endings(CASES.length)).toEqual(expectedEndings(['unknown']));
    const holds = await rig.records('deadLetters');
    expect(holds).toHaveLength(IN_DOUBT.length);

    // It makes the writes that it had started, and is the only one who can say so.
    target.release();
    child.kill('SIGCONT');
    await rig.ended(CASES.length + IN_DOUBT.length);
    child.kill('SIGTERM');
    await until(() => expect(child.exitCode).toBe(0));
    expect(await rig.endings(0)).toEqual(expectedEndings(['unknown', 'ok']));

    // So a person's mistake does no harm.
    for (const hold of holds) await rig.verdict(hold, 'replay', { resolution: 'not_done' });
    expect(await rig.endings(CASES.length + 2 * holds.length)).toEqual(expectedEndings(['unknown', 'ok', 'ok']));
    expect(effects(target)).toEqual(everyCase);
  });

  test('and one that has started is in doubt, not unserved, when its deployment is gone', async (context) => {
    const { rig, child } = await midWrite(context);
    child.kill('SIGKILL');
    await rig.wipeRedis();
    await rig.execute({ look_up_order: rig.handlers.look_up_order });
    const endings = CASES.map(({ id, place }) => [id, [place === 'allow' ? 'error unserved' : 'unknown']]);
    context.expect(await rig.endings(CASES.length)).toEqual(Object.fromEntries(endings));
  });
});
