import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { runKafkaTool } from '../../testing/stack/index.ts';
import { record, rig, texts, unique, valuesOf } from '../support/kafka-rig.ts';

const CODECS = ['gzip', 'snappy', 'lz4', 'zstd'];
const brokers = process.env.KAFKA_BROKERS ?? '';
const hasKcat = !spawnSync('kcat', ['-V']).error;

/** These values are large enough that a batch of them spans several compression blocks in every codec. */
const LINES = texts(3000, 'the same words again '.repeat(10));

function javaProducer(topic: string, lines: string[], ...args: string[]) {
  const common = ['--bootstrap-server', brokers, '--topic', topic];
  return runKafkaTool('org.apache.kafka.tools.ConsoleProducer', [...common, ...args], lines.join('\n'));
}

test.each(CODECS)("reads %s batches from Java's producer", async (codec) => {
  const { topic, join } = rig();
  const name = await topic();
  await javaProducer(name, LINES, '--compression-codec', codec, '--batch-size', '400000');
  const { values, groupLag } = await join(name);
  await expect.poll(groupLag).toBe(0);
  expect(values()).toEqual(LINES);
});

test.skipIf(!hasKcat).each(CODECS)('reads %s batches from kcat', async (codec) => {
  const { topic, readAll } = rig();
  const name = await topic();
  spawnSync('kcat', ['-P', '-b', brokers, '-t', name, '-z', codec], { input: LINES.join('\n'), timeout: 60_000 });
  expect(valuesOf(await readAll(name))).toEqual(LINES);
});

test("keeps Java's headers as they were written, and puts keys where Java does", async () => {
  const { topic, publisher, readAll } = rig();
  const [theirs, ours] = [await topic(7), await topic(7)];
  const keys = ['', ...texts(100).map((index) => `${'é'.repeat(Number(index) % 9)}${index}`)];
  const lines = keys.map((key) => `a:1,constructor:2,a:NULL,__proto__:3,0:,a:4\t${key}\tNULL`);
  const properties = ['parse.key=true', 'parse.headers=true', 'null.marker=NULL'];
  await javaProducer(theirs, lines, ...properties.flatMap((each) => ['--property', each]));
  await publisher.send(keys.map((key) => record(ours, '', key)));

  const written = await readAll(theirs);
  expect(written[0]?.headers.map(([name, value]) => `${name}=${String(value)}`).join()).toBe(
    'a=1,constructor=2,a=null,__proto__=3,0=,a=4',
  );
  expect(written[0]).toMatchObject({ value: null, timestamp: expect.closeTo(Date.now(), -6) });
  const places = (messages: typeof written) => new Map(messages.map(({ key, partition }) => [String(key), partition]));
  expect(places(written).size).toBe(keys.length);
  expect(places(await readAll(ours))).toEqual(places(written));
});

test('shows committed transactions only, even when an aborted record is keyed like an abort marker', async () => {
  const { topic, put, join, readAll, otherProducer } = rig();
  const name = await topic();
  const [one, two] = [await otherProducer(unique('one')), await otherProducer(unique('two'))];
  async function begin(producer: typeof one, value: string) {
    const transaction = await producer.transaction();
    const messages = [{ key: Buffer.alloc(4), value }, { value }];
    await transaction.send({ topic: name, messages });
    return { transaction, more: () => transaction.send({ topic: name, messages }) };
  }
  const [aborted, kept] = [await begin(one, 'aborted'), await begin(two, 'kept')];
  await put(name, ['plain']);
  await aborted.more();
  const { values, groupLag, consumer } = await join(name);
  expect(await readAll(name)).toEqual([]);
  await aborted.transaction.abort();
  await kept.transaction.commit();
  await (await begin(one, 'kept later')).transaction.commit();
  await (await begin(two, 'aborted last')).transaction.abort();

  const committed = ['kept', 'kept', 'plain', 'kept later', 'kept later'];
  await expect.poll(async () => (await rig().kafka.endOffsets(name)).get(0)).toBe('15');
  await expect.poll(groupLag).toBe(0);
  expect([values(), valuesOf(await readAll(name)), consumer.lag()]).toEqual([committed, committed, 0]);
  // This read starts at an offset in the middle of the aborted transaction.
  expect(valuesOf(await readAll(name, { from: new Map([[0, '6']]) }))).toEqual(['kept later', 'kept later']);
});
