import { describe, test } from 'vitest';
import { defineExecutor, definePipeline, ToolError, Unavailable } from '../../app/index.ts';
import { testKeys } from '../../app/testing.ts';
import { HEADERS } from '../../producers/records.ts';
import { parseKeys } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { call, SHORT_LEASE, startShop } from '../fixtures/executor/rig.ts';
import { shop } from '../fixtures/executor/shop.ts';
import { deferred } from '../support/deferred.ts';
import { until } from '../support/rig.ts';
import { refundTool } from '../support/support-pipeline.ts';

const refund = (order, cents?) => call('refund_order', order, cents);
const lookUp = (order) => call('look_up_order', order);
const byOffset = (a, b) => a.origin.offset - b.origin.offset;

describe.concurrent('before a handler runs', () => {
  test('a forged, altered, expired, unauthorized or invalid intent is a redacted dead letter', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const one = (id, options?, cents?) => rig.intents(`hush-${id}`, [refund(`hush-order-${id}`, cents)], options)[0];
    const signedBy = (keys, role, message) => ({
      ...message,
      headers: { [HEADERS.signature]: keys.sign(role, message) },
    });
    const altered = one(4);
    await rig.publish([
      { ...one(1), headers: {} },
      signedBy(new Keyring(parseKeys(testKeys())), 'decider', one(2)),
      signedBy(rig.signer.keys, 'executor', one(3)),
      { ...altered, value: Buffer.from(altered.value.toString().replace('"cents":500', '"cents":900')) },
      { ...one(5), key: 'hush-other-key' },
      { value: null },
      one(6, { ttlMs: -1 }),
      one(7, { scopes: [] }),
      one(8, {}, 0),
    ]);
    await rig.execute(rig.handlers);
    await rig.executed();

    const holds = (await rig.records('deadLetters')).toSorted(byOffset);
    const codes = ['expired', 'unauthorized', 'schema_invalid'];
    expect(holds.map(({ code }) => code)).toEqual([...Array(6).fill('bad_signature'), ...codes]);
    expect(rig.target.requests).toEqual([]);
    expect(await rig.endings(3)).toEqual(
      Object.fromEntries(codes.map((code, index) => [`hush-${6 + index}`, [`error ${code}`]])),
    );
    const raw = (await rig.messages('deadLetters')).flatMap(({ key, value, headers }) => [
      key,
      value,
      ...headers.flat(),
    ]);
    expect([...raw, ...rig.logLines, await rig.redisDump()].join()).not.toContain('hush');

    // A replay is a person asking now, which mends an expiry and nothing else.
    for (const index of [3, 6, 7]) await rig.verdict(holds[index], 'replay');
    const again = await rig.waitFor('deadLetters', 2, ({ resolves }) => resolves);
    expect(again.toSorted(byOffset).map(({ code }) => code)).toEqual(['bad_signature', 'unauthorized']);
    await rig.ended(5);
    expect(rig.target.log).toEqual(['run refund_order hush-order-6']);
  });

  test('its start is on the results topic', async (context) => {
    const rig = await startShop(context);
    let seen;
    rig.target.intercept = async () => void (seen = await rig.records('results'));
    await rig.publish(rig.intents('T1', [refund('O1')]));
    await rig.execute(rig.handlers);
    context.expect(await rig.ended(1)).toMatchObject([{ status: 'ok', result: { refund_id: 'R-O1' } }]);
    context.expect(seen).toMatchObject([{ status: 'started' }]);
  });

  test('a second answer for the same turn is refused whole', async (context) => {
    const rig = await startShop(context);
    await rig.publish(rig.intents('T1', [refund('O1')]));
    await rig.execute(rig.handlers);
    await rig.executed();
    await rig.wipeRedis();
    await rig.publish(rig.intents('T1', [refund('O1'), refund('O2')]), rig.intents('T1', [refund('O1')]));
    await rig.executed();
    context.expect(await rig.endings(3)).toEqual({ T1: ['ok', 'skipped turn_conflict', 'skipped turn_conflict'] });
    context.expect(rig.target.log).toEqual(['run refund_order O1']);
  });
});

