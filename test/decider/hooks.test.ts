import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, refundTool, support, ticket } from '../support/support-pipeline.ts';

const CARELESS = fileURLToPath(new URL('../fixtures/careless.ts', import.meta.url));
const answer = () => reply.decision(refund());

describe.concurrent('a careless hook', () => {
  test('or handler leaves a rejected promise: work goes on, and the log says where', async (context) => {
    const { expect } = context;
    const rig = await startRig({ script: answer, onFinished: context.onTestFinished });
    const workers = await Promise.all(['run', 'execute'].map((command) => rig.spawn([command, CARELESS])));
    for (const count of [1, 2]) {
      await rig.send(ticket(count, { text: 'hush', order_id: `hush${count}` }));
      await rig.waitFor('results', count, ({ status }) => status === 'ok');
    }
    for (const { child, output } of workers) {
      await until(() =>
        expect(output.stderr).toMatch(/"RangeError","at":"[^"]*careless\.ts:\d+:\d+".*nothing awaited/),
      );
      expect(output.stderr).not.toContain('hush');
      expect(child.exitCode).toBeNull();
    }
  });
});

const inOneKey = (count) => Array.from({ length: count }, (_, id) => ({ key: 'one', value: ticket(id) }));
const isFirst = ({ item }) => item.ticket_id === 'T0';
const breaksOnFirst = (args) => (isFirst(args) ? args.item.no.such : true);

describe.concurrent(
  'the first item after a start is a dead letter, as its key’s later items show that the hook works',
  () => {
    test.for([
      ['rule throws', 'rule', { rule: breaksOnFirst }, 3],
      ['context throws', 'context', { context: breaksOnFirst }, 2],
      // The later items have no answer yet, so the trial pays for one.
      ['rule throws after context', 'rule', { context: () => 'open', rule: breaksOnFirst }, 4],
      ['act returns nothing', 'act', { act: (args) => (isFirst(args) ? undefined : support('').act(args)) }, 3],
      [
        'idempotencyKey returns nothing',
        'idempotencyKey',
        { tools: () => [{ ...refundTool, idempotencyKey: (args) => (isFirst(args) ? null : args.input.order_id) }] },
        3,
      ],
    ])('%s', async ([, code, overrides, answers], { expect, onTestFinished }) => {
      const rig = await startRig({ script: answer, overrides, onFinished: onTestFinished });
      await rig.sendRecords(inOneKey(3));
      const running = await rig.run();
      await rig.drained();
      expect(await rig.everything()).toMatchObject({
        deadLetters: [{ code: 'hook_failed', issues: [{ code }], origin: { offset: '0' } }],
        intents: [{ itemId: 'T1' }, { itemId: 'T2' }],
      });
      expect([rig.asked.length, running.troubles()]).toEqual([answers, {}]);
    });
  },
);

test.concurrent.for(['act', 'prompt'])(
  'a deploy whose %s returns the wrong type for every item dead-letters nothing',
  async (name, { expect, onTestFinished }) => {
    const good = { act: support('').act, prompt: (item) => item.text }[name];
    let [broken, calls] = [true, 0];
    const overrides = { [name]: (args) => (broken ? ++calls : good(args)) };
    const rig = await startRig({ script: answer, overrides, onFinished: onTestFinished });
    await rig.sendRecords(inOneKey(3));
    const running = await rig.run();
    // Start-up has called `prompt` on samples, and those calls are not tries.
    calls = 0;
    await until(() => expect(calls).toBeGreaterThan(12));
    expect(running.troubles()[`hook ${name}`]).toContain('WrongReturnType');
    broken = false;
    await rig.drained();
    expect(await rig.everything()).toMatchObject({ deadLetters: [], decisions: { length: 3 } });
  },
);

test.concurrent('a hook that fails for most items slows the decider to a trickle', async (context) => {
  const rule = ({ item }) => item.ticket_id === 'T0' || item.no.such;
  const rig = await startRig({ script: answer, overrides: { rule }, onFinished: context.onTestFinished });
  await rig.send(...Array.from({ length: 45 }, (_, id) => ticket(id)));
  const running = await rig.run();
  await until(() => context.expect(running.troubles().answers).toContain('trickle'));
});

test.concurrent(
  'a hook that shortens an error’s message puts no item text into the log or a trouble',
  async (context) => {
    const { expect } = context;
    function rule({ item }) {
      const error = new RangeError(`Cannot read:\n${item.text}`);
      if (error.stack) error.message = 'Cannot read:';
      throw error;
    }
    const rig = await startRig({ script: answer, overrides: { rule }, onFinished: context.onTestFinished });
    await rig.send(ticket(0, { text: '    at pay (/home/hush/pay.js:1:1)' }));
    const running = await rig.run();
    await until(() => expect(running.troubles()['hook rule']).toMatch(/RangeError at \S*hooks\.test\.ts:\d+/));
    expect(rig.logLines.join()).not.toContain('hush');
  },
);
