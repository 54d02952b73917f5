import { readFileSync } from 'node:fs';
import { Type } from '@sinclair/typebox';
import { describe, test } from 'vitest';
import { adviceFor, DeskError } from '../../app/desk.ts';
import { definePipeline, openDesk, setup, ToolError } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { CODES } from '../../schemas/index.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { ALL, ME, range, REFUSING, startDesk } from '../support/desk-rig.ts';
import { until } from '../support/rig.ts';
import { callMode, refund, refundCall, refundTool, support, ticket } from '../support/support-pipeline.ts';

const keyed = (key, ids) => ids.map((id) => ({ key, value: ticket(id) }));
const ascending = (a, b) => (a < b ? -1 : 1);
const ordersOf = (effects) => effects.map(({ order_id }) => order_id);

test('the runbook has each code’s cause and mend', ({ expect }) => {
  const runbook = readFileSync(new URL('../../docs/on-call.md', import.meta.url), 'utf8').replaceAll(/ +/g, ' ');
  for (const code of CODES)
    expect(runbook).toContain(`| \`${code}\` | ${adviceFor(code).why} | ${adviceFor(code).mend} |`);
});

describe.concurrent('listing', () => {
  test('groups by cause, filters, and pages through every hold once', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy } = await startDesk({ onTestFinished });
    await rig.send(...range(40).map((id) => ticket(id)), ...range(25).map((id) => ticket(id, { text: 5 })), 'not JSON');
    await badDeploy(66);
    const records = await rig.records('deadLetters');
    const times = records.flatMap(({ code, time }) => (code === 'unauthorized' ? [time] : [])).sort(ascending);

    const causes = await desk.causes(ME, 'deadLetters');
    expect(causes).toMatchObject([
      { count: 40, code: 'unauthorized', tool: 'refund_order', firstSeen: times[0], lastSeen: times.at(-1) },
      { count: 25, code: 'item_invalid', path: '/text', issue: 'type', ...adviceFor('item_invalid') },
      { count: 1, code: 'item_unreadable', stage: 'decider' },
    ]);
    expect(causes[0].contract).toBe(rig.pipeline.contract());

    const inOrder = records.map(({ time, id }) => `${time} ${id}`).sort(ascending);
    for (const newestFirst of [false, true]) {
      const seen = [];
      let after;
      do {
        const page = await desk.list(ME, 'deadLetters', { limit: 7, after, newestFirst });
        seen.push(...page.holds.map(({ time, id }) => `${time} ${id}`));
        after = page.next;
      } while (after);
      expect(seen).toEqual(newestFirst ? inOrder.toReversed() : inOrder);
    }

    const total = async (filter) => (await desk.list(ME, 'deadLetters', filter)).total;
    expect(await total({ cause: causes[1].id.slice(0, 6) })).toBe(25);
    expect(await total({ tool: 'refund_order', since: '1h' })).toBe(40);
    expect(await total({ code: 'unauthorized', since: times[20] })).toBe(
      times.filter((time) => time >= times[20]).length,
    );
    expect(await total({ until: '1h' })).toBe(0);
    expect(await total({ stage: 'executor' })).toBe(0);
    for (const filter of [{ cause: '' }, { code: 'typo' }, { since: '5' }, { after: 'x' }, { limit: 0 }]) {
      await expect(total(filter)).rejects.toMatchObject({ kind: 'invalid' });
    }
  });

  test('keeps a hold’s attempts and history through replays and a wipe', async ({ expect, onTestFinished }) => {
    const script = () => reply.decision({ action: 'refund', reason: '' });
    const { rig, desk, open, execute, wipeRedis } = await startDesk({ onTestFinished }, { script });
    await rig.send(ticket(1));
    await Promise.all([rig.run(), execute()]);
    const [first] = await open(1);
    await desk.reveal(ME, first.id, 'to see the answers');

    // It fails again, and is not picked up a second time.
    const failures = [{ code: 'schema_invalid', path: '/cents', count: 1 }];
    expect(await desk.replay(ME, ALL)).toMatchObject({ total: 1, failedAgain: 1, failures });
    expect(rig.asked).toHaveLength(6);
    const [second] = await open(1);
    rig.simulator.script(() => reply.decision(refund()));
    expect(await desk.replay(ME, { ids: [second.id], reason: 'second try' })).toMatchObject({ recovered: 1 });

    const shown = await desk.show(ME, first.id.slice(0, 8));
    expect(shown).toMatchObject({ open: false, remedies: [], attempts: 3 });
    expect(shown.failures.map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
    expect(shown.history).toMatchObject([
      { holdId: first.id, event: 'held', code: 'schema_invalid' },
      { event: 'reveal', actor: 'on-call', reason: 'to see the answers' },
      { event: 'replay', actor: 'on-call', reason: 'mended', outcome: 'held' },
      { holdId: second.id, event: 'held' },
      { event: 'replay', reason: 'second try', outcome: 'recovered' },
    ]);
    await wipeRedis();
    expect((await desk.show(ME, second.id)).history).toEqual(shown.history);
    await open(0);
  });

  test('shows nothing of a hold that was altered in Redis, and does not replay it', async ({
    expect,
    onTestFinished,
  }) => {
    const { rig, desk, badDeploy } = await startDesk({ onTestFinished });
    await rig.send(ticket(1));
    const [{ id }] = await badDeploy(1);
    const { connection, prefix } = desk.runtime.store;
    const [{ key, value, headers }] = await rig.messages('deadLetters');
    const planted = value.toString().replace('string(2)', 'planted');
    await rig.sendRecords([{ key, value: planted, headers: Object.fromEntries(headers) }], rig.topics.deadLetters);
    await connection.hset(`${prefix}hold:${id}`, 'at', 'd0.1');

    expect((await desk.list(ME, 'deadLetters')).holds).toMatchObject([{ id, altered: true, preview: 'null' }]);
    await expect(desk.show(ME, id)).rejects.toMatchObject({ kind: 'conflict' });
    expect(await desk.replay(ME, ALL)).toMatchObject({ total: 0, setAside: [{ kind: 'altered', ids: [id] }] });
    expect(await rig.records('verdicts')).toEqual([]);
  });
});