describe.concurrent('an idempotency key', () => {
  test('makes one refund of two, and holds another amount as a conflict', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    await rig.publish(rig.intents('T1', [refund('O1')]), rig.intents('T2', [refund('O1')]));
    await rig.execute(rig.handlers);
    const [first, second] = (await rig.ended(2)).toSorted((a, b) => !!a.duplicateOf - !!b.duplicateOf);
    expect(second).toMatchObject({ status: 'ok', result: first.result, duplicateOf: first.intentId });

    await rig.publish(rig.intents('T3', [refund('O1', 700)]));
    const [hold] = await rig.waitFor('deadLetters');
    expect(hold).toMatchObject({ code: 'key_conflict', tool: 'refund_order' });
    expect(rig.target.effects).toHaveLength(1);

    await rig.verdict(hold, 'replay', { resolution: 'new_key' });
    expect((await rig.endings(4)).T3).toEqual(['error key_conflict', 'ok']);
    expect(rig.target.effects.map(({ input }) => input.cents)).toEqual([500, 700]);
    expect(new Set(rig.target.effects.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
  });

  test('is freed by a ToolError, and not by a write in doubt', async (context) => {
    const rig = await startShop(context);
    rig.target.intercept = ({ itemId }) => ({ refused: { status: 422 }, lost: { status: 500 } })[itemId];
    const item = (id, order, cents, options?) => rig.intents(id, [refund(order, cents)], { key: 'K', ...options });
    await rig.publish(item('refused', 'O1', 900), item('corrected', 'O1', 500));
    await rig.publish(item('lost', 'O2', 500), item('same', 'O2', 500), item('other', 'O2', 600));
    await rig.publish(item('late', 'O2', 500, { ttlMs: -1 }));
    await rig.execute(rig.handlers);
    context.expect(await rig.endings(6)).toEqual({
      refused: ['error tool_failed'],
      corrected: ['ok'],
      lost: ['unknown'],
      same: ['unknown'],
      other: ['error key_conflict'],
      late: ['error expired'],
    });
    context.expect(rig.target.requests.map(({ itemId }) => itemId)).toEqual(['refused', 'corrected', 'lost']);
  });
});

describe.concurrent('the calls of a turn', () => {
  test('run in order for items without a key, while the items run side by side', async (context) => {
    const rig = await startShop(context, { partitions: 3 });
    const items = ['A', 'B', 'C', 'D'];
    rig.target.afterEffect = ({ index, itemId }) => (index === 0 ? rig.target.park(itemId) : undefined);
    const messages = items.flatMap((id) =>
      rig.intents(
        id,
        [0, 1, 2].map((n) => refund(`${id}${n}`)),
        { key: null },
      ),
    );
    await (await rig.oncall()).publisher.send(messages);
    await rig.execute(rig.handlers);
    await rig.parked(items.length);
    context.expect(rig.target.requests).toHaveLength(items.length);
    rig.target.release();
    context.expect(await rig.endings(12)).toEqual(Object.fromEntries(items.map((id) => [id, ['ok', 'ok', 'ok']])));
    const order = rig.target.effects.toSorted((a, b) => a.itemId.localeCompare(b.itemId)).map(({ index }) => index);
    context.expect(order).toEqual(items.flatMap(() => [0, 1, 2]));
  });

  test('are skipped after a failure, held, and can be replayed in order', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    rig.target.intercept = ({ index }) => (index === 1 ? { status: 422, body: { message: 'Closed.' } } : undefined);
    await rig.publish(rig.intents('T1', [refund('O1'), refund('O2'), lookUp('O2'), refund('O3')]));
    await rig.execute(rig.handlers);
    const holds = await rig.waitFor('deadLetters', 3);
    expect(holds.map(({ code }) => code)).toEqual(['tool_failed', 'skipped', 'skipped']);
    expect((await rig.ended(4))[1].message).toBe('Closed.');

    rig.target.intercept = () => undefined;
    for (const hold of holds) await rig.verdict(hold, 'replay');
    expect((await rig.endings(7)).T1).toEqual(['ok', 'error tool_failed', 'skipped', 'skipped', 'ok', 'ok', 'ok']);
    expect(rig.target.log).toEqual(['O1', 'O2', 'O3'].map((order) => `run refund_order ${order}`));
  });

  test('are never reported as skipped once they have started', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    rig.target.afterEffect = ({ index }) => (index === 1 ? { status: 500 } : undefined);
    await rig.publish(rig.intents('T1', [refund('O1'), refund('O2')]));
    await rig.execute(rig.handlers);
    const [hold] = await rig.waitFor('deadLetters');
    await rig.executed();

    // The record of the first call is lost, as when it has aged out.
    const { store } = await rig.oncall();
    await store.connection.del(`${store.prefix}calls:${hold.itemRef}`);
    await rig.verdict(hold, 'replay');
    expect(await rig.endings(3)).toEqual({ T1: ['ok', 'unknown', 'unknown'] });
    expect(rig.target.effects).toHaveLength(2);
  });
});

