import { Type } from '@sinclair/typebox';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { chromiumPath, launchBrowser, NO_CHROMIUM } from '../support/browser.ts';
import { startConsoleRig, tokenOf } from '../support/console-rig.ts';
import { until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';
const LONG_ID = 9007199254740993n;

const skipped = !chromiumPath && !process.env.CI;
if (skipped) process.stderr.write(`\nSKIPPED: the console's browser tests. ${NO_CHROMIUM}\n\n`);

const tickets = (count) => Array.from({ length: count }, (_, index) => ticket(index));
const tooWordy = () => reply.decision(refund(500, { reason: 'x'.repeat(99) }));

/** Runs an executor, and gives the orders that it has refunded. */
async function refunding(rig, before = (_input) => {}) {
  const orders = [];
  await rig.execute({
    refund_order: { run: ({ input }) => (before(input), orders.push(input.order_id), { refund_id: 'R' }) },
  });
  return orders;
}

describe.skipIf(skipped)('the console in a browser', () => {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());

  /** The test fails if the page throws, breaks its security policy or asks another origin for anything. */
  async function visit({ url }, as, options = {}) {
    const page = await browser.newPage(options);
    const faults = [];
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(as ? `${url}#token=${tokenOf(as)}` : url);
    const dialog = page.getByRole('dialog');
    const button = (name, within = page) => within.getByRole('button', { name, exact: true });
    return {
      page,
      dialog,
      button,
      open: (place) => page.goto(`${url}#/${place}`),
      sees: (words, within = page.locator('body')) =>
        until(async () => expect(await within.innerText()).toMatch(words), 60_000),
      async confirm(name, reason = 'checked') {
        await dialog.getByLabel('Reason').fill(reason);
        await button(name, dialog).click();
      },
    };
  }

  test('triage by keyboard leads from a cause to a hold, whose content stays exact text', async () => {
    const item = Type.Object({ ...support('').item.properties, account: Type.Optional(Type.BigInt()) });
    const { rig, served, listed } = await startConsoleRig({
      script: tooWordy,
      overrides: { item, show: ['ticket_id', 'account'] },
    });
    await rig.send(ticket(MARKUP, { account: LONG_ID, text: `sealed ${MARKUP}\u202e` }), 'not JSON');
    await rig.run();
    await listed('deadLetters', 2);
    await rig.send(ticket(2));
    await listed('deadLetters', 3);
    const { page, sees, button } = await visit(served, 'oncall');
    await sees(/Dead letters\s+3\s+oldest/);
    expect(page.url()).toBe(`${served.url}#/`);
    await sees(/Failed\s+3/, page.getByRole('region', { name: 'Outcomes' }));

    await page.keyboard.press('2');
    await sees(/3 open, from 2 causes.*schema_invalid\s+\/reason maxLength.*item_unreadable.*corrected value/s);
    for (const next of ['2 of 2, oldest first', /Attempt 3\s+schema_invalid/]) {
      await page.keyboard.press('j');
      await page.keyboard.press('Enter');
      await sees(next);
    }
    await sees(`"ticket_id": "T${MARKUP}"`);
    await sees(`"account": ${LONG_ID}`);
    expect(await page.content()).not.toContain('sealed &lt;');

    await button('Reveal').press('Enter');
    await page.getByLabel('Reason').waitFor();
    await page.keyboard.type(`${MARKUP}\n`);
    await sees(`sealed ${MARKUP}\\u202e`);
    await sees(`Revealed by oncall\n\n${MARKUP}`);
    expect(await page.locator('main img, main b').count()).toBe(0);
    await page.reload();
    await sees('Each reveal goes on the record');
  });

  test('a bulk replay has a preview, survives a reload, stops, and runs nothing twice', async () => {
    const { rig, served, listed } = await startConsoleRig({ script: tooWordy, overrides: { attempts: 1 } });
    await rig.send(...tickets(12));
    await rig.run();
    const orders = await refunding(rig);
    await listed('deadLetters', 12);
    rig.simulator.script(() => reply.decision(refund()));
    const { page, dialog, sees, button, confirm } = await visit(served, 'replayer');
    const job = page.getByRole('region', { name: 'Job' });

    await sees(/Decider\s+running/);
    await page.getByRole('navigation').getByRole('link', { name: 'Dead letters' }).click();
    await button('Replay all').click();
    await sees(/12\s+schema_invalid/, dialog);
    expect(await rig.records('verdicts')).toEqual([]);
    await dialog.getByText('Start small').click();
    await dialog.getByLabel('At most, a second').fill('1');
    await confirm('Replay 12', 'the prompt is mended');
    await sees('Replaying', job);
    await page.reload();
    await button('Stop').click();
    await sees(/Replay stopped.*replayer.*the prompt is mended.*Left open/s, job);

    const left = 12 - (await rig.records('verdicts')).length;
    await button('Replay all').click();
    await confirm(`Replay ${left}`);
    await sees(new RegExp(`Replay finished\\s+${left} of ${left}.*Recovered\\s+${left}`, 's'), job);
    await sees('No dead letters');
    await rig.waitFor('results', 12, ({ status }) => status === 'ok');
    expect([orders.length, new Set(orders).size]).toEqual([12, 12]);
  });

  test('an approver sees the exact calls, and approves, rejects and closes a review', async () => {
    const answers = { T0: refund(25_000), T1: refund(90_000), T2: refund(0, { action: 'review' }) };
    const { rig, served, listed } = await startConsoleRig({
      script: ({ item }) => reply.decision(answers[item.ticket_id]),
      overrides: { show: ['ticket_id'] },
    });
    await rig.send(...tickets(3));
    await rig.run();
    await listed('approvals', 3);
    const { page, dialog, open, sees, button, confirm } = await visit(served, 'approver');
    async function pick(id) {
      await open('approvals');
      await page
        .getByRole('listitem')
        .filter({ hasText: `"${id}"` })
        .getByRole('link')
        .click();
    }

    await pick('T0');
    await sees(/refund_order\s+\{\s+"order_id": "O0",\s+"cents": 25000\s+\}/);
    await button('Approve').click();
    await confirm('Approve');
    await sees(/Approved by approver\s+went through/);

    await pick('T1');
    await button('Reject').click();
    await confirm('Reject');
    await sees('Rejected by approver');

    await pick('T2');
    await button('Decide').click();
    await dialog.getByLabel('Decision (JSON)').fill('{"action":"refund"}');
    await confirm('Submit decision');
    await sees('cents', dialog.getByRole('alert'));
    await dialog.getByLabel('Decision (JSON)').fill(JSON.stringify(refund(700)));
    await confirm('Submit decision');
    await sees('went through');

    await open('approvals');
    await sees('Nothing awaits approval');
    expect((await rig.records('intents')).map(({ input }) => input)).toEqual([
      { order_id: 'O0', cents: 25_000 },
      { order_id: 'O2', cents: 700 },
    ]);
    expect(rig.asked).toHaveLength(3);
  });

  test('on a phone, a value is corrected, a write in doubt is closed, and a stage is paused', async () => {
    const { rig, served, listed } = await startConsoleRig({ script: () => reply.decision(refund()) });
    await rig.send({ ticket_id: 'T1' }, ticket(2));
    await rig.run();
    const tried = [];
    await refunding(rig, ({ order_id }) => {
      tried.push(order_id);
      if (order_id === 'O2') throw new Error('the connection broke');
    });
    const holds = await listed('deadLetters', 2);
    const { page, dialog, open, sees, button, confirm } = await visit(served, 'replayer', {
      viewport: { width: 360, height: 740 },
    });
    const openHold = (code) => open(`dead-letters/holds/${holds.find(({ cause }) => cause.code === code).id}`);
    const expectToFit = async () => expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);

    await open('dead-letters');
    await sees('2 causes');
    await expectToFit();
    await openHold('item_invalid');
    await button('Correct and replay').click();
    await dialog.getByLabel('Corrected item').fill(JSON.stringify(ticket(1)));
    await confirm('Correct and replay');
    await sees(/Replayed by replayer\s+went through/);

    await openHold('unknown');
    await button('Close as done').click();
    await dialog.getByLabel('result').fill('{"refund_id":"R9"}');
    await confirm('Close as done');
    await sees(/Closed as done by replayer\s+went through/);
    await expectToFit();
    const results = await rig.waitFor('results', 2, ({ status }) => status === 'ok');
    expect(results.map(({ result }) => result)).toContainEqual({ refund_id: 'R9' });
    expect(tried).toEqual(['O2', 'O1']);

    await open('');
    const decider = page.getByRole('region', { name: 'Decider' });
    await button('Pause', decider).click();
    await confirm('Pause', 'a bad deploy');
    await sees(/Paused by replayer.*a bad deploy/, decider);
    await expectToFit();
    await button('Resume', decider).click();
    await confirm('Resume');
    await sees('running', decider);
  });

  test('a viewer signs in, is offered nothing to change, and is told of an outage', async () => {
    const script = ({ item }) => (item.ticket_id === 'T0' ? reply.refusal() : reply.decision(refund(25_000)));
    const { rig, served, listed } = await startConsoleRig({ script });
    await rig.send(...tickets(2));
    await rig.run();
    const [[letter], [approval]] = [await listed('deadLetters', 1), await listed('approvals', 1)];
    const { page, open, sees } = await visit(served);
    for (const [name, outcome] of [
      ['stranger', 'That token is not known'],
      ['viewer', 'view only'],
    ]) {
      await page.getByLabel('Token').fill(tokenOf(name));
      await page.keyboard.press('Enter');
      await sees(outcome);
    }
    for (const [place, words] of [
      ['', 'Throughput'],
      ['dead-letters', '1 cause'],
      [`dead-letters/causes/${letter.cause.id}`, '1 of 1'],
      [`dead-letters/holds/${letter.id}`, 'takes the reveal role'],
      [`approvals/holds/${approval.id}`, 'takes the approve role'],
    ]) {
      await open(place);
      await sees(words);
      expect(await page.locator('main button:not([aria-pressed])').allInnerTexts(), place).toEqual([]);
    }
    await served.close();
    await sees('The console does not answer', page.getByRole('alert'));
  });
});
