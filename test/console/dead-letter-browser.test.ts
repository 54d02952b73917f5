import { describe, expect, onTestFinished, test } from 'vitest';
import { parseGrants } from '../../app/console/access.ts';
import { startConsole } from '../../app/console/server.ts';
import { adviceFor, openDesk } from '../../app/desk.ts';
import { Activity } from '../../src/state/activity.ts';
import { hasNoBrowser, useBrowser } from '../support/console-page.ts';
import { ask, TOKENS } from '../support/console-rig.ts';
import { FILE, ME, range } from '../support/desk-rig.ts';
import { startProxy } from '../support/proxy.ts';
import { startCommand, until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { MARKERS, shopTicket } from '../support/shop-pipeline.ts';

describe.skipIf(hasNoBrowser)('dead letters and jobs in a browser', () => {
  const visit = useBrowser();
  const shop = useShop();
  const refused = (name, count) =>
    shop.hold('deadLetters', ...range(count).map((id) => shopTicket(`refuses-${name}${id}`)));

  test('a correction stays in its form until it is sent, and the hold then says what changed', async () => {
    const bad = shopTicket('typo', '5,00');
    await shop.rig.sendRecords([bad, shopTicket('later')].map((value) => ({ key: 'customer', value })));
    const [hold] = await shop.listed('deadLetters', 1);
    await until(() => expect(shop.refunds).toHaveLength(1));
    const { page, dialog, button, card, openHold, sees, confirm, check } = await visit(shop.served, 'oncall');
    const alert = dialog.getByRole('alert');
    const { why, mend } = adviceFor('item_invalid');
    await openHold(hold);
    await sees(mend, card('What happened'));
    await button('Correct and replay').click();
    await button('JSON').click();
    await dialog.getByLabel('as JSON').fill('   ');
    await confirm('Correct and replay');
    await sees('The corrected value is empty', alert);

    await dialog.getByLabel('as JSON').fill('');
    await button('Start from the original').click();
    await dialog.getByLabel('Order ID').fill('O-right');
    await dialog.getByLabel('Paid, in cents').fill('450');
    await confirm('Correct and replay', '  ');
    await sees('Give the reason', alert);
    await confirm('Correct and replay');
    await sees('Nothing was sent. A later item of the same key', alert);
    for (const _ of [1, 2, 3]) await page.keyboard.press('Escape');
    await sees('What you typed is still here', dialog);
    await check('correction');

    await dialog.getByLabel('even after a newer write').check();
    await confirm('Correct and replay');
    await sees('Corrected and replayed by oncall, who changed order_id, paid_cents');
    await sees('"paid_cents": 450', card('As corrected'));
    expect(await card('What happened').locator('p').first().innerText()).toBe(why);
    await until(() => expect(shop.refunds[1]).toEqual({ order_id: 'O-right', cents: 450 }));
  });

  test('writes in doubt say whose they are and what to look up, and one is closed as done', async () => {
    const [hold] = await shop.hold('deadLetters', shopTicket('doubt-1', 700), shopTicket('doubt-2', 800));
    const { dialog, button, card, job, open, openHold, sees, confirm, check } = await visit(shop.served, 'oncall');
    await open(`dead-letters/causes/${hold.cause.id}`);
    await sees('Ticket ID T-doubt-1 · Paid cents 700');
    await sees('Ticket ID T-doubt-2 · Paid cents 800');
    await openHold(hold);
    await button('Show the exact call').click();
    await button('Show the exact call', dialog).click();
    await sees(/refund_order writes to.*Order ID\s+O-doubt-1\s+Cents\s+700/s, card('What to look up'));
    await check('doubt');

    await button('Close as done').click();
    await dialog.getByLabel('Refund ID').fill('R9');
    await confirm('Close as done', 'it is in the ledger');
    await sees(/Closed as done by oncall\s+recorded, not run/);
    await sees(/Closing as done finished.*Recorded as done\s+1/s, job('it is in the ledger'));
    await shop.rig.waitFor('results', 1, ({ result }) => result?.refund_id === 'R9');
    expect(shop.refunds).toEqual([]);
  });

  test('a failed tool’s message is shown to a role that may see it', async () => {
    const [hold] = await shop.hold('deadLetters', shopTicket('locked'));
    const { dialog, button, card, openHold, sees } = await visit(shop.served, 'revealer');
    await openHold(hold);
    await button('Show the message').click();
    await button('Show the message', dialog).click();
    await sees(MARKERS.handler, card('What the handler said'));
    expect(await card('What happened').innerText()).not.toContain('results topic');
  });

  test.for([
    {
      noun: 'item',
      later: shopTicket('twin', 900, { order_id: 'O-other' }),
      first: shopTicket('twin', 400),
      sealed: 'O-twin',
    },
    {
      noun: 'write',
      later: shopTicket('again', 900, { order_id: 'O-once' }),
      first: shopTicket('once', 400),
      sealed: 'O-once',
    },
  ])(
    'a conflict shows the earlier $noun beside it, and the button that works',
    async ({ noun, first, later, sealed }) => {
      await shop.rig.send(first);
      await until(() => expect(shop.refunds).toHaveLength(1));
      const [hold] = await shop.hold('deadLetters', later);
      const { page, dialog, button, open, openHold, sees, confirm, check } = await visit(shop.served, 'oncall');
      const [earlier, own] = ['Earlier', 'This'].map((side) => page.getByRole('group', { name: `${side} ${noun}` }));
      await open(`dead-letters/causes/${hold.cause.id}`);
      await button('Replay as separate work').waitFor();
      await openHold(hold);
      await sees(/Paid cents\s+400/, earlier);
      await sees(/Paid cents\s+900/, own);
      expect(await button('Replay').count()).toBe(0);
      expect(JSON.stringify(await shop.api('viewer', 'show', { id: hold.id }))).not.toContain(sealed);
      await button(`Show both ${noun}s in full`).click();
      await button(`Show both ${noun}s in full`, dialog).click();
      await sees(sealed, earlier);
      await check(`conflict-${noun}`);
      await button('Replay as separate work').click();
      await confirm('Replay as separate work');
      await until(() => expect(shop.refunds.map(({ cents }) => cents)).toEqual([400, 900]));
    },
  );

  test('pressing Replay again after a lost answer replays no more, and bad counts get a plain message', async () => {
    await refused('lost', 6);
    shop.isMended = true;
    const { page, dialog, button, job, open, sees, confirm, check } = await visit(shop.served, 'replayer');
    await open('dead-letters');
    await button('Replay all').click();
    await dialog.getByText('Start small').click();
    for (const field of ['At most, a second', 'Only the oldest']) {
      for (const count of ['0', '-3', '1.5']) {
        await dialog.getByLabel(field).fill(count);
        await sees('Give a whole number, 1 or more', dialog.getByRole('alert'));
        expect(await dialog.getByRole('button', { name: /^Replay/ }).isDisabled()).toBe(true);
      }
      await dialog.getByLabel(field).fill('');
    }
    await dialog.getByLabel('Only the oldest').fill('2');
    await page.route('**/api/start', (request) => request.fetch().then(() => request.abort()), { times: 1 });
    await confirm('Replay 2', 'a trial');
    await sees('does not answer', dialog.getByRole('alert'));
    await until(() => expect(shop.refunds).toHaveLength(2));
    await confirm('Replay 2', 'a trial');
    await dialog.waitFor({ state: 'detached' });
    await sees(/Replay finished\s+2 of 2.*For\s+refused \(2\)/s, job('a trial'));
    await shop.listed('deadLetters', 4);
    await check('jobs');
  });

  test('a card follows its replays through a pause, links what was set aside, and outlasts the next job', async () => {
    await shop.rig.sendRecords(
      [shopTicket('refuses-old'), shopTicket('new')].map((value) => ({ key: 'other', value })),
    );
    const [aside] = await shop.listed('deadLetters', 1);
    await until(() => expect(shop.refunds).toHaveLength(1));
    await refused('paused', 2);
    shop.isMended = true;
    const resume = await shop.pause('decider');
    const { button, job, open, sees, confirm } = await visit(shop.served, 'replayer');
    await open('dead-letters');
    await button('Replay all').click();
    await confirm('Replay 2', 'while paused');
    await sees(/Replay sent\s+0 of 2.*1 set aside.*The decider is paused/s, job('while paused'));
    expect(await job('while paused').getByRole('link').last().getAttribute('href')).toContain(aside.id);

    await resume();
    await sees(/Replay finished\s+2 of 2.*Recovered\s+2/s, job('while paused'));
    expect(await job('while paused').innerText()).not.toContain('is paused');
    await button('Discard').click();
    await confirm('Discard 1', 'too old');
    await sees('Discard finished', job('too old'));
    await sees('Replay finished', job('while paused'));
  });

  test('a replay of many takes in what has a newer write only once the box is ticked', async () => {
    await shop.rig.sendRecords(
      [shopTicket('refuses-older'), shopTicket('newer')].map((value) => ({ key: 'a', value })),
    );
    await shop.listed('deadLetters', 1);
    await until(() => expect(shop.refunds).toHaveLength(1));
    shop.isMended = true;
    const { dialog, button, open, sees, confirm } = await visit(shop.served, 'replayer');
    await open('dead-letters');
    await button('Replay all').click();
    await sees('1 set aside', dialog);
    expect(await button('Replay 0', dialog).isDisabled()).toBe(true);
    await dialog.getByLabel('even after a newer write').check();
    await confirm('Replay 1');
    await until(() => expect(shop.refunds.map(({ order_id }) => order_id)).toEqual(['O-newer', 'O-refuses-older']));
  });

  test('a job that is stopped, or whose console is killed, leaves a true card', async () => {
    await refused('slow', 30);
    shop.isMended = true;
    const { button, job, open, sees } = await visit(shop.served, 'replayer');
    const slowly = (reason) => ({ action: 'replay', filter: {}, rate: 1, reason });
    const leftOpen = async () => (await shop.desk.list(ME, 'deadLetters')).total;
    const other = startCommand(['console', FILE, '--port', '0', '--json'], {
      env: { ...shop.rig.env, INTENTGATE_CONSOLE_TOKENS: TOKENS },
    });
    onTestFinished(() => void other.child.kill('SIGKILL'));
    await open('dead-letters');
    await shop.api('oncall', 'start', slowly('by hand'));
    await sees(/Recovered\s+\d/, job('by hand'));
    await button('Stop').click();
    await sees('Stopped by replayer', job('by hand'));
    const left = await leftOpen();
    await sees(
      new RegExp(`Replay stopped.*Recovered\\s+${30 - left}\\s+Not sent by this job\\s+${left}`, 's'),
      job('by hand'),
    );

    const url = await until(() => JSON.parse(other.output.stdout).url);
    const { id } = JSON.parse(
      (await ask(`${String(url)}api/start`, { as: 'oncall', body: JSON.stringify(slowly('killed')) })).text,
    );
    await until(async () => expect(await leftOpen()).toBeLessThan(left - 1));
    await sees('Replay under way', job('killed'));
    other.child.kill('SIGKILL');
    await other.finished;
    // Instead of waiting ten seconds for the mark of a running job to expire.
    const { connection, prefix } = shop.desk.runtime.store;
    await connection.del(`${prefix}job-running:${id}`);
    const still = await leftOpen();
    const counts = `Recovered\\s+${left - still}\\s+Not sent by this job\\s+${still}`;
    await sees(new RegExp(`Replay stopped.*refused.*${counts}.*The console stopped before`, 's'), job('killed'));
  });

  test('a list keeps its page and filter, and leaves a page that has been emptied', async () => {
    const [{ cause }] = await refused('page', 53);
    const { page, button, open, sees } = await visit(shop.served, 'viewer');
    await open('dead-letters');
    await page.getByLabel('Held since').selectOption('Last hour');
    await page.locator(`[data-row][href*="${cause.id}?since=1h"]`).click();
    await sees('1–25 of 53');
    await button('Next').click();
    await sees('26–50 of 53');
    for (const goBack of [() => page.goBack(), () => page.getByText('Others with this cause').click()]) {
      await page.locator('[data-row]').first().click();
      await sees('What happened');
      await goBack();
      await sees('26–50 of 53');
      expect(await page.getByLabel('Held since').inputValue()).toBe('1h');
    }
    await button('Next').click();
    await sees('51–53 of 53');
    const { holds } = await shop.desk.list(ME, 'deadLetters', { newestFirst: true, limit: 3 });
    await shop.desk.discard(ME, { ids: holds.map(({ id }) => id), reason: 'noise' });
    await sees('26–50 of 50');
    await button('Previous').click();
    await sees('1–25 of 50');
  });

  test('the lag chart shows a short backlog at 24 hours', async () => {
    const activity = new Activity(shop.desk.runtime.store);
    const worker = {
      id: 'brief',
      role: 'decider',
      state: 'running',
      group: 'brief',
      startedAt: '',
      tools: [],
      troubles: {},
    };
    await activity.report({ ...worker, lag: 4000 }, 1, {});
    await activity.report({ ...worker, lag: 0 }, 2, {}, true);
    const { page, button, check } = await visit(shop.served, 'viewer');
    await button('24 h').click();
    await page.getByText('most records waiting, per 10 min').waitFor();
    expect(await page.getByRole('img', { name: 'Lag.' }).getAttribute('aria-label')).toContain('Peak 4K');
    await check('overview');
  });

  test('a stage is "not known" while Redis hangs', async () => {
    const proxy = await startProxy(shop.rig.env.REDIS_URL);
    const desk = await openDesk(shop.rig.pipeline, {
      env: { ...shop.rig.env, REDIS_URL: proxy.url },
      log: shop.rig.log,
    });
    const served = await startConsole(desk, { grants: parseGrants(TOKENS) });
    onTestFinished(() =>
      served
        .close()
        .then(() => desk.close())
        .then(() => proxy.stop()),
    );
    const { card, sees } = await visit(served, 'viewer');
    await sees('running', card('Decider'));
    proxy.stall();
    await sees('not known', card('Decider'));
    expect(await card('Executor').innerText()).not.toContain('running');
    await proxy.heal();
    await sees('running', card('Decider'));
  });
});