describe.concurrent('a handler', () => {
  test('that returns a bad result publishes none of it, and its write is not made again', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const circular = { refund_id: 'hush' };
    circular.self = circular;
    const bad = { type: { refund_id: ['hush'] }, json: circular, bytes: { refund_id: 'hush'.repeat(70_000) } };
    const spoiled = ({ run }) => ({ run: async (args) => (await run(args), bad[args.input.order_id]) });
    const { refund_order, look_up_order } = rig.handlers;
    await rig.publish(Object.keys(bad).map((id) => rig.intents(id, [refund(id)], { key: 'K' })));
    await rig.publish(rig.intents('read', [lookUp('type')], { key: 'K' }));
    await rig.execute({ refund_order: spoiled(refund_order), look_up_order: spoiled(look_up_order) });

    const holds = (await rig.waitFor('deadLetters', 4)).toSorted(byOffset);
    expect(holds.map(({ issues }) => issues[0].code)).toEqual(['type', 'json', 'bytes', 'required']);
    await rig.verdict(holds[0], 'replay');
    await rig.verdict(holds[1], 'replay', { resolution: 'done', supplied: { refund_id: 'R9' } });
    await rig.verdict(holds[2], 'replay', { resolution: 'done', supplied: { refund_id: 9 } });
    expect(await rig.endings(7)).toEqual({
      type: ['unknown result_invalid', 'unknown'],
      json: ['unknown result_invalid', 'ok'],
      bytes: ['unknown result_invalid', 'unknown result_invalid'],
      read: ['error result_invalid'],
    });
    const results = await rig.records('results');
    expect(results.flatMap(({ result }) => result ?? [])).toEqual([{ refund_id: 'R9' }]);
    expect(JSON.stringify([results, holds, rig.logLines])).not.toContain('hush');
    expect(rig.target.effects).toHaveLength(3);
  });

  test('that throws is reconciled, run again or held, as it allows', async (context) => {
    const rig = await startShop(context);
    const { target } = rig;
    const runs = (id) => target.requests.filter(({ itemId, action }) => itemId === id && action === 'run').length;
    target.dedupes = ({ tool }) => tool === 'credit_order';
    target.intercept = ({ itemId, action }) =>
      itemId.endsWith('never') && action === 'run' ? { status: 500 } : undefined;
    target.afterEffect = ({ itemId }) => (runs(itemId) === 1 ? { status: 500 } : undefined);
    const cases = {
      plain: ['refund_order', 'unknown', 1],
      confirmed: ['void_order', 'ok', 1],
      'reconcile never': ['void_order', 'unknown', 1],
      retried: ['credit_order', 'ok', 2],
      'retried never': ['credit_order', 'unknown', 3],
      'read never': ['look_up_order', 'error tool_failed', 3],
    };
    await rig.publish(Object.entries(cases).map(([id, [tool]]) => rig.intents(id, [call(tool, id)])));
    await rig.execute(rig.handlers);
    const endings = await rig.endings(6);
    const seen = Object.entries(cases).map(([id, [tool]]) => [id, [tool, ...endings[id], runs(id)]]);
    context.expect(Object.fromEntries(seen)).toEqual(cases);
    context
      .expect(target.effects.map(({ itemId }) => String(itemId)).toSorted())
      .toEqual(['confirmed', 'plain', 'retried']);
  });

  test('that is unavailable is waited for, through a restart and a wipe, with no dead letter', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    rig.target.intercept = () => ({ status: 401 });
    await rig.publish(['O1', 'O2'].map((order) => rig.intents(order, [refund(order)], { key: 'K' })));
    const first = await rig.execute(rig.handlers);
    await until(() => expect(rig.target.requests.length).toBeGreaterThan(4));
    expect(first.troubles()['tool refund_order']).toContain('HTTP 401');
    await first.stop();
    const tries = await rig.records('results');
    expect(tries.flatMap(({ cleared = [] }) => cleared)).toEqual(tries.flatMap(({ start }) => start ?? []));

    const second = await rig.execute(rig.handlers);
    await until(() => expect(second.troubles()).toHaveProperty(['tool refund_order']));
    await rig.wipeRedis();
    rig.target.intercept = () => undefined;
    expect(await rig.endings(2)).toEqual({ O1: ['ok'], O2: ['ok'] });
    expect(rig.target.log).toEqual(['run refund_order O1', 'run refund_order O2']);
    expect(await rig.records('deadLetters')).toEqual([]);
    expect(second.troubles()).toEqual({});
  });

  test('that was unavailable, and then wrote, is not run again when a failover loses the second try', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const { store } = await rig.oncall();
    const { connection: redis } = store;
    const { target } = rig;
    target.intercept = () => ({ status: 503 });
    await rig.publish(rig.intents('T1', [refund('O1')]));
    await rig.execute(rig.handlers);
    const isState = (key) => /}:(d:|digests|checkpoints|ahead:)/.test(key);
    const keys = async () => (await redis.keys(`${store.prefix}*`)).filter(isState);
    // Tries wait at the target meanwhile, so the copy is of one moment, at which a try had been taken back.
    await rig.waitFor('results', 1, ({ cleared }) => cleared);
    const copied = deferred();
    target.intercept = () => (target.parked.push('down'), copied.promise.then(() => ({ status: 503 })));
    await rig.parked(1);
    const replica = await Promise.all((await keys()).map(async (key) => [key, await redis.dumpBuffer(key)]));
    target.parked.length = 0;
    copied.resolve();
    target.intercept = () => undefined;
    target.afterEffect = () => target.park('written');
    await rig.parked(1);

    const failover = redis.multi().del(`${store.prefix}epoch`, ...(await keys()));
    for (const [key, dump] of replica) failover.restore(key, 0, dump);
    await failover.exec();
    await rig.publish(rig.intents('T2', [refund('O1')]));
    expect(await rig.endings(1)).toEqual({ T2: ['unknown'] });
    target.release();
    expect((await rig.endings(2)).T1).toEqual(['ok']);
    expect(target.effects).toHaveLength(1);
  });

  test('that is unavailable stops being tried when its intent expires or loses its permission', async (context) => {
    const tried = new Set();
    const allow = ({ input }) => input.order_id !== 'revoked' || !tried.has('revoked');
    const rig = await startShop(context, { overrides: { tools: () => [{ ...refundTool, allow }] } });
    const run = ({ input }) => {
      tried.add(input.order_id);
      throw new Unavailable();
    };
    await rig.execute({ refund_order: { run } });
    await rig.publish(rig.intents('T1', [refund('O1')], { ttlMs: 3000 }), rig.intents('T2', [refund('revoked')]));
    context.expect(await rig.endings(2)).toEqual({ T1: ['error expired'], T2: ['error unauthorized'] });
  });

  test('that fails after losing its claim does not speak for the worker that took over', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const stale = deferred();
    const run = async () => {
      rig.target.parked.push('stale');
      await stale.promise;
      throw new ToolError('No.');
    };
    rig.target.afterEffect = () => rig.target.park('successor');
    await rig.publish(rig.intents('T1', [call('credit_order', 'O1')]));
    const first = await rig.execute({ credit_order: { run, retrySafe: true } });
    await rig.parked(1);
    await rig.wipeRedis();
    await rig.execute(rig.handlers);
    await rig.parked(2);

    stale.resolve();
    await first.stop();
    rig.target.release();
    await rig.executed();
    expect(await rig.endings(1)).toEqual({ T1: ['ok'] });
    expect(await rig.records('deadLetters')).toEqual([]);
  });

  test('that is cut short is in doubt, whatever it then throws', async (context) => {
    const rig = await startShop(context);
    const errors = { unavailable: new Unavailable(), refused: new ToolError('No.') };
    const run = ({ input, signal }) =>
      new Promise((_, reject) => signal.addEventListener('abort', () => reject(errors[input.order_id])));
    await rig.publish(Object.keys(errors).map((id) => rig.intents(id, [refund(id)])));
    await rig.execute({ refund_order: { run, timeoutMs: 100 } });
    context.expect(await rig.endings(2)).toEqual({ unavailable: ['unknown'], refused: ['unknown'] });
  });

  test('that ignores its deadline is not overlapped, and its success is recorded when it comes', async (context) => {
    const { expect } = context;
    const rig = await startShop(context);
    const slow = deferred();
    let runs = 0;
    async function run(args) {
      runs++;
      await slow.promise;
      return rig.handlers.refund_order.run({ ...args, signal: new AbortController().signal });
    }
    await rig.publish(rig.intents('T1', [refund('O1')]));
    await rig.execute({ refund_order: { run, timeoutMs: 100, retrySafe: true } });
    const [hold] = await rig.waitFor('deadLetters');
    await rig.verdict(hold, 'replay', { resolution: 'not_done' });
    const [, again] = await rig.waitFor('deadLetters', 2);
    expect(again).toMatchObject({ code: 'unknown', issues: [{ code: 'still_running' }] });

    slow.resolve();
    await rig.ended(3);
    await rig.verdict(again, 'replay', { resolution: 'not_done' });
    expect(await rig.endings(4)).toEqual({ T1: ['unknown', 'unknown', 'ok', 'ok'] });
    expect([runs, rig.target.effects.length]).toEqual([1, 1]);
  });
});

