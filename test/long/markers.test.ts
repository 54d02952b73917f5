// Plants markers in what is sealed, and runs each on-call command once for each role. test/console/roles.test.ts does
// the same for the console's screens.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { call, startShop, WORKER } from '../fixtures/executor/rig.ts';
import { ME } from '../support/desk-rig.ts';
import { startJsonServer } from '../support/json-server.ts';
import { marked, markersIn, ROLES, SEALED } from '../support/markers.ts';
import { command, until } from '../support/rig.ts';
import { useShop } from '../support/shop-console.ts';
import { SHOP } from '../support/shop-pipeline.ts';
import { ticket } from '../support/support-pipeline.ts';

const why = ['--reason', 'checked'];
const reveal = ['--reveal', ...why];

/**
 * Gives a function that runs one command as every role. Those with the role that it `needs` must be told what it
 * `says`, with exactly the markers that `sees` lists for them. The others must be refused, and see no marker.
 */
function commandsOn(file, { env }) {
  return async (words, args, says, { needs = 'view', sees = {}, code = 0 } = {}) => {
    const runs = Object.entries(ROLES).map(async ([name, roles]) => {
      const ran = await command([...words.split(' '), file, ...args], { env: { ...env, INTENTGATE_ROLES: roles } });
      const printed = ran.stdout + ran.stderr;
      const expected = roles.split(',').includes(needs)
        ? { code, printed: expect.stringMatching(says), markers: (sees[name] ?? []).toSorted() }
        : { code: 1, printed: expect.stringContaining(`lacks the ${needs} role`), markers: [] };
      expect
        .soft({ code: ran.code, printed, markers: markersIn(printed) }, `${name}: ${words} ${args.join(' ')}`)
        .toEqual(expected);
    });
    await Promise.all(runs);
  };
}

const approving = (...markers) => ({ needs: 'approve', sees: { approver: markers } });
const revealing = (...markers) => ({ needs: 'reveal', sees: { revealer: markers } });
const forApprover = (...markers) => ({ sees: { approver: markers } });
const replaying = { needs: 'replay' };

const chat = await startJsonServer(() => [200, {}]);
afterAll(() => chat.close());

async function expectNothingStored(rig) {
  const { approvals, deadLetters, verdicts } = await rig.everything();
  const stored = JSON.stringify([approvals, deadLetters, verdicts, chat.requests, rig.logLines]);
  expect(markersIn(stored + (await rig.redisDump()))).toEqual([]);
}

