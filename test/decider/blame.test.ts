import { setTimeout as elapse } from 'node:timers/promises';
import { describe, test } from 'vitest';
import { Unavailable } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';

const OUTAGE_MS = 10_000;
const tickets = (count, from = 0) => Array.from({ length: count }, (_, index) => ticket(from + index));
const answer = () => reply.decision(refund());

describe.concurrent('ten seconds of trouble at the API dead-letter nothing and cost no attempt', () => {
  test.for([
    ['529', reply.error(529)],
    ['429', reply.error(429, { retryAfter: 1 })],
    ['401', reply.error(401), /ANTHROPIC_API_KEY/],
    ['the no-credit 400', reply.noCredit(), /credit/],
    ['refused connections', undefined, /ECONNREFUSED/],
  ])('%s', async ([, error, why], { expect, onTestFinished }) => {
    const rig = await startRig({ script: answer, partitions: 2, onFinished: onTestFinished });
    const running = await rig.run();
    await rig.send(...tickets(5));
    await rig.waitFor('decisions', 5);

    if (error) rig.simulator.script(() => error);
    else await rig.simulator.refuseConnections();
    await rig.sendRecords(tickets(40, 5).map((value, index) => ({ key: `k${index % 7}`, value })));
    // The outage's length is the subject here, so this waits for no event.
    await elapse(OUTAGE_MS);
    expect(await rig.records('decisions')).toHaveLength(5);
    if (why) expect(running.troubles().model).toMatch(why);

    rig.simulator.script(answer);
    if (!error) await rig.simulator.acceptConnections();
    await rig.drained();
    const { decisions, intents, deadLetters } = await rig.everything();
    expect(deadLetters).toEqual([]);
    expect(intents).toHaveLength(45);
    expect(decisions.map(({ attempts }) => attempts)).toEqual(Array(45).fill(1));
    expect(running.troubles()).toEqual({});
  });
});

describe.concurrent('an item is blamed', () => {
  test('when the API always rejects it and answers the others', async ({ expect, onTestFinished }) => {
    const script = ({ item }) => (item?.ticket_id === 'T3' ? reply.error(400) : answer());
    const rig = await startRig({ script, onFinished: onTestFinished });
    await rig.sendRecords(tickets(10).map((value) => ({ key: 'one', value })));
    await rig.run();
    await rig.drained();
    const { intents, deadLetters } = await rig.everything();
    expect(deadLetters).toMatchObject([
      { code: 'model_rejected', issues: [{ code: 'http_400' }], origin: { offset: '3' } },
    ]);
    expect(intents.map(({ itemId }) => itemId).join()).toBe('T0,T1,T2,T4,T5,T6,T7,T8,T9');
  });

  test.for([
    ['throws', () => JSON.parse('{')],
    ['hangs', () => new Promise(() => {})],
  ])('when a hook %s for it alone', async ([, misbehave], { expect, onTestFinished }) => {
    const rule = ({ item }) => (item.ticket_id === 'T1' ? misbehave() : elapse(5, true));
    const rig = await startRig({ script: answer, overrides: { rule, hookTimeoutMs: 500 }, onFinished: onTestFinished });
    await rig.sendRecords(tickets(3).map((value) => ({ key: 'one', value })));
    await rig.run();
    await rig.drained();
    const { intents, deadLetters } = await rig.everything();
    expect(deadLetters).toMatchObject([{ code: 'hook_failed', issues: [{ code: 'rule' }] }]);
    expect(intents.map(({ itemId }) => itemId)).toEqual(['T0', 'T2']);
    expect(rig.logLines.join()).toMatch(/"hook":"rule","error":"(SyntaxError|DeadlinePassed)"/);
    expect(rig.asked).toHaveLength(3);
  });
});

describe.concurrent('no item is blamed while a hook', () => {
  test.for([
    ['fails for all', () => new Error('the database is down'), () => true],
    ['says Unavailable for one', () => new Unavailable(), (item) => item.ticket_id === 'T2'],
    [
      'cannot connect for one',
      () => new Error('', { cause: { code: 'ECONNREFUSED' } }),
      (item) => item.ticket_id === 'T2',
    ],
  ])('%s', async ([, error, affects], { expect, onTestFinished }) => {
    let down = false;
    let failures = 0;
    const rule = ({ item }) => {
      if (!down || !affects(item)) return true;
      if (item.ticket_id === 'T2') failures++;
      throw error();
    };
    const rig = await startRig({ script: answer, overrides: { rule }, onFinished: onTestFinished });
    const running = await rig.run();
    await rig.send(ticket(0));
    await rig.waitFor('decisions');
    down = true;
    await rig.send(...tickets(4, 1));
    await until(() => expect(failures).toBeGreaterThan(5));
    expect(running.troubles()['hook rule']).toContain('rule hook is failing');
    down = false;
    await rig.drained();
    expect(await rig.everything()).toMatchObject({ deadLetters: [], decisions: { length: 5 } });
    expect(running.troubles()).toEqual({});
    expect(rig.asked).toHaveLength(5);
  });
});

describe.concurrent('the pipeline', () => {
  test('slows to a trickle while most items spend their attempts', async ({ expect, onTestFinished }) => {
    const rig = await startRig({
      script: () => reply.text('no'),
      overrides: { concurrency: 4 },
      onFinished: onTestFinished,
    });
    await rig.send(...tickets(500));
    const running = await rig.run();
    await until(() => expect(running.troubles().answers).toContain('trickle'));
    rig.simulator.script(answer);
    await rig.drained();
    const { decisions, deadLetters } = await rig.everything();
    expect(deadLetters.length).toBeLessThan(100);
    expect(decisions.length + deadLetters.length).toBe(500);
    expect(running.troubles()).toEqual({});
  });

  test('is not slowed by bad, refused or unauthorized items', async ({ expect, onTestFinished }) => {
    const script = ({ item }) => (item?.text === 'refuse' ? reply.refusal() : reply.decision(refund(5_000_000)));
    const rig = await startRig({ script, onFinished: onTestFinished });
    await rig.send(...tickets(150).map((item, index) => [item, { ...item, text: 'refuse' }, 'not JSON'][index % 3]));
    await rig.run();
    await rig.waitFor('deadLetters', 150);
    expect(rig.logLines.join()).not.toContain('trickle');
  });
});