describe.concurrent('deployments that each serve some tools', () => {
  test('keep a key’s order between them, and wait for one that is down', async (context) => {
    const { expect } = context;
    const rig = await startShop(context, { env: SHORT_LEASE });
    const { refund_order, void_order } = rig.handlers;
    await (await rig.execute({ void_order })).stop();
    const refunds = await rig.execute({ refund_order });
    const calls = ['refund_order', 'void_order', 'refund_order'].map((tool, index) => call(tool, `O${index}`));
    await rig.publish(
      rig.intents('T1', calls, { key: 'K' }),
      rig.intents('T2', [call('void_order', 'O3')], { key: 'K' }),
    );
    await rig.publish(rig.intents('stale', [call('void_order', 'O4')], { ttlMs: 0 }));
    await until(() => expect(refunds.troubles()['tool void_order']).toContain('wait for the deployment'));
    expect(await rig.endings(2)).toEqual({ T1: ['ok'], stale: ['error expired'] });

    await rig.execute({ void_order });
    expect(await rig.endings(5)).toMatchObject({ T1: ['ok', 'ok', 'ok'], T2: ['ok'] });
    expect(rig.target.effects.map(({ input }) => input.order_id)).toEqual(['O0', 'O1', 'O2', 'O3']);
    await until(() => expect(refunds.troubles()).toEqual({}));
  });

  test('hold the intents that nobody has ever served, until somebody does', async (context) => {
    const { expect } = context;
    const rig = await startShop(context, { env: SHORT_LEASE });
    const { refund_order, void_order } = rig.handlers;
    const unserved = Array.from({ length: 40 }, (_, n) =>
      rig.intents(`U${n}`, [call('void_order', `O${n}`)], { key: 'K' }),
    );
    await rig.publish(unserved, rig.intents('T1', [refund('O1')], { key: 'K' }));
    await rig.execute({ refund_order });
    expect(await rig.endings(41)).toMatchObject({ U0: ['error unserved'], U39: ['error unserved'], T1: ['ok'] });
    const holds = await rig.waitFor('deadLetters', 40);

    await rig.execute({ void_order });
    await rig.verdict(holds[0], 'replay');
    expect((await rig.endings(42)).U0).toEqual(['error unserved', 'ok']);
    expect(rig.target.log).toEqual(['run refund_order O1', 'run void_order O0']);
  });
});

describe('defineExecutor refuses', () => {
  const run = () => ({});
  test.for([
    ['at least one tool', {}],
    ['no tool of that name', { refund: { run } }],
    ['give it as { run }', { refund_order: run }],
    ['"retrysafe" is not an option', { refund_order: { run, retrysafe: true } }],
    ['retrySafe must be true or false', { refund_order: { run, retrySafe: 'false' } }],
    ['at most 2147483647', { refund_order: { run, timeoutMs: 2 ** 31 } }],
    ['group must be', { refund_order: { run } }, { group: '' }],
  ])('with "%s"', ([message, handlers, options], { expect }) => {
    expect(() => defineExecutor(definePipeline(shop('shop')), handlers, options)).toThrow(message);
  });
});
