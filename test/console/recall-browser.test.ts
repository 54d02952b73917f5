import { describe, expect, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { hasNoBrowser, PHONE, useBrowser } from '../support/console-page.ts';
import { startConsoleRig } from '../support/console-rig.ts';
import { until } from '../support/rig.ts';
import { refund, refundTool, ticket } from '../support/support-pipeline.ts';

describe.skipIf(hasNoBrowser)('recalling in a browser', () => {
  const visit = useBrowser();

  test('says what is queued before a resume, and recalls it, which frees its limit', async () => {
    const limits = [{ name: 'hourly', amount: ({ input }) => input.cents, max: 1200, windowMs: 3_600_000 }];
    const { rig, served, listed } = await startConsoleRig({
      script: () => reply.decision(refund()),
      overrides: { tools: () => [{ ...refundTool, limits }] },
    });
    const refunds = [];
    const { dialog, sees, button, card, confirm, check } = await visit(served, 'replayer', PHONE);
    const executor = await rig.execute({ refund_order: { run: (args) => (refunds.push(args), { refund_id: 'R' }) } });
    await button('Pause', card('Executor')).click();
    await confirm('Pause', 'wrong refunds');
    await until(() => expect(executor.troubles()).toHaveProperty('pause'));
    await rig.send(ticket(1), ticket(2), ticket(3));
    await rig.run();
    const [{ contract }] = await rig.waitFor('intents', 2);
    await sees(/1 worker/, card('Executor'));
    await sees(/Limit: hourly\s+1,000\s+of 1,200/);
    const approver = await visit(served, 'approver');
    await approver.openHold((await listed('approvals', 1))[0]);
    await approver.sees(/“hourly” is 1,200, and 1,000 is in use.*300 too much/, approver.card('Why you are asked'));
    await approver.page.close();

    await button('Resume', card('Executor')).click();
    await sees(new RegExp(`2 intents are queued.*2 for refund_order, contract ${contract}`, 's'), dialog);
    await button('Cancel', dialog).click();
    await button('Recall', card('Executor')).click();
    await dialog.getByRole('combobox', { name: /^Contract/ }).selectOption(contract);
    await sees('2 intents are queued', dialog);
    await check('recall');
    await confirm('Recall 2', 'wrong refunds');
    await sees('Of 2 queued intents: 2 recalled.', dialog);
    await check('recalled');
    await listed('deadLetters', 2);
    await sees(/Limit: hourly\s+0\s+of 1,200/);
    expect(refunds).toEqual([]);
  });
});
