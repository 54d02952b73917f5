import { userInfo } from 'node:os';
import { Type } from '@sinclair/typebox';
import { describe, test } from 'vitest';
import { ToolError } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { ME, range, startDesk } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { callMode, refund, refundCall, refundTool, ticket } from '../support/support-pipeline.ts';

const why = ['--reason', 'mended'];

describe.concurrent('the on-call commands', () => {
  test('recover a bad deploy once and in order, though started twice and killed', async ({
    expect,
    onTestFinished,
  }) => {
    const [count, keys] = [3000, 50];
    // Without a key of the tool's own, a second intent for an item would be a second effect.
    const overrides = { tools: () => [{ ...refundTool, idempotencyKey: undefined }] };
    const kit = await startDesk({ onTestFinished }, { overrides, partitions: 3 });
    const { rig, effects, cli, start, open } = kit;
    await rig.sendRecords(range(count).map((id) => ({ key: `K${id % keys}`, value: ticket(id) })));
    await kit.badDeploy(count);
    await Promise.all([rig.run(), kit.execute()]);

    const { causes } = JSON.parse((await cli('dlq list', ['--json'])).stdout);
    expect(causes).toMatchObject([{ code: 'unauthorized', count }]);
    const args = ['--cause', causes[0].id, ...why, '--json'];
    const twins = range(2).map(() => start('dlq replay', [...args, '--rate', '200']));
    onTestFinished(() => twins.forEach(({ child }) => child.kill('SIGKILL')));
    await until(() => expect(effects.length).toBeGreaterThan(count / 10));
    twins[0].child.kill('SIGKILL');
    twins[1].child.kill('SIGINT');
    const interrupted = await twins[1].finished;
    expect(interrupted.code).toBe(130);
    expect(JSON.parse(interrupted.stdout).unsent).toBeGreaterThan(0);

    const again = await Promise.all(range(2).map(() => cli('dlq replay', args)));
    for (const { code, stdout } of again) {
      expect(code).toBe(0);
      expect(JSON.parse(stdout)).toMatchObject({ unsent: 0, pending: 0, failedAgain: 0, setAside: [] });
    }
    await open(0);
    await kit.judged();
    await kit.executed();
    const ids = effects.map(({ order_id }) => Number(order_id.slice(1)));
    const byKey = (list) => list.toSorted((a, b) => (a % keys) - (b % keys));
    expect(byKey(ids)).toEqual(byKey(range(count)));
    expect(rig.asked).toHaveLength(count);
  }, 240_000);

  test('show escapes as text and 64-bit numbers exactly, and reveal on the record', async ({
    expect,
    onTestFinished,
  }) => {
    const nasty = '\u001b]0;title\u0007\u009b2J\u202e<b>\r\nHold';
    const big = '9007199254740993';
    const item = Type.Object({
      ticket_id: Type.String(),
      order_id: Type.String(),
      text: Type.String(),
      account: Type.BigInt(),
    });
    const script = ({ item: { account } }) => reply.decision(refund(account === BigInt(big) ? 25_000 : 5_000_000));
    const overrides = { item, show: ['ticket_id', 'account'] };
    const { rig, cli, open } = await startDesk({ onTestFinished }, { script, overrides });
    const value = (id, account) => ({ ticket_id: nasty + id, order_id: nasty, text: 'private words', account });
    await rig.sendRecords([
      { key: nasty, value: value(1, -BigInt(big)), headers: { [nasty]: nasty } },
      { key: nasty, value: value(2, BigInt(big)) },
    ]);
    await rig.run();
    const [[dead], [waiting]] = await Promise.all([open(1), open(1, 'approvals')]);

    const reveal = [dead.id.slice(0, 12), '--reveal', '--reason', nasty];
    const revealed = await cli('dlq show', reveal);
    const others = await Promise.all([
      cli('dlq show', [dead.id]),
      cli('dlq list', ['--json']),
      cli('approvals show', [waiting.id]),
    ]);
    for (const { code, stdout } of [revealed, ...others]) {
      expect(code).toBe(0);
      expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
      expect(stdout).toContain('\\u009b2J\\u202e<b>');
      expect(stdout).toContain(big);
      expect(stdout.includes('private words')).toBe(stdout === revealed.stdout);
    }
    expect(others[2].stdout).toMatch(/Call 1 +refund_order .*"cents":25000/);
    expect((await rig.records('verdicts'))[0]).toMatchObject({
      action: 'reveal',
      actor: userInfo().username,
      reason: nasty,
    });

    const approved = await cli('approvals approve', [waiting.id, ...why, '--actor', 'approver']);
    expect(approved).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('Its calls are queued'),
      stderr: expect.stringContaining('No executor is running'),
    });
    const late = await cli('approvals reject', [waiting.id, ...why]);
    expect(late).toMatchObject({ code: 1, stdout: expect.stringContaining('already approved by approver') });
  });

  test('answer a mistake or a missing role with one line', async ({ expect, onTestFinished }) => {
    const { rig, cli, badDeploy } = await startDesk({ onTestFinished });
    await rig.send(ticket(1));
    const [{ id }] = await badDeploy(1);
    const mistakes = [
      ['dlq replay', why, 'with --all'],
      ['dlq replay', ['--all'], '--reason'],
      ['dlq replay', [id, '--done', ...why], 'only a write in doubt'],
      ['dlq replay', [id, '--value', '@missing.json', ...why], 'Cannot read missing.json'],
      ['dlq replay', ['--all', '--limit', '0', ...why], 'whole number'],
      ['dlq replay', ['--all', '--rate', '-3', ...why], 'whole number'],
      ['dlq replay', ['--all', '--rate', '1.5', ...why], 'whole number'],
      ['dlq show', ['0'.repeat(12)], 'There is no hold'],
      ['approvals reject', [id, ...why], 'it is a dead letter'],
      ['dlq discard', [id, ...why], 'lacks the replay role', { INTENTGATE_ROLES: 'view,approve,reveal' }],
      ['dlq show', [id, '--reveal', ...why], 'lacks the reveal role', { INTENTGATE_ROLES: 'view,replay,approve' }],
      ['approvals approve', [id, ...why], 'lacks the approve role', { INTENTGATE_ROLES: 'view,replay,reveal' }],
      ['dlq list', [], 'lacks the view role', { INTENTGATE_ROLES: 'replay' }],
    ];
    for (const [words, args, said, env] of mistakes) {
      const { code, stdout, stderr } = await cli(words, args, env);
      expect({ code, stdout, lines: stderr.trim().split('\n') }).toEqual({
        code: 1,
        stdout: '',
        lines: [expect.stringContaining(said)],
      });
    }
    expect(await rig.records('verdicts')).toEqual([]);
    const queued = await cli('dlq replay', [id, ...why]);
    expect(queued).toMatchObject({ code: 1, stderr: 'No decider is running. Start one with `intentgate run`.\n' });
  });

  test('approve and replay after a newer write only with --include-newer', async ({ expect, onTestFinished }) => {
    const answers = { T1: reply.decision(refund(25_000)), T2: reply.refusal() };
    const script = ({ item }) => answers[item.ticket_id] ?? reply.decision(refund());
    const { rig, cli, open, execute, executed, effects } = await startDesk({ onTestFinished }, { script });
    await rig.sendRecords([1, 2, 3].map((id) => ({ key: 'one', value: ticket(id) })));
    await Promise.all([rig.run(), execute()]);
    const [[waiting], [dead]] = await Promise.all([open(1, 'approvals'), open(1)]);
    await rig.drained();
    await executed();
    delete answers.T2;
    for (const [words, { id }] of [
      ['approvals approve', waiting],
      ['dlq replay', dead],
    ]) {
      const refused = await cli(words, [id, ...why]);
      expect([refused.code, refused.stdout + refused.stderr]).toEqual([1, expect.stringContaining('--include-newer')]);
      expect(await cli(words, [id, '--include-newer', ...why])).toMatchObject({ code: 0 });
    }
    expect(effects.map(({ order_id }) => order_id)).toEqual(['O3', 'O1', 'O2']);
  });

  test('pause and resume each stage, across a wipe of Redis', async ({ expect, onTestFinished }) => {
    const { rig, desk, effects, cli, execute, wipeRedis } = await startDesk({ onTestFinished });
    const [decider, executor] = await Promise.all([rig.run(), execute()]);
    expect((await cli('pause', ['--reason', 'wrong refunds'])).stdout).toMatch(
      /decider: paused.*\nexecutor: paused.*wrong refunds/,
    );
    await until(() => [decider, executor].forEach((worker) => expect(worker.troubles()).toHaveProperty('pause')));
    await rig.send(ticket(1));
    await wipeRedis();
    expect(await desk.stages(ME)).toMatchObject(range(2).map(() => ({ paused: { reason: 'wrong refunds' } })));
    await until(async () => expect(await desk.stages(ME)).toMatchObject(range(2).map(() => ({ running: true }))));
    expect(rig.asked).toEqual([]);

    await desk.resume(ME, { stage: 'decider', reason: 'mended' });
    await rig.drained();
    expect(await rig.records('intents')).toHaveLength(1);
    expect(effects).toEqual([]);
    expect((await cli('resume', why)).code).toBe(0);
    await until(() => expect(effects).toHaveLength(1));
  });

  test('undo an item’s writes last first and once, after a preview', async ({ expect, onTestFinished }) => {
    const script = () => reply.calls(refundCall('A'), refundCall('B'));
    const overrides = { ...callMode, tools: () => [{ ...refundTool, rule: undefined }] };
    const { rig, desk, cli, execute, open, executed } = await startDesk({ onTestFinished }, { script, overrides });
    const undone = [];
    let broken = true;
    const compensate = ({ input }) => (broken ? Promise.reject(new ToolError('locked')) : undone.push(input.order_id));
    await rig.send(ticket(1));
    await Promise.all([rig.run(), execute({ compensate })]);
    await rig.drained();
    await executed();

    const preview = await cli('undo', ['T1', '--dry-run']);
    expect(preview.stdout).toMatch(/Would undo 2 writes[^]*"order_id":"string\(1\)"/);
    expect(await rig.records('verdicts')).toEqual([]);
    const exact = await desk.undo(ME, { itemId: 'T1', dryRun: true, reveal: true, reason: 'to be sure' });
    expect(exact.steps.map(({ input }) => JSON.parse(input).order_id)).toEqual(['B', 'A']);
    expect(await rig.records('verdicts')).toMatchObject([{ action: 'reveal', reason: 'to be sure' }]);
    await expect(desk.undo(ME, { itemId: 'T2', dryRun: true })).rejects.toMatchObject({ kind: 'not_found' });

    expect(await cli('undo', ['T1', ...why])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/tool_failed[^]*skipped/),
    });
    await open(2);
    broken = false;
    expect(await desk.replay(ME, { filter: {}, reason: 'unlocked' })).toMatchObject({ recovered: 2 });
    const again = await desk.undo(ME, { itemId: 'T1', reason: 'again' });
    expect(again.steps.map(({ state }) => state)).toEqual(['already_undone', 'already_undone']);
    expect(undone).toEqual(['B', 'A']);
  });

  test('undo an item that is known by its event id', async ({ expect, onTestFinished }) => {
    const { rig, desk, execute, executed } = await startDesk({ onTestFinished }, { overrides: { id: undefined } });
    const undone = [];
    const event = (id, source) => ({ value: ticket(id), headers: { ce_source: source, ce_id: 'E1' } });
    await rig.sendRecords([event(1, '/mail'), event(2, '/chat')]);
    await Promise.all([rig.run(), execute({ compensate: ({ input }) => undone.push(input.order_id) })]);
    await rig.drained();
    await executed();

    const request = { itemId: 'E1', reason: 'in error' };
    await expect(desk.undo(ME, request)).rejects.toThrow(/Several items/);
    const { itemRef } = (await rig.records('intents')).find(({ input }) => input.order_id === 'O2');
    const twice = await Promise.all(range(2).map(() => desk.undo(ME, { ...request, itemRef })));
    expect(twice.flatMap(({ steps }) => steps.map(({ state }) => state))).toContain('undone');
    expect(undone).toEqual(['O2']);
  });
});
