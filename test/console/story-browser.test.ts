import { readFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { hasNoBrowser, PHONE, useBrowser } from '../support/console-page.ts';
import { command, until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { MARKERS, shopTicket } from '../support/shop-pipeline.ts';

const SEALED = { ...MARKERS, order: 'O-private', decided: 'broken' };
const ROLES = { viewer: 'view', replayer: 'view,replay', approver: 'view,approve', revealer: 'view,reveal' };
const markersIn = (text) => Object.keys(SEALED).filter((name) => text.includes(SEALED[name]));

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
      expect(markersIn(revealed.text), name).toEqual(name === 'revealer' ? ['handler', 'order', 'decided'] : []);
    }

    // What these commands print does not depend on the role, so they run once, with every role.
    const all = 'view,replay,approve,reveal';
    const printed = await Promise.all([
      cli('item', ['T-m'], all),
      cli('contract', [hash], all),
      cli('audit', ['--csv'], all),
      cli('item', ['T-m', '--reveal', '--reason', 'curious'], 'view,replay,approve'),
      cli('item', ['T-none'], all),
    ]);
    expect(printed).toMatchObject([
      { code: 0, stdout: expect.stringMatching(/waiting for a person.*Call 1 +refund_order failed/s) },
      { code: 0, stdout: expect.stringContaining('Decide whether') },
      { code: 0, stdout: expect.stringContaining('"reveal","revealer","a complaint"') },
      { code: 1, stderr: expect.stringContaining('lacks the reveal role') },
      { code: 1, stderr: expect.stringContaining('No item has that id') },
    ]);
    expect(markersIn(JSON.stringify(printed) + (await shop.rig.redisDump()))).toEqual([]);
  }, 200_000);
});
