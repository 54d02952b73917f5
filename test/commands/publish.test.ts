import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { definePipeline, publish, Type } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { LIMITS } from '../../src/core/limits.ts';
import { headerText } from '../../src/core/message.ts';
import { command, startRig } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const folder = mkdtempSync(join(tmpdir(), 'intentgate-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

writeFileSync(
  join(folder, 'pipeline.ts'),
  `import { definePipeline } from 'intentgate';
  import { support } from ${JSON.stringify(join(import.meta.dirname, '../support/support-pipeline.ts'))};
  export default definePipeline({ ...support(process.env.PIPELINE_NAME), ...(process.env.NO_ID && { id: undefined }) });`,
);

const start = ({ onTestFinished }, options = {}) =>
  startRig({ script: () => reply.decision(refund()), onFinished: onTestFinished, ...options });

/** Has Kafka's address and no other setting. */
const publishCommand = (rig, args, { input = '', env = {} } = {}) =>
  command(['publish', 'pipeline.ts', ...args], {
    cwd: folder,
    input,
    env: { PIPELINE_NAME: rig.name, REDIS_URL: '', ...env },
  });

const lines = (items) => items.map((item) => JSON.stringify(item)).join('\n');
const tickets = (count) => Array.from({ length: count }, (_, n) => ticket(n));

describe.concurrent('the command', () => {
  test('sends a re-saved, reordered file harmlessly, and keeps identical rows apart', async (context) => {
    const rig = await start(context, { overrides: { id: undefined } });
    const env = { NO_ID: '1' };
    writeFileSync(join(folder, 'a.csv'), 'ticket_id,order_id,text\nT1,O1,"a\nb"\nT2,O2,same\nT2,O2,same\n');
    const sent = await publishCommand(rig, ['a.csv'], { env });
    context.expect(sent).toEqual({ code: 0, stdout: `Sent 3 items to ${rig.topics.items}.\n`, stderr: '' });
    const resaved = '\ufeffText;Order ID;Ticket ID\r\nsame;O2;T2\r\n"a\r\nb";O1;T1\r\n"same";O2;T2\r\n';
    await publishCommand(rig, [], { input: resaved, env });
    await publish(rig.pipeline, [ticket(2, { text: 'same' })], { env: rig.env });

    await rig.run();
    await rig.drained();
    context.expect(await rig.messages('items')).toHaveLength(7);
    context.expect(await rig.everything()).toMatchObject({ decisions: [{}, {}, {}], deadLetters: [] });
    context.expect(rig.asked).toHaveLength(3);
  });

  test('keeps the order of each key, sets headers, and leaves nothing on disk', async (context) => {
    const rig = await start(context, { partitions: 3 });
    const items = tickets(20_000).map((item, n) => ({ ...item, order_id: `O${n % 7}` }));
    const TMPDIR = mkdtempSync(join(folder, 'spool-'));
    const args = ['--key', 'order_id', '--header', 'authorization=Bearer a=b', '--header', 'via=test', '--json'];
    const { stdout } = await publishCommand(rig, args, { input: lines([...items, items[0]]), env: { TMPDIR } });
    context.expect(JSON.parse(stdout)).toEqual({ topic: rig.topics.items, items: 20_001, repeats: 1 });

    const messages = await rig.messages('items');
    const ofKey = messages.filter(({ key }) => String(key) === 'O3').map(({ value }) => String(value));
    context.expect(ofKey.join('\n')).toBe(lines(items.filter(({ order_id }) => order_id === 'O3')));
    context.expect(messages).toHaveLength(20_001);
    const headers = ['authorization', 'via', 'ce_id'].map((name) => headerText(messages[0], name));
    context.expect(headers).toEqual(['Bearer a=b', 'test', undefined]);
    context.expect(readdirSync(TMPDIR).filter((name) => name.startsWith('intentgate'))).toEqual([]);
  });

  test('sends nothing if the last lines are bad, and names each', async (context) => {
    const rig = await start(context);
    const bad = [ticket(7, { text: 'SECRET' }), ticket('x', { text: 5 }), ticket('y', { text: 'a'.repeat(2 ** 20) })];
    const { code, stderr } = await publishCommand(rig, [], { input: lines([...tickets(20_000), ...bad]) });
    context.expect(code).toBe(1);
    context
      .expect(stderr.trimEnd().split('\n'))
      .toEqual([
        context.expect.stringContaining('standard input, line 20001: line 8 has the same id and other content'),
        context.expect.stringContaining('line 20002: /text must be string'),
        context.expect.stringMatching(/line 20003: .* the limit is 1048576\. Nothing was sent\.$/),
      ]);
    context.expect(stderr).not.toContain('SECRET');
    context.expect(await rig.messages('items')).toEqual([]);
  });

  test('prints the items in a dry run, without Kafka', async (context) => {
    const input = 'text,order_id,ticket_id\n"\x1b[2Jhi",O1,T1';
    const { stdout } = await publishCommand({ name: 'dry' }, ['--dry-run'], { input, env: { KAFKA_BROKERS: '' } });
    context.expect(stdout).toBe('{"ticket_id":"T1","order_id":"O1","text":"\\u001b[2Jhi"}\n');
  });

  test.for([
    [['absent.csv', '--dry-run'], 'Cannot read absent.csv: there is no such file'],
    [['--dry-run', '--key', 'customer'], 'line 1: its key is missing'],
    [['--header', 'Authorization: SECRET=='], 'Write each --header as name=value'],
    [['--header', 'ce_id=1'], 'ce_id is set by publish itself'],
    [['--topic', 'other'], 'no source other. Choose one with --topic: unmade.items'],
    [[], 'Kafka has no topic unmade.items. Create it with `intentgate setup`'],
  ])('explains %j in one line', async ([args, message], context) => {
    const { code, stderr } = await publishCommand({ name: 'unmade' }, args, { input: lines([ticket(1)]) });
    context.expect(code).toBe(1);
    context.expect(stderr.trimEnd().split('\n')).toEqual([context.expect.stringContaining(message)]);
    context.expect(stderr).not.toContain('SECRET');
  });
});

describe.concurrent('the function', () => {
  test('takes a generator, a key function and one of several sources', async (context) => {
    const principal = { id: 'a', scopes: [] };
    const define = (name) =>
      definePipeline({
        ...support(name),
        item: Type.Object({ n: Type.BigInt() }),
        id: undefined,
        sources: [
          { topic: `${name}.items`, principal },
          { topic: `${name}.changes`, principal, decode: () => undefined },
        ],
      });
    const rig = await start(context, { define });
    async function* items() {
      const reused = { n: 2n ** 53n, at: new Date(0) };
      yield reused;
      yield Object.assign(reused, { at: new Date(1) });
    }
    const options = { env: rig.env, key: ({ n }) => n + 1n };
    await context.expect(publish(rig.pipeline, items(), options)).rejects.toThrow('several sources');
    const toChanges = publish(rig.pipeline, items(), { ...options, topic: `${rig.name}.changes` });
    await context.expect(toChanges).rejects.toThrow('has a decode function');

    await publish(rig.pipeline, items(), { ...options, topic: rig.topics.items });
    const messages = await rig.messages('items');
    context
      .expect(messages.map(({ key, value }) => [key, value].join(' ')))
      .toEqual([
        '9007199254740993 {"n":9007199254740992,"at":"1970-01-01T00:00:00.000Z"}',
        '9007199254740993 {"n":9007199254740992,"at":"1970-01-01T00:00:00.001Z"}',
      ]);
    for (const message of messages) context.expect(headerText(message, 'ce_id')).toMatch(/^[0-9a-f]{32}$/);
  });

  test('sends whatever it lets through for a small topic, and nothing past that', async (context) => {
    const { kafka, env, name } = await start(context);
    const pipeline = definePipeline({ ...support(`${name}-small`), id: undefined });
    const [{ topic }] = pipeline.definition.sources;
    await kafka.createTopics([{ name: topic, partitions: 1, config: { 'max.message.bytes': '1000' } }]);
    const sized = Array.from({ length: 1000 }, (_, n) => ticket(1, { text: 'a'.repeat(n) }));
    try {
      const { message } = await publish(pipeline, sized, { env, key: 'order_id' }).catch((error) => error);
      const firstRefused = Number(/^Item (\d+): the item is too large for topic/.exec(message)[1]);
      context.expect((await kafka.endOffsets(topic)).get(0)).toBe('0');
      await publish(pipeline, sized.slice(0, firstRefused - 1), { env, key: 'order_id' });
      context.expect(Number((await kafka.endOffsets(topic)).get(0))).toBeGreaterThan(600);
    } finally {
      await kafka.deleteTopics([topic]);
    }
  });

  test('refuses a key that the decider would refuse', async (context) => {
    const rig = await start(context);
    const publishing = publish(rig.pipeline, [ticket(1)], { env: rig.env, key: () => 'k'.repeat(LIMITS.headerBytes) });
    await context.expect(publishing).rejects.toThrow('its key and headers are over the limit');
  });

  test('keeps an item’s own property names out of its error', async (context) => {
    const item = Type.Object({ text: Type.String() }, { additionalProperties: false });
    const rig = await start(context, { overrides: { item, id: undefined } });
    await context
      .expect(publish(rig.pipeline, [{ text: '', SECRET: 1 }], { env: rig.env }))
      .rejects.toThrow('Item 1: it does not fit the item schema (/* additionalProperties). Nothing was sent.');
  });
});
