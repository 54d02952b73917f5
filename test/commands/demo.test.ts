import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { pino } from 'pino';
import { afterAll, describe, expect, test } from 'vitest';
import { check, count, since } from '../../app/demo/audit.ts';
import { reply, startSimulator } from '../../app/testing.ts';
import { Kafka, kafkaSettings } from '../../src/adapters/kafka/index.ts';
import { command, startCommand, until } from '../support/rig.ts';

const folder = mkdtempSync(join(tmpdir(), 'intentgate-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** The topics and keys of the demo that wrote this to standard error. */
async function remains(stderr) {
  const [name] = /demo-[0-9a-f]{8}/.exec(stderr);
  const [kafka, redis] = [
    new Kafka(kafkaSettings(process.env), pino({ level: 'silent' })),
    new Redis(process.env.REDIS_URL),
  ];
  const uses = ['items', 'intents', 'results', 'decisions', 'approvals', 'dead-letters', 'verdicts', 'digests'];
  const topics = await kafka.describeTopics(uses.map((use) => `${name}.${use}`)).finally(() => kafka.close());
  return [...topics.keys(), ...(await redis.keys(`*${name}*`).finally(() => redis.disconnect()))];
}

/** Stands where the real API would be. */
async function startApi({ onTestFinished }, script) {
  const api = await startSimulator({ script });
  onTestFinished(() => api.close());
  return api;
}

describe.concurrent('the demo', () => {
  test('counts its own items, calls no API that the environment names, and leaves nothing', async (context) => {
    const api = await startApi(context);
    const cwd = mkdtempSync(join(folder, 'cwd-'));
    const { code, stdout, stderr } = await command(['demo'], { cwd, env: api.env });
    context.expect(code, stderr).toBe(0);
    context
      .expect(stdout.replaceAll(/ +/g, ' ').split('\n').slice(2, 12))
      .toEqual([
        'Items published 36 36',
        ' accepted 23 0 on the first answer',
        ' corrected 4 0 3 schema_invalid, 1 rule_failed',
        ' deduplicated 0 36 seen before',
        ' held 6 0 3 needs_approval, 3 needs_review',
        ' dead-lettered 3 0 1 malformed, 1 refused, 1 unauthorized',
        'Model calls 42 0',
        'Intents 24 0',
        ' executed 22 0',
        ' deduplicated 2 0 the order had been refunded',
      ]);
    context.expect(stdout).toContain('The model was simulated');
    context.expect(api.stats.requests).toBe(0);
    context.expect([...(await remains(stderr)), ...readdirSync(cwd)]).toEqual([]);
  });

  test('takes a file from where npm start was typed, and with --live asks the API', async (context) => {
    const api = await startApi(context, () => reply.decision({ action: 'decline', cents: 0, reason: 'A question.' }));
    writeFileSync(join(folder, 'queries.csv'), 'text,category\nWhere is my card?,a\nWhere is my card?,a\nHello,b\n');
    const env = { ...api.env, INIT_CWD: folder, npm_lifecycle_event: 'start' };
    const { stdout } = await command(['demo', '--items', 'queries.csv', '--live', '--json'], { env });
    context.expect(JSON.parse(stdout)).toMatchObject({
      simulated: false,
      first: { published: 3, accepted: 3, modelCalls: 3 },
      again: { deduplicated: 3, modelCalls: 0 },
      checks: [{ holds: true }, { holds: true }, { holds: true }],
    });
    context.expect(api.stats.requests).toBe(3);
  });

  test('cleans up after Ctrl-C', async (context) => {
    const api = await startApi(context, () => reply.hang());
    const { child, output, finished } = startCommand(['demo', '--live'], { env: api.env });
    await until(() => expect(api.stats.requests).toBeGreaterThan(0));
    context.expect(await remains(output.stderr)).not.toEqual([]);
    child.kill('SIGINT');
    context.expect(await finished).toMatchObject({ code: 130, stdout: '' });
    context.expect(await remains(output.stderr)).toEqual([]);
  });

  test.for([
    [['--live'], 'ANTHROPIC_API_KEY is not set'],
    [['--items', 'absent.csv'], 'Cannot read absent.csv'],
  ])('refuses %j before it starts anything', async ([args, message], context) => {
    const { code, stderr } = await command(['demo', args].flat(), {
      cwd: folder,
      env: { ANTHROPIC_API_KEY: '', INIT_CWD: '' },
    });
    context.expect(code).toBe(1);
    context.expect(stderr.trimEnd().split('\n')).toEqual([context.expect.stringContaining(message)]);
  });
});

describe('the demo’s checks', () => {
  const outcome = (offset) => ({ origin: { partition: 0, offset }, failures: [], stage: 'decider' });
  const sound = {
    decisions: [outcome('0')],
    approvals: [outcome('1')],
    deadLetters: [],
    intents: [{ id: 'i' }],
    results: [{ intentId: 'i', status: 'ok' }],
  };

  test.each([
    ['nothing is wrong', {}, {}, [true, true, true]],
    ['an item is lost', { approvals: [] }, {}, [false, true, false]],
    ['an item has two outcomes', { deadLetters: [outcome('2')] }, {}, [false, true, true]],
    [
      'an intent has no result',
      { results: [{ intentId: 'i', status: 'started' }] },
      { effects: 0 },
      [true, false, true],
    ],
    ['a write ran twice', {}, { effects: 2 }, [true, false, true]],
    ['the model is asked again', {}, { laterCalls: 3 }, [true, true, false]],
  ])('when %s', (_, changes, { effects = 1, laterCalls = 2 }, verdicts) => {
    const snapshot = (ids) => ({
      ...sound,
      ...changes,
      records: new Map(ids.map((id, offset) => [`0/${offset}`, id])),
    });
    const first = count(snapshot(['a', 'b']), { modelCalls: 2, effects });
    const last = snapshot(['a', 'b', 'a', 'b']);
    const again = since(first, count(last, { modelCalls: laterCalls, effects }));
    expect(check(2, last, first, again).map(({ holds }) => holds)).toEqual(verdicts);
  });
});
