import { expect, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { entryNames } from '../../src/state/entries.ts';
import { startRig, until } from '../support/rig.ts';
import { ticket } from '../support/support-pipeline.ts';

test('an id that is held again after the window stays held through a rebuild', async () => {
  const rig = await startRig({ script: () => reply.refusal(), overrides: { dedupeWindowMs: 3000 } });
  await rig.run();
  await rig.send(ticket(0));
  const [old] = await rig.waitFor('deadLetters');
  await rig.verdict(old, 'discard');
  const { holds, entries, items, store } = await rig.oncall();
  const entry = entryNames.item(old.itemRef);
  await until(async () => expect([await holds.get(old.id), (await entries.read(entry)).size]).toEqual([undefined, 0]));

  await rig.send(ticket(0, { text: 'Another matter.' }));
  const fresh = (await rig.waitFor('deadLetters', 2))[1];
  await rig.drained();
  await store.connection.del(await store.connection.keys(`${store.prefix}*`));

  expect(await holds.get(fresh.id)).toMatchObject({ hold: fresh, verdict: undefined });
  expect(await items.fingerprintOf(old.itemRef)).toBe(fresh.fingerprint);
  expect(await holds.get(old.id)).toBeUndefined();
});