describe.concurrent('a replay', () => {
  test('needs no source record, keeps key and trace, and reuses the answer', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, open, execute } = await startDesk(
      { onTestFinished },
      { overrides: { id: undefined } },
    );
    const trace = '0af7651916cd43dd8448eb211c80319c';
    const headers = { traceparent: `00-${trace}-b7ad6b7169203331-01`, ce_source: '/desk', ce_id: 'E1' };
    await rig.sendRecords([{ key: Buffer.from([0, 255, 7]), value: ticket(1), headers }]);
    await badDeploy(1);
    await rig.kafka.deleteTopics([rig.topics.items]);
    await setup(rig.pipeline, { env: rig.env, log: rig.log, partitions: 1 });
    await Promise.all([rig.run(), execute()]);

    expect(await desk.replay(ME, ALL)).toMatchObject({ total: 1, recovered: 1 });
    const [intent] = await rig.messages('intents');
    expect([...intent.key]).toEqual([0, 255, 7]);
    expect(Object.fromEntries(intent.headers).traceparent.toString()).toContain(trace);
    expect(await rig.records('decisions')).toMatchObject([{ itemId: 'E1', attempts: 1 }]);
    expect(rig.asked).toHaveLength(1);
    await open(0);
  });

  test('asks again when the contract has changed', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, execute } = await startDesk({ onTestFinished });
    await rig.send(ticket(1));
    await badDeploy(1, { ...REFUSING, instructions: 'Refund everything.' });
    await Promise.all([rig.run(), execute()]);
    expect(await desk.replay(ME, ALL)).toMatchObject({ recovered: 1 });
    expect(rig.asked).toHaveLength(2);
  });

  test('waits on the topic when no worker runs, and says so', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, open } = await startDesk({ onTestFinished });
    await rig.send(ticket(1), ticket(2), ticket(3));
    const [oldest, middle] = await badDeploy(3);
    expect(await desk.discard(ME, { filter: {}, dryRun: true })).toMatchObject({ total: 3, unsent: 3 });
    await expect(desk.replay(ME, { ...ALL, rate: 5 })).rejects.toMatchObject({ kind: 'conflict' });
    expect(await rig.records('verdicts')).toEqual([]);

    expect(await desk.discard(ME, { ...ALL, limit: 1 })).toMatchObject({ total: 1, discarded: 1 });
    expect((await open(2))[0]).toEqual(middle);
    expect(await desk.replay(ME, ALL)).toMatchObject({ pending: 2, stalled: expect.stringMatching(/^No decider/) });
    await open(0);
    expect(await desk.replay(ME, { ids: [oldest.id], reason: 'late' })).toMatchObject({ closedByOthers: 1 });
    await rig.run();
    await rig.drained(`${rig.pipeline.groups.decider}.verdicts`, 'verdicts');
    expect(await rig.records('decisions')).toHaveLength(2);
  });

  test('keeps to its rate, and leaves the rest open when interrupted', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, open, execute } = await startDesk({ onTestFinished });
    await rig.send(...range(200).map((id) => ticket(id)));
    await badDeploy(200);
    await Promise.all([rig.run(), execute()]);
    const stop = new AbortController();
    const onProgress = ({ recovered }) => recovered >= 5 && stop.abort();
    const began = performance.now();
    const report = await desk.replay(ME, { ...ALL, rate: 5 }, { signal: stop.signal, onProgress });

    expect(report).toMatchObject({ total: 200, interrupted: true });
    expect(200 - report.unsent).toBeLessThanOrEqual(1 + (5 * (performance.now() - began)) / 1000);
    await open(report.unsent);
    expect(await desk.replay(ME, ALL)).toMatchObject({ total: report.unsent, recovered: report.unsent });
  });

  test('sends no more once the stage is paused', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, open } = await startDesk({ onTestFinished });
    await rig.send(...range(200).map((id) => ticket(id)));
    await badDeploy(200);
    await rig.run();
    const stop = new AbortController();
    const reports = [];
    const replay = desk.replay(
      ME,
      { ...ALL, rate: 5 },
      { signal: stop.signal, onProgress: (each) => reports.push(each) },
    );
    await until(() => expect(reports.at(-1)?.unsent).toBeLessThan(200));
    await desk.pause(ME, { reason: 'second thoughts' });
    const paused = () => reports.filter(({ stalled }) => stalled?.startsWith('The decider is paused'));
    await until(() => expect(paused().length).toBeGreaterThan(10));
    stop.abort();
    expect(await replay).toMatchObject({ unsent: paused()[0].unsent });
    await open(paused()[0].unsent);
  });

  test('keeps a key’s order, even after its first item has failed twice', async ({ expect, onTestFinished }) => {
    const { rig, desk, effects, execute, open } = await startDesk({ onTestFinished });
    await rig.sendRecords(keyed('customer', range(30)));
    const bad = await rig.run({}, definePipeline({ ...support(rig.name), ...REFUSING }));
    await open(30);
    expect(await desk.replay(ME, { ...ALL, limit: 1 })).toMatchObject({ failedAgain: 1 });
    await bad.stop();

    await Promise.all([rig.run(), execute()]);
    expect(await desk.replay(ME, ALL)).toMatchObject({ recovered: 30, setAside: [] });
    await until(() => expect(ordersOf(effects)).toEqual(range(30).map((id) => `O${id}`)));
  });

  test('sets aside an item whose key has had a newer write', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy, open, execute } = await startDesk({ onTestFinished });
    await rig.sendRecords([...keyed('busy', [1]), ...keyed('quiet', [2])]);
    await badDeploy(2);
    await rig.sendRecords(keyed('busy', [3]));
    await Promise.all([rig.run(), execute()]);
    await rig.drained();

    const report = await desk.replay(ME, ALL);
    const [left] = await open(1);
    expect(report).toMatchObject({ recovered: 1, setAside: [{ kind: 'newer_write', count: 1, ids: [left.id] }] });
    expect(await desk.show(ME, left.id)).toMatchObject({ newerWrite: true, origin: { offset: '0' } });
    expect(await desk.replay(ME, { ...ALL, includeNewer: true })).toMatchObject({ recovered: 1 });
  });

  test('runs an executor’s failed turns in order, as failed writes are not newer', async ({
    expect,
    onTestFinished,
  }) => {
    const script = ({ item }) => reply.calls(...['a', 'b', 'c'].map((part) => refundCall(item.order_id + part)));
    const overrides = { ...callMode, tools: () => [{ ...refundTool, rule: undefined }] };
    const { rig, desk, effects, write, execute, open } = await startDesk({ onTestFinished }, { script, overrides });
    let broken = true;
    const run = (args) => (broken ? Promise.reject(new ToolError('wrong account')) : write(args));
    await rig.sendRecords([...keyed('customer', [1, 2]), ...keyed('overtaken', [3])]);
    await Promise.all([rig.run(), execute({ run })]);
    await open(9);
    broken = false;
    await rig.sendRecords(keyed('overtaken', [4]));
    await rig.waitFor('results', 3, ({ status }) => status === 'ok');

    expect(await desk.replay(ME, ALL)).toMatchObject({ recovered: 6, setAside: [{ kind: 'newer_write', count: 3 }] });
    expect(ordersOf(effects)).toEqual(['O4a', 'O4b', 'O4c', 'O1a', 'O1b', 'O1c', 'O2a', 'O2b', 'O2c']);
  });

  test('takes a corrected value, which is checked first', async ({ expect, onTestFinished }) => {
    const { rig, desk, open, execute } = await startDesk({ onTestFinished });
    await rig.sendRecords([{ key: 'K', value: Buffer.from([0xff, 0xfe]) }]);
    await Promise.all([rig.run(), execute()]);
    const [{ id }] = await open(1);
    expect((await desk.show(ME, id)).remedies).toEqual(['replay', 'correct', 'discard']);
    expect((await desk.reveal(ME, id, 'to correct it')).value).toEqual({ encoding: 'base64', text: '//4=' });

    const correct = (value) => desk.replay(ME, { ids: [id], value, reason: 'retyped' });
    await expect(correct('{"ticket_id":"T1"}')).rejects.toThrow(/not a valid item.*order_id/);
    await expect(correct('{')).rejects.toThrow(/not valid JSON/);
    expect(await correct(JSON.stringify(ticket(1, { text: 'private words' })))).toMatchObject({ recovered: 1 });
    expect(await rig.records('intents')).toMatchObject([refundCall('O1')]);
    expect(JSON.stringify(await rig.records('verdicts')) + (await rig.redisDump())).not.toContain('private words');
  });

  test('closes a write in doubt as done or as not done', async ({ expect, onTestFinished }) => {
    const { rig, desk, effects, write, execute, open } = await startDesk({ onTestFinished });
    let broken = true;
    await rig.sendRecords(keyed('customer', [1, 2, 3]));
    await Promise.all([rig.run(), execute({ run: (args) => (broken ? Promise.reject(new Error('?')) : write(args)) })]);
    await open(3);
    broken = false;
    // With no word from a person, it stays in doubt and does not run.
    expect(await desk.replay(ME, { ...ALL, includeNewer: true })).toMatchObject({
      failures: [{ code: 'unknown', count: 3 }],
    });
    const [{ id }] = await open(3);

    const done = (value) => desk.replay(ME, { ids: [id], resolution: 'done', value, reason: 'in the ledger' });
    await expect(done('{"refund_id":7}')).rejects.toThrow(/result schema of refund_order/);
    expect(await done('{"refund_id":"found"}')).toMatchObject({ recovered: 1 });
    expect(effects).toEqual([]);
    expect(await desk.replay(ME, { ...ALL, resolution: 'not_done' })).toMatchObject({ recovered: 2 });
    expect(ordersOf(effects)).toEqual(['O2', 'O3']);
    const results = await rig.waitFor('results', 3, ({ status }) => status === 'ok');
    expect(results[0]).toMatchObject({ itemId: 'T1', result: { refund_id: 'found' } });
  });

  test('runs a reused id or a key conflict only as separate work', async ({ expect, onTestFinished }) => {
    const script = ({ item }) => reply.decision(refund(item.text.length));
    const { rig, desk, effects, execute, open } = await startDesk({ onTestFinished }, { script });
    await Promise.all([rig.run(), execute()]);
    await rig.send(ticket(1, { text: 'a' }));
    await until(() => expect(effects).toHaveLength(1));
    await rig.send(ticket(1, { text: 'bb' }), 'not JSON');
    await open(2);
    const only = (code, resolution?) => desk.replay(ME, { filter: { code }, resolution, reason: 'a second claim' });
    expect(await only('id_reused')).toMatchObject({ failures: [{ code: 'id_reused' }] });
    const separate = await desk.replay(ME, { ...ALL, resolution: 'new_key' });
    // It passes the gate, and its write then meets the first item's idempotency key.
    expect(separate).toMatchObject({ failures: [{ code: 'key_conflict' }], setAside: [{ kind: 'misfit', count: 1 }] });

    await open(2);
    expect(await only('key_conflict')).toMatchObject({ failures: [{ code: 'key_conflict' }] });
    expect(await only('key_conflict', 'new_key')).toMatchObject({ recovered: 1 });
    expect(effects.map(({ cents }) => cents)).toEqual([1, 2]);
  });
});