describe('markers reach only the role that they are for', { timeout: 600_000 }, () => {
  const notify = { url: chat.url, secret: `whsec_${randomBytes(32).toString('base64')}`, everyMs: 100 };
  const shop = useShop({ overrides: { ...SHOP, notify } });
  const run = (...args) => commandsOn('test/fixtures/shop.ts', shop.rig)(...args);
  const announced = (code) => until(() => expect(chat.requests.map(({ body }) => body).join()).toContain(code));

  test('in approvals, stories, the audit and a backtest', async () => {
    const [changed, decided, large] = await shop.hold(
      'approvals',
      marked(1, 25_000),
      marked('review', 900),
      marked('large', 600_000),
    );
    await announced('needs_review');
    const proposal = ['text', 'reason', 'order', 'answer'];
    await run('approvals list', [], /needs_review/);
    await run('approvals show', [changed.id], /needs_approval/, forApprover(...proposal));
    await run(
      'approvals show',
      [changed.id, '--json', ...reveal],
      /"revealed"/,
      revealing('text', 'order', 'answer', 'card'),
    );

    const input = ['--input', JSON.stringify({ order_id: `${SEALED.order}-1b`, cents: 12_000 })];
    const decision = ['--decision', JSON.stringify({ action: 'decline', cents: 0, reason: SEALED.decided })];
    await run('approvals approve', [changed.id, ...input, ...why], /calls are done/, approving('order'));
    await run('approvals approve', [decided.id, ...decision, ...why], /is decided by/, approving('decided'));
    await run('approvals approve', [large.id, ...why], /held as \w+ for limit_exceeded/, {
      ...approving('order'),
      code: 1,
    });
    await announced('limit_exceeded');
    const [over] = await shop.listed('approvals', 1);
    await run('approvals show', [over.id, '--json'], /limit_exceeded/, forApprover('text', 'order', 'answer'));
    await run('approvals reject', [over.id, ...why], /is rejected/, approving());
    await run('approvals show', [changed.id], /closed.*changed and approved/s, forApprover('order'));
    await run('approvals show', [decided.id, '--json'], /"open": ?false/, forApprover('decided'));

    await run('item', ['T-1'], /State +done.*refund_order done.*changed and approved/s);
    await run('item', ['T-review', '--json'], /"changed"/);
    await run('item', ['T-1', ...reveal], /Input/, revealing('order', 'answer'));
    await run('item', ['T-review', '--json', ...reveal], /decline/, revealing('decided'));
    await run('contract', [shop.rig.pipeline.contract()], /Decide whether/);
    await run('audit', ['--action', 'approve', '--since', '1h'], /^TIME.*\n(\S+ +approve .*checked\n){3}$/);
    await run('audit', ['--json'], /"action": ?"reveal"/);
    await run('audit', ['--csv'], /"reject",.*"limit_exceeded".*T-large/);
    await run('status', [], /Limit daily +12,000 of 10,000,000/);

    await run('backtest', ['--simulate'], /CHANGED ITEM.*WITH PEOPLE WHO/s);
    await run('backtest', ['--json'], /"ruling": ?"edited"/);
    const folder = mkdtempSync(join(tmpdir(), 'intentgate-markers-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const rulings = join(folder, 'rulings.jsonl');
    await run('backtest', ['--dry-run', '--export', rulings], /Wrote \d rulings/, revealing());
    expect(markersIn(readFileSync(rulings, 'utf8'))).toContain('card');
    await expectNothingStored(shop.rig);
  });

  test('in dead letters, jobs and a recall', async () => {
    const { rig, desk } = shop;
    await rig.send(marked('twin', 400));
    await until(() => expect(shop.refunds).toHaveLength(1));
    const [failed, doubt, invalid, reused] = await shop.hold(
      'deadLetters',
      marked('locked'),
      marked('doubt'),
      marked('invalid', -1),
      marked('twin', 900),
    );
    await announced('tool_failed');
    await run('dlq list', ['--json'], /id_reused/);
    await run('dlq show', [doubt.id, '--json'], /T-doubt/);
    await run('dlq show', [reused.id], /Earlier work/);
    await run('dlq show', [failed.id, ...reveal], /Handler said/, revealing('handler', 'order'));
    await run('item', ['T-locked', '--json'], /tool_failed/);
    await run('item', ['T-locked', ...reveal], /Handler said/, revealing('handler', 'order', 'answer'));
    await run('dlq replay', [failed.id, ...why], /1 +failed again.*tool_failed/s, { ...replaying, code: 1 });
    const value = ['--value', JSON.stringify({ ...marked('invalid'), card: SEALED.corrected })];
    await run('dlq replay', [invalid.id, ...value, ...why, '--actor', 'kim'], /1 +recovered/, replaying);
    await run('dlq show', [invalid.id], /Corrected to/);
    await run('audit', ['--jobs', '--by', 'kim'], /^STARTED.*\n.* replay +1 +kim +checked\n$/);

    await shop.pause('executor');
    await rig.send(marked('queued'));
    await rig.drained();
    await run('item', ['T-queued'], /queued\. The executor is paused/);
    await run('recall', ['--dry-run'], /Would recall 1 queued intent/, replaying);
    await run('recall', ['--all', '--json', ...why], /"recalled": ?1/, replaying);
    await announced('recalled');
    const [recalled] = (await desk.list(ME, 'deadLetters', { code: 'recalled' })).holds;
    await run('dlq show', [recalled.id], /A person recalled/);
    await run('dlq replay', [recalled.id, ...why], /executor is paused/, { ...replaying, code: 1 });
    await rig.send(marked('later'));
    await rig.drained();
    await run('resume', why, /1 intent is queued/, replaying);
    await run('audit', ['--csv'], /"recall"/);
    await expectNothingStored(shop.rig);
  });

  test('in a conversation', async (context) => {
    const turns = [
      reply.calls(call('look_up_order', SEALED.order)),
      reply.calls(call('refund_order', SEALED.order, 25_000)),
      reply.decision({ reply: SEALED.decided }),
    ];
    const rig = await startShop(context, { script: ({ item, turn }) => item && turns[turn] });
    const talk = commandsOn(WORKER, rig);
    await rig.send(ticket(1, { text: SEALED.text }));
    const look_up_order = { run: () => ({ total_cents: Number(SEALED.result) }) };
    await Promise.all([rig.run(), rig.execute({ ...rig.handlers, look_up_order })]);
    const [{ id }] = await rig.waitFor('approvals');
    await rig.drained();

    await talk('approvals show', [id], /needs_approval/, forApprover('order', 'result'));
    await talk('approvals reject', [id, '--message', SEALED.message, ...why], /the model will be told/, approving());
    await rig.drained(`${rig.pipeline.groups.decider}.verdicts`, 'verdicts');
    await talk('approvals show', [id], /rejected with a message/, forApprover('message'));
    await talk('item', ['T1', '--json'], /"state": ?"done".*look_up_order/s);
    await talk('item', ['T1', ...reveal], /look_up_order done/, revealing('order', 'result', 'decided'));
    await talk('audit', ['--json'], /"action": ?"reject"/);
    await talk('backtest', ['--json'], /"ruling": ?"rejected"/);
    await expectNothingStored(rig);
  });
});
