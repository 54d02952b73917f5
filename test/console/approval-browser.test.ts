import { Type } from '@sinclair/typebox';
import { describe, expect, test } from 'vitest';
import { definePipeline, openDesk } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { hasNoBrowser, PHONE, useBrowser } from '../support/console-page.ts';
import { startConsoleRig } from '../support/console-rig.ts';
import { ME } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { MARKERS, shopTicket } from '../support/shop-pipeline.ts';
import { converseMode, refund, refundCall, ticket } from '../support/support-pipeline.ts';

describe.skipIf(hasNoBrowser)('the approval page', () => {
  const visit = useBrowser();
  const shop = useShop();
  const refunded = (...refunds) =>
    until(() => expect(shop.refunds).toEqual(refunds.map(([id, cents]) => ({ order_id: `O-${id}`, cents }))));

  test('says why and what, takes two keys or two taps, and opens the next approval', async () => {
    const [first] = await shop.hold('approvals', shopTicket(1, 25_000));
    await shop.hold('approvals', shopTicket(2, 30_000));
    const { page, dialog, card, open, sees, check } = await visit(shop.served, 'approver', {
      viewport: { width: 1000, height: 1010 },
    });
    await open('approvals');
    await sees(/Refund order\s+Ticket ID T-1 · Paid cents 25000/);
    await check('queue');
    await page.getByRole('link', { name: 'Refund order' }).first().click();
    await sees('It is over $100', card('Why you are asked'));
    await sees(
      new RegExp(`Order ID\\s+O-1\\s+Text\\s+${MARKERS.text}\\s+Paid, in cents\\s+25000`),
      card('What came in'),
    );
    await sees(/Refund order\s+Order ID\s+O-1\s+Cents\s+25000/, card('What happens if you approve'));
    await check('approval');
    for (const _ of [1, 2]) await page.reload().then(() => sees('It is over $100'));

    await page.keyboard.press('a');
    await dialog.waitFor();
    await page.keyboard.press('Enter');
    await sees(/The one before: Refund order · Ticket ID T-1.*Approved by approver.*O-2/s);
    await check('next-approval');
    await refunded([1, 25_000]);
    const { history } = await shop.desk.show(ME, first.id);
    expect(history).toMatchObject([{ event: 'held' }, { event: 'reveal', times: 3 }, { event: 'approve' }]);

    const phone = await visit(shop.served, 'approver', { ...PHONE, colorScheme: 'dark' });
    await phone.page.goto(page.url());
    await phone.sees('O-2');
    await phone.check('approval-phone');
    const { y, height } = await phone.button('Approve').boundingBox();
    expect(y + height, 'the button is on the first screen').toBeLessThanOrEqual(PHONE.viewport.height);
    await phone.button('Approve').tap();
    await phone.check('approve-phone');
    await phone.button('Approve', phone.dialog).tap();
    await phone.sees('Nothing awaits approval');
    await refunded([1, 25_000], [2, 30_000]);
  });

  test('keeps a review open when its decision breaks a rule, and says what was decided', async () => {
    const [greedy, declined] = await shop.hold('approvals', shopTicket('review-1', 900), shopTicket('review-2'));
    const { dialog, button, card, openHold, sees, check } = await visit(shop.served, 'approver');
    await openHold(greedy);
    await button('Decide').click();
    await button('Submit decision').click();
    await sees('asks for a review again', dialog.getByRole('alert'));
    await dialog.getByLabel('Action').selectOption('Refund');
    await dialog.getByLabel('Cents').fill('5000');
    await button('Submit decision').click();
    await sees('refund no more than was paid', dialog.getByRole('alert'));
    await check('review');
    await dialog.getByLabel('Cents').fill('700');
    await button('Submit decision').click();
    await refunded(['review-1', 700]);
    await sees('O-review-2');

    await button('Decide').click();
    await button('JSON').click();
    await dialog.getByLabel('Decision as JSON').fill('{"action":"decline","cents":0,"reason":"worn out"}');
    await button('Submit decision').click();
    await sees('Nothing awaits approval');
    await openHold(declined);
    await sees(/Decided by approver, who changed action, reason\s+decision recorded/);
    await sees(/Action\s+decline.*worn out/s, card('What was decided'));
    await check('decided');
    expect(shop.refunds).toHaveLength(1);
  });

  test('takes a changed input through the gate, on a phone', async () => {
    const [hold] = await shop.hold('approvals', shopTicket(3, 25_000));
    const { dialog, button, card, openHold, sees, check } = await visit(shop.served, 'approver', PHONE);
    await openHold(hold);
    await button('Change').tap();
    for (const [cents, refusal] of [
      ['120,50', 'must be integer'],
      ['26000', 'no more than was paid'],
    ]) {
      await dialog.getByLabel('Cents').fill(cents);
      await button('Approve with changes').tap();
      await sees(refusal, dialog.getByRole('alert'));
    }
    await check('change-phone');
    await dialog.getByLabel('Cents').fill('12000');
    await button('Approve with changes').tap();
    await refunded([3, 12_000]);
    await sees('Changed and approved by approver, who changed cents');
    await openHold(hold);
    await sees(/Cents\s+Proposed\s+25000\s+Approved\s+12000/, card('What was changed'));
    expect((await shop.rig.records('intents')).at(-1).approval).toEqual({
      holdId: hold.id,
      actor: 'approver',
      changed: true,
    });
  });

  test('approves after a newer write to the key only once the box is ticked', async () => {
    await shop.rig.sendRecords([shopTicket('old', 25_000), shopTicket('new')].map((value) => ({ key: 'one', value })));
    const [hold] = await shop.listed('approvals', 1);
    await refunded(['new', 500]);
    const { dialog, button, openHold, sees, check } = await visit(shop.served, 'approver');
    await openHold(hold);
    await sees('Something newer may have been done');
    await button('Approve').click();
    await button('Approve', dialog).click();
    await sees('set aside and stays open', dialog.getByRole('alert'));
    await check('newer-write');
    expect(await shop.desk.show(ME, hold.id)).toMatchObject({ open: true });
    await dialog.getByLabel('Approve even after a newer write').check();
    await button('Approve', dialog).click();
    await refunded(['new', 500], ['old', 25_000]);
  });

  test('filters the queue, and stays within the filter', async () => {
    await shop.hold('approvals', shopTicket('review-3'), shopTicket(4, 25_000), shopTicket('review-4'));
    const { page, dialog, button, open, sees } = await visit(shop.served, 'approver');
    await open('approvals');
    await page.getByLabel('Kind').selectOption('Review (2)');
    await sees('2 of 2');
    await page.getByRole('link', { name: 'Review' }).last().click();
    for (const next of [/Rejected by approver.*could not be decided/s, 'Nothing matches the filter']) {
      await button('Reject').click();
      await button('Reject', dialog).click();
      await dialog.waitFor({ state: 'detached' });
      await sees(next);
    }
    expect(await page.getByLabel('Kind').locator(':checked').innerText()).toBe('Review (0)');
    await shop.listed('approvals', 1);
  });

  test('keeps the dialog and its text when someone else rules first', async () => {
    const [hold] = await shop.hold('approvals', shopTicket(5, 25_000));
    const { page, dialog, button, openHold, sees } = await visit(shop.served, 'approver');
    await openHold(hold);
    await button('Reject').click();
    await dialog.getByLabel('Reason').fill('looks like fraud ');
    await shop.desk.approve(ME, hold.id, { reason: 'fine', callsHash: (await shop.desk.show(ME, hold.id)).callsHash });
    await sees('closed while you had it open. Approved by on-call', dialog.getByRole('alert'));
    await page.locator('.actions').waitFor({ state: 'detached' });
    await page.keyboard.type('12 jk\n');
    expect(await dialog.getByLabel('Reason').inputValue()).toBe('looks like fraud 12 jk');
    expect(page.url()).toContain(hold.id);
    await refunded([5, 25_000]);
  });

  test('offers no Cancel once a verdict is sent, and tells the loser of a race', async () => {
    const [hold] = await shop.hold('approvals', shopTicket(6, 25_000));
    const { page, dialog, button, openHold, sees } = await visit(shop.served, 'approver');
    const sent = new Promise((resolve) => void page.route('**/api/approve', resolve));
    await openHold(hold);
    await button('Approve').click();
    await button('Approve', dialog).click();
    const request = await sent;
    for (const _ of [1, 2, 3]) await page.keyboard.press('Escape');
    expect(await dialog.getByRole('button').allInnerTexts()).toEqual(['Working…']);

    await shop.desk.reject(ME, hold.id, 'fraud');
    await request.continue();
    await sees('Rejected by on-call', dialog.getByRole('alert'));
    expect(shop.refunds).toEqual([]);
  });

  test('offers Try again, and nothing else, if the calls cannot be loaded', async () => {
    const [hold] = await shop.hold('approvals', shopTicket(7, 25_000));
    const { page, button, openHold, sees } = await visit(shop.served, 'approver');
    await page.route('**/api/proposal', (request) => request.abort(), { times: 1 });
    await openHold(hold);
    await sees('does not answer', page.getByRole('alert'));
    expect(await page.locator('main button:visible').allInnerTexts()).toEqual(['Try again']);
    await button('Try again').click();
    await button('Approve').waitFor();
  });

  test('asks again, with the rule’s message, if only the decider can run the rule', async () => {
    const [hold] = await shop.hold('approvals', shopTicket('review-5', 900));
    const withoutDatabase = definePipeline({
      ...shop.rig.pipeline.definition,
      context: () => Promise.reject(new Error('no route')),
    });
    const desk = await openDesk(withoutDatabase, { env: shop.rig.env, log: shop.rig.log });
    const { callsHash } = await desk.show(ME, hold.id);
    const ruled = desk.approve(ME, hold.id, { reason: 'generous', callsHash, decision: JSON.stringify(refund(5000)) });
    const { next } = await ruled.finally(() => desk.close());
    const { button, card, openHold, sees } = await visit(shop.served, 'approver');
    await openHold(next);
    await sees(/could not be used.*no more than was paid/, card('Why you are asked'));
    expect(await button('Decide').isVisible()).toBe(true);
  });

  test('shows a conversation’s earlier calls, and passes a rejection’s message on', async () => {
    const lookUp = reply.calls({ tool: 'look_up_order', input: { order_id: 'O1' } });
    const answers = [
      lookUp,
      reply.calls(refundCall('O1', 25_000)),
      lookUp,
      reply.calls(refundCall('O1', 500)),
      reply.text('We refund a part.'),
    ];
    const message = 'Only the cushion was damaged.';
    const { rig, desk, served, listed } = await startConsoleRig({
      script: () => answers.shift(),
      overrides: converseMode,
    });
    const refunds = [];
    const handlers = {
      look_up_order: { run: () => ({ total_cents: 25_000 }) },
      refund_order: { run: ({ input }) => ({ refund_id: `R${refunds.push(input.cents)}` }) },
    };
    await rig.send(ticket(1));
    await Promise.all([rig.run(), rig.execute(handlers)]);
    const [rejected] = await listed('approvals', 1);
    const { dialog, button, card, open, openHold, sees, check } = await visit(served, 'approver');
    await openHold(rejected);
    await sees(/Look up order\s+done\s+Order ID\s+O1\s+Result\s+Total cents\s+25000/, card('What was done before'));
    await button('Reject').click();
    await dialog.getByLabel('Message for the model').fill(message);
    await check('reject');
    await button('Reject', dialog).click();
    await sees('Rejected with a message by approver');

    // The smaller refund is under the threshold, and comes a turn later. It waits for a person all the same.
    const [, second] = await rig.waitFor('approvals', 2);
    expect(JSON.stringify(rig.asked[2])).toContain(message);
    expect(refunds).toEqual([]);
    await until(() => desk.show(ME, second.id));
    await openHold({ ...second, queue: 'approvals' });
    await sees('rejected an earlier proposal', card('Why you are asked'));
    await button('Approve').click();
    await button('Approve', dialog).click();
    expect(await rig.waitFor('decisions')).toMatchObject([
      { text: 'We refund a part.', approval: { holdId: second.id, actor: 'approver' } },
    ]);
    expect(refunds).toEqual([500]);
    await openHold(rejected);
    await sees(message, card('What the model was told'));
    await open('items?itemId=T1');
    await sees(/(Look up order\s+done.*){2}Refund order\s+done/s, card('Calls'));
    await sees(/Rejected with a message by approver.*Approved by approver/s, card('History'));
    expect(JSON.stringify(await rig.everything()) + (await rig.redisDump()) + rig.logLines.join()).not.toContain(
      message,
    );
  });

  test('makes a form of lists, unions and 64-bit numbers, and changes nothing else', async () => {
    const Card = Type.Object({ kind: Type.Literal('card'), last_digits: Type.String() });
    const Credit = Type.Object({ kind: Type.Literal('store_credit'), months: Type.Integer() });
    const input = Type.Object({
      account: Type.BigInt(),
      lines: Type.Array(Type.Object({ sku: Type.String(), kilos: Type.Number() })),
      pay_to: Type.Union([Card, Credit]),
      note: Type.Union([Type.String(), Type.Null()]),
      isUrgent: Type.Boolean(),
      carrier: Type.Optional(Type.String({ default: 'post' })),
    });
    const proposed = {
      account: 9007199254740993n,
      lines: [
        { sku: 'A\nB', kilos: 1 },
        { sku: 'C', kilos: 2 },
      ],
      pay_to: { kind: 'store_credit', months: 6 },
      note: null,
      isUrgent: false,
    };
    const { rig, served, listed } = await startConsoleRig({
      script: () => reply.decision({ action: 'refund', cents: 1, reason: '' }),
      overrides: {
        tools: () => [{ name: 'take_back', input, effect: 'write', allow: () => true, needsApproval: () => true }],
        act: () => [{ tool: 'take_back', input: proposed }],
      },
    });
    await rig.send(ticket(1));
    await rig.run();
    const { dialog, button, openHold, sees, check } = await visit(served, 'approver', {
      viewport: { width: 900, height: 1300 },
    });
    await openHold((await listed('approvals', 1))[0]);
    await sees(/Account\s+9007199254740993.*Is urgent\s+No/s);
    await check('nested');
    await button('Change').click();
    await dialog.getByLabel('Account').fill('9007199254740995');
    await dialog.getByLabel('Months').fill('12');
    await dialog.getByLabel('Is urgent').selectOption('Yes');
    await button('Remove').last().click();
    await button('Add').click();
    await dialog.getByLabel('SKU').last().fill('D');
    await dialog.getByLabel('Kilos').last().pressSequentially('0.05');
    await check('nested-form');
    await button('Approve with changes').click();
    expect((await rig.waitFor('intents'))[0].input).toEqual({
      ...proposed,
      account: 9007199254740995n,
      lines: [proposed.lines[0], { sku: 'D', kilos: 0.05 }],
      pay_to: { kind: 'store_credit', months: 12 },
      isUrgent: true,
    });
  });
});
