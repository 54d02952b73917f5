import { CompressionTypes, Kafka, logLevel, Partitioners } from 'kafkajs';
import { describe, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const answer = () => reply.decision(refund());
const inOneKey = (...ids) => ids.map((id) => ({ key: 'one', value: ticket(id) }));

function circle() {
  const value = {};
  return Object.assign(value, { value });
}

describe.concurrent('the key goes on after', () => {
  test('a key that is small only while compressed', async ({ expect, onTestFinished }) => {
    const rig = await startRig({ script: answer, onFinished: onTestFinished });
    const producer = new Kafka({ brokers: rig.env.KAFKA_BROKERS.split(','), logLevel: logLevel.NOTHING }).producer({
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    const messages = [{ partition: 0, key: Buffer.alloc(9 * 2 ** 20), value: JSON.stringify(ticket(0)) }];
    await producer.send({ topic: rig.topics.items, compression: CompressionTypes.GZIP, messages });
    await producer.disconnect();
    await rig.run();
    await rig.drained();
    expect(await rig.records('deadLetters')).toMatchObject([{ code: 'item_too_large', issues: [{ code: 'headers' }] }]);
    expect(rig.asked).toEqual([]);
  });

  test.for([
    ['act', { act: (args) => (args.item.ticket_id === 'T0' ? [circle()] : support('').act(args)) }],
    ['prompt', { prompt: (item) => (item.ticket_id === 'T0' ? [circle()] : item.text) }],
  ])('%s returns what is not JSON', async ([code, overrides], { expect, onTestFinished }) => {
    const rig = await startRig({ script: answer, overrides, onFinished: onTestFinished });
    await rig.sendRecords(inOneKey(0, 1));
    await rig.run();
    await rig.drained();
    expect(await rig.everything()).toMatchObject({
      deadLetters: [{ code: 'hook_failed', issues: [{ code }] }],
      intents: [{ itemId: 'T1' }],
    });
  });
});

test('a prompt that a deploy broke dead-letters nothing', async ({ expect }) => {
  let broken = true;
  const rig = await startRig({ script: answer, overrides: { prompt: (item) => (broken ? item.no.such : item.text) } });
  await rig.sendRecords(inOneKey(0, 1, 2));
  const running = await rig.run();
  await until(() => expect(running.troubles()['hook prompt']).toContain('TypeError'));
  broken = false;
  await rig.drained();
  expect(await rig.everything()).toMatchObject({ deadLetters: [], decisions: { length: 3 } });
});

test('a corrected item stays corrected when it is held again', async ({ expect }) => {
  const rig = await startRig({ script: answer });
  await rig.send(ticket(0), 'not JSON');
  await rig.run();
  await rig.drained();
  const [unreadable] = await rig.records('deadLetters');
  await rig.verdict(unreadable, 'replay', { supplied: ticket(0, { order_id: 'O1' }) });
  const [reused] = await rig.waitFor('deadLetters', 1, ({ code }) => code === 'id_reused');
  await rig.verdict(reused, 'replay', { resolution: 'new_key' });
  expect((await rig.waitFor('intents', 2))[1].input.order_id).toBe('O1');
});
