import { readFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { hasNoBrowser, PHONE, useBrowser } from '../support/console-page.ts';
import { markersIn, ROLES } from '../support/markers.ts';
import { command, until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { MARKERS, shopTicket } from '../support/shop-pipeline.ts';

describe.skipIf(hasNoBrowser)('looking back', () => {
  const visit = useBrowser();
  const shop = useShop();
  const cli = (words, args, roles) =>
    command([...words.split(' '), 'test/fixtures/shop.ts', ...args], {
      env: { ...shop.rig.env, INTENTGATE_ROLES: roles },
    });

  test('an approval is followed to its failed write, which the search box and the audit find', async () => {
    const [hold] = await shop.hold('approvals', shopTicket('locked/1', 25_000));
    const { page, button, card, confirm, openHold, sees, check } = await visit(shop.served, 'oncall', PHONE);
    await openHold(hold);
    await button('Approve').click();
    await confirm('Approve', '=1+1');
    await sees(/Approved by oncall.*refund_order failed with tool_failed.*Open the new hold/s);

    await page.getByRole('searchbox').fill('T-locked/1');
    await page.keyboard.press('Enter');
    await sees(/waiting for a person.*Refund order\s+failed.*claude-opus-5.*Approved by oncall/s);
    await check('story');
    await button('Reveal').click();
    await confirm('Reveal');
    await sees(MARKERS.handler);
    await page.getByRole('link', { name: shop.rig.pipeline.contract() }).click();
    await sees('Decide whether the ticket asks for a refund');
    await check('contract');

    await page.getByRole('link', { name: 'Audit' }).click();
    await page.getByLabel('Action').selectOption('approve');
    await sees(/Approve needs_approval.*T-locked\/1.*1 of 1/s);
    await check('audit');
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      button('Export CSV', card('What was done')).click(),
    ]);
    expect(await readFile(await download.path(), 'utf8')).toContain(`"approve","oncall","'=1+1"`);
  }, 200_000);

  test('an approval and a replay say that they are queued in a pause, and are then followed to their ends', async () => {
    const [approval] = await shop.hold('approvals', shopTicket('paused', 25_000));
    const [letter] = await shop.hold('deadLetters', shopTicket('refuses-locked'));
    shop.isMended = true;
    const resume = await shop.pause('executor');
    const { page, button, confirm, job, openHold, sees } = await visit(shop.served, 'oncall');
    await openHold(approval);
    await button('Approve').click();
    await confirm('Approve');
    await sees(/Approved by oncall\s+queued\s+The executor is paused/);
    await openHold(letter);
    await button('Replay').click();
    await confirm('Replay', 'in a pause');
    await sees(/Replayed by oncall\s+queued\s+The executor is paused/);
    await sees(/Replay sent\s+0 of 1.*The executor is paused/s, job('in a pause'));

    await resume();
    await sees(/Failed again\s+1.*tool_failed/s, job('in a pause'));
    await sees(/Replayed by oncall\s+refund_order failed with tool_failed/);
    expect(await page.locator('main').innerText()).not.toMatch(/Recovered|went through/);
    await page.getByRole('link', { name: 'Open the new hold' }).click();
    await sees('What the handler said');
    await openHold(approval);
    await sees(/Approved by oncall\s+went through/);
    expect(shop.refunds).toEqual([{ order_id: 'O-paused', cents: 25_000 }]);
  });

  test('markers are in a story only once it is revealed, whatever the role', async () => {
    const [hold] = await shop.hold('approvals', shopTicket('m', 25_000, { order_id: 'O-private-locked' }));
    const hash = shop.rig.pipeline.contract();
    expect(await cli('approvals approve', [hold.id, '--reason', 'fine'], ROLES.approver)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/refund_order failed with tool_failed. See dead letter/),
    });
    await until(async () =>
      expect((await shop.api('viewer', 'story', { itemId: 'T-m' })).text).toContain('tool_failed'),
    );
    for (const name of Object.keys(ROLES)) {
      const replies = await Promise.all([
        shop.api(name, 'story', { itemId: 'T-m' }),
        shop.api(name, 'contract', { hash }),
        shop.api(name, 'audit'),
      ]);
      expect(replies.map(({ status }) => status)).toEqual([200, 200, 200]);
      expect(markersIn(replies.map(({ text }) => text).join()), name).toEqual([]);
      const revealed = await shop.api(name, 'revealStory', { itemId: 'T-m', reason: 'a complaint' });
      expect(markersIn(revealed.text), name).toEqual(name === 'revealer' ? ['answer', 'handler', 'order'] : []);
    }
    expect(await cli('item', ['T-none'], ROLES.viewer)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('No item has that id'),
    });
  }, 200_000);
});
