import fc from 'fast-check';
import { expect, test } from 'vitest';
import { assign } from '../../src/adapters/kafka/assignor.ts';
import { nameOf } from '../../src/adapters/kafka/partitions.ts';

const SEEDED = { seed: 7, numRuns: 300 };
const TOPICS = ['a', 'b', 'c'];
const partition = fc.record({ topic: fc.constantFrom(...TOPICS), partition: fc.nat(14) });
const member = fc.record({ topics: fc.subarray(TOPICS), owned: fc.array(partition) });

test('every partition goes to one member that reads its topic, evenly, whatever members claim to own', () => {
  fc.assert(
    fc.property(fc.array(member, { minLength: 1 }), fc.nat(12), (specs, count) => {
      const members = specs.map((spec, index) => ({ ...spec, memberId: String(index) }));
      const result = assign(members, () => count);
      for (const topic of TOPICS) {
        const shares = members
          .filter(({ topics }) => topics.includes(topic))
          .map(({ memberId }) => result.get(memberId)!.filter((each) => each.topic === topic));
        const given = [...result.values()].flat().filter((each) => each.topic === topic);
        expect(given).toHaveLength(shares.length > 0 ? count : 0);
        expect(new Set(shares.flat().map(nameOf)).size).toBe(given.length);
        for (const share of shares) expect(Math.abs(share.length - count / shares.length)).toBeLessThan(1);
      }
    }),
    SEEDED,
  );
});

test('when one member comes or goes, no partition moves between the others', () => {
  fc.assert(
    fc.property(fc.integer({ min: 2, max: 8 }), fc.nat(30), fc.boolean(), (size, count, comes) => {
      const ids = Array.from({ length: size }, (_, index) => String(index));
      const before = assign(
        ids.map((memberId) => ({ memberId, topics: TOPICS, owned: [] })),
        () => count,
      );
      const nextIds = comes ? ['new', ...ids] : ids.slice(1);
      const after = assign(
        nextIds.map((memberId) => ({ memberId, topics: TOPICS, owned: before.get(memberId) ?? [] })),
        () => count,
      );
      for (const id of ids.slice(1)) {
        const [larger, smaller] = comes ? [before, after] : [after, before];
        expect(larger.get(id)).toEqual(expect.arrayContaining(smaller.get(id)!));
      }
    }),
    SEEDED,
  );
});