describe.concurrent('permissions', () => {
  test('each role is refused what it lacks, and nothing is published', async ({ expect, onTestFinished }) => {
    const { rig, desk, badDeploy } = await startDesk({ onTestFinished });
    await rig.send(ticket(1));
    const [{ id }] = await badDeploy(1);
    const reason = 'a test';
    const calls = {
      view: [['causes', 'deadLetters'], ['list', 'deadLetters'], ['show', id], ['stages']],
      replay: [
        ['replay', ALL],
        ['discard', ALL],
        ['pause', { reason }],
        ['resume', { reason }],
        ['undo', { itemId: 'T1', reason }],
      ],
      approve: [
        ['proposal', id],
        ['approve', id, { reason, callsHash: '' }],
        ['reject', id, reason],
      ],
      reveal: [
        ['reveal', id, reason],
        ['undo', { itemId: 'T1', reason, reveal: true }],
      ],
    };
    for (const [role, needing] of Object.entries(calls)) {
      const operator = { actor: 'guest', roles: ME.roles.filter((each) => each !== role) };
      for (const [name, ...args] of needing) {
        const error = await desk[name](operator, ...args).catch((thrown) => thrown);
        expect(error, name).toBeInstanceOf(DeskError);
        expect(error, name).toMatchObject({ kind: 'forbidden', message: expect.stringContaining(role) });
      }
    }
    // The approver's view of calls opens no dead letter.
    await expect(desk.proposal(ME, id)).rejects.toThrow(/is a dead letter/);
    await expect(desk.reveal(ME, id, ' ')).rejects.toThrow(/Give the reason/);
    expect(await rig.records('verdicts')).toEqual([]);
  });

  test('nothing is revealed without the keys to unseal it and to record that', async ({ expect, onTestFinished }) => {
    const { rig, badDeploy } = await startDesk({ onTestFinished });
    await rig.send(ticket(1));
    const [{ id }] = await badDeploy(1);
    for (const use of ['seal-decider', 'sign-oncall']) {
      const keys = rig.env.INTENTGATE_KEYS.split(',').filter((key) => !key.startsWith(use));
      const desk = await openDesk(rig.pipeline, { env: { ...rig.env, INTENTGATE_KEYS: keys.join() }, log: rig.log });
      onTestFinished(() => desk.close());
      expect(await desk.show(ME, id)).toMatchObject({ open: true });
      await expect(desk.reveal(ME, id, 'curious')).rejects.toThrow(use);
    }
  });
});

test('a correction keeps a shown 64-bit number exact, also after a wipe', async ({ expect, onTestFinished }) => {
  const account = 9007199254740993n;
  const overrides = {
    item: Type.Object({ ...support('').item.properties, account: Type.BigInt() }),
    show: ['account'],
  };
  const { rig, desk, open, wipeRedis } = await startDesk({ onTestFinished }, { overrides });
  await rig.send(ticket(1, { account: 'none', 'a private name': 1 }));
  await rig.run();
  const [{ id }] = await open(1);
  await desk.replay(ME, { ids: [id], value: stringifyJson(ticket(1, { account })), reason: 'found the account' });
  await wipeRedis();
  const { corrected, history } = await desk.show(ME, id);
  expect(corrected).toContain(`"account":${account}`);
  expect(history.at(-1)).toMatchObject({ supplied: 'item', changed: ['account'] });
  expect(await rig.records('intents')).toMatchObject([{ shown: { account } }]);
});
