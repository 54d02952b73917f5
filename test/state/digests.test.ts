import { hash } from 'node:crypto';
import fc from 'fast-check';
import { describe, test } from 'vitest';
import { digestNames, update } from '../../src/state/facts.ts';
import { startRig, until } from '../support/rig.ts';

async function start({ onTestFinished }, dedupeWindowMs?) {
  const runtime = await (await startRig({ overrides: { dedupeWindowMs }, onFinished: onTestFinished })).oncall();
  const { connection: redis, prefix } = runtime.store;
  return { ...runtime, redis, buckets: () => redis.keys(`${prefix}d:*`) };
}

const nameOf = (seed) => digestNames.item(hash('sha256', String(seed)));

describe.concurrent('digests', () => {
  test('keep the first value of a small name and the greatest of a capital, at any length', async (context) => {
    const { digests } = await start(context);
    const fact = fc.tuple(
      fc.constantFrom('a', 'b', 'X', 'Y'),
      fc.nat(12),
      fc.nat(100_000),
      fc.stringMatching(/^[\w-]{0,70}$/),
    );
    let runs = 0;
    const agrees = fc.asyncProperty(fc.array(fact, { minLength: 1, maxLength: 30 }), async (facts) => {
      const [name, expected] = [nameOf(runs++), {}];
      const lines = facts.map(([kind, number, rank, rest]) => {
        const [key, value] = [kind + number, `${rank.toString(36)}:${rest}`];
        if (!(key in expected) || (kind < 'a' && rank > Number.parseInt(expected[key], 36))) expected[key] = value;
        return update(name, Date.now(), { [key]: value });
      });
      await digests.merge(lines.join('').repeat(2));
      context.expect(await digests.read(name)).toEqual(expected);
    });
    await fc.assert(agrees, { seed: 12, numRuns: 60 });
  });

  test('stay in compact hashes as the table grows, and are all still found', async (context) => {
    const { digests, redis, buckets } = await start(context);
    const names = Array.from({ length: 18_000 }, (_, seed) => nameOf(seed));
    const valueOf = (index) => String(index).padEnd(index % 10 === 0 ? 100 : 30, '-');
    for (let start = 0; start < names.length; start += 500) {
      const lines = names
        .slice(start, start + 500)
        .map((name, at) => update(name, Date.now(), { v: valueOf(start + at) }));
      await digests.merge(lines.join(''));
    }
    const found = await Promise.all(names.map((name) => digests.read(name)));
    context.expect(found.filter((facts, index) => facts?.v !== valueOf(index))).toEqual([]);
    const keys = await buckets();
    context.expect(keys.length).toBeGreaterThan(500);
    context.expect(Math.max(...(await Promise.all(keys.map((key) => redis.hlen(key)))))).toBeLessThanOrEqual(128);
  });

  test('that are pinned are published again before their last copy is a window old', async (context) => {
    const { digests, redis, store } = await start(context, 3200);
    const [plain, pinned] = [1, 2].map(nameOf);
    await digests.merge(update(plain, Date.now(), { v: '1' }) + update(pinned, Date.now(), { Phold: '1' }));
    await redis.del(`${store.prefix}changed`);
    await until(async () => {
      await digests.sweep();
      context.expect(await redis.get(`${store.prefix}changed`)).toBe(`${pinned} `);
    });
  });

  test('expire a window after their own time, unless they are pinned, and are then swept', async (context) => {
    const { expect } = context;
    const { digests, redis, buckets } = await start(context, 2000);
    const [past, plain, pinned] = [1, 2, 3].map(nameOf);
    const long = 'x'.repeat(200);
    await digests.merge(
      update(past, Date.now() - 4000, { v: '1' }) +
        update(plain, Date.now(), { long }) +
        update(pinned, Date.now(), { long, Phold: '1' }),
    );
    expect([await digests.read(past), await digests.read(plain)]).toEqual([undefined, { long }]);
    await until(async () => {
      await digests.sweep();
      expect((await redis.hkeys((await buckets())[0])).filter((field) => !field.startsWith(pinned))).toEqual([]);
    });
    expect(await digests.read(pinned)).toEqual({ long, Phold: '1' });

    await digests.merge(update(pinned, Date.now(), { Phold: '2' }) + update(plain, Date.now(), { v: 'new' }));
    expect(await digests.read(plain)).toEqual({ v: 'new' });
    await until(async () => (await digests.sweep(), expect(await buckets()).toEqual([])));
  });
});
