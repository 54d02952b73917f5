import { describe, expect, test } from 'vitest';
import { hasNoBrowser, useBrowser } from '../support/console-page.ts';
import { ME } from '../support/desk-rig.ts';
import { marked, markersIn, ROLES, SEALED } from '../support/markers.ts';
import { command, until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { shopTicket } from '../support/shop-pipeline.ts';

const FOR_APPROVERS = ['answer', 'decided', 'order', 'reason', 'text'];
const why = ['--reason', 'checked'];

describe.skipIf(hasNoBrowser)('who sees what', () => {
  const visit = useBrowser();
  const shop = useShop();
  const cli = (words, args, roles = ROLES.approver) =>
    command([...words.split(' '), 'test/fixtures/shop.ts', ...args], {
      env: { ...shop.rig.env, INTENTGATE_ROLES: roles },
    });

  // test/long/markers.test.ts does the same for the commands and notifications.
  test('markers reach only the role that they are for, on every screen', async () => {
    const { desk, rig } = shop;
    const [waiting, changed, decided] = await shop.hold(
      'approvals',
      marked(1, 25_000),
      marked(2, 25_000),
      marked('review', 900),
    );
    const [failed, doubt, invalid] = await shop.hold('deadLetters', marked('locked'), marked('doubt'), marked(3, -1));
    const input = (cents) => ['--input', JSON.stringify({ order_id: `${SEALED.order}-2b`, cents })];
    expect(await cli('approvals approve', [changed.id, ...input(26_000), ...why])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no more than was paid'),
    });
    expect(await cli('approvals reject', [changed.id, '--message', 'Sorry.', ...why])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Only a conversation'),
    });
    const decision = JSON.stringify({ action: 'decline', cents: 0, reason: SEALED.decided });
    const rulings = await Promise.all([
      cli('approvals approve', [changed.id, ...input(12_000), ...why]),
      cli('approvals approve', [decided.id, '--decision', decision, ...why]),
    ]);
    expect(rulings).toMatchObject([
      {
        code: 0,
        stdout: expect.stringMatching(/changed and approved by .*, who changed order_id, cents.*"cents":12000/s),
      },
      { code: 0, stdout: expect.stringMatching(/is decided by.*"action":"decline"/s) },
    ]);
    const value = JSON.stringify({ ...marked(3), card: SEALED.corrected });
    await shop.api('replayer', 'start', { action: 'replay', ids: [invalid.id], value, reason: 'a typo' });
    await until(() => expect(shop.refunds.map(({ cents }) => cents)).toEqual([12_000, 500]));
    await rig.drained(rig.pipeline.groups.executor, 'intents');
    const resume = await shop.pause('executor');
    await rig.send(marked('queued'));
    await rig.drained();

    for (const name of Object.keys(ROLES)) {
      const { page, dialog, button, card, confirm, open, openHold, sees } = await visit(shop.served, name);
      const replies = [];
      page.on('response', (response) => replies.push(response.text().catch(() => '')));
      const isApprover = name === 'approver';
      for (const [place, words] of [
        ['approvals', '1 of 1'],
        ['dead-letters', /Correction finished.*2 causes/s],
        [`dead-letters/causes/${doubt.cause.id}`, '1 of 1'],
        [waiting, isApprover ? 'Why you are asked' : 'takes the approve role'],
        [changed, isApprover ? 'What was changed' : 'Changed and approved'],
        [decided, isApprover ? 'What was decided' : 'Decided by'],
        [failed, 'What the handler said'],
        [doubt, 'What to look up'],
        [invalid, 'As corrected'],
        ['items?itemId=T-review', /Item T-review.*Decided by/s],
        ['items?itemId=T-queued', 'The executor is paused'],
        [`items/contracts/${rig.pipeline.contract()}`, 'Decide whether'],
        ['audit', /Approve needs_review.*Past jobs.*Replay of 1 dead letter/s],
        ['items?itemId=T-locked', /Refund order\s+failed/],
        ['', 'Limit: daily'],
      ]) {
        await (place.id ? openHold(place) : open(place));
        await sees(words);
        expect(await page.getByRole('searchbox').isVisible(), 'the search box').toBe(true);
      }
      for (const label of name === 'replayer' ? ['Recall', 'Resume'] : []) {
        await button(label, card('Executor')).click();
        await sees('1 intent is queued', dialog);
        await button('Cancel', dialog).click();
      }
      const expected = isApprover ? FOR_APPROVERS : [];
      expect(markersIn((await Promise.all(replies)).join()), `the ${name}’s screens`).toEqual(expected);
      if (name === 'revealer') {
        await open('items?itemId=T-locked');
        await button('Reveal').click();
        await confirm('Reveal');
        await sees(SEALED.handler);
        expect(markersIn(await page.content())).toEqual(['answer', 'handler', 'order']);
      }
      await page.close();
    }
    await resume();

    expect(markersIn((await desk.reveal(ME, invalid.id, 'an audit')).supplied)).toContain('corrected');
    const { approvals, deadLetters, verdicts } = await rig.everything();
    const stored = [JSON.stringify([approvals, deadLetters, verdicts]), await rig.redisDump(), ...rig.logLines];
    expect(markersIn(stored.join())).toEqual([]);
  }, 300_000);

  test('a replay of a named hold exits with 1 if it is set aside or closed', async () => {
    const before = (await shop.rig.records('verdicts')).length;
    await shop.rig.sendRecords([shopTicket('refuses'), shopTicket('newer')].map((value) => ({ key: 'one', value })));
    const [{ id }] = await shop.listed('deadLetters', 1);
    await until(() => expect(shop.refunds).toHaveLength(1));
    const replay = () => cli('dlq replay', [id, ...why], ROLES.replayer);
    expect(await replay()).toMatchObject({ code: 1, stdout: expect.stringContaining('1 set aside') });
    await shop.desk.discard(ME, { ids: [id], reason: 'too old' });
    expect(await replay()).toMatchObject({ code: 1, stdout: expect.stringContaining('closed by someone else') });
    expect(await shop.rig.records('verdicts')).toHaveLength(before + 1);
  });
});
