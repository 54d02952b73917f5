import { describe, expect, test } from 'vitest';
import { definePipeline, setup } from '../../app/index.ts';
import { testKeys } from '../../app/testing.ts';
import { freePort, startRedis } from '../../testing/stack/index.ts';
import { command, startRig, uniqueName } from '../support/rig.ts';
import { support } from '../support/support-pipeline.ts';

const FILE = 'test/fixtures/support.ts';

function expectOneLine({ code, stdout, stderr }, cause) {
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(/^intentgate: [^\n]+\n$/);
  expect(stderr).toMatch(cause);
}

test('setup creates the topics once, with holds and verdicts kept for ever', async () => {
  const rig = await startRig();
  const env = { ...rig.env, PIPELINE_NAME: uniqueName() };
  const { created } = JSON.parse((await command(['setup', FILE, '--json', '--partitions', '2'], { env })).stdout);
  const topics = await rig.kafka.describeTopics(created);
  expect([...topics.values()].map(({ partitions }) => partitions)).toEqual(Array(8).fill(2));
  const topic = (use) => topics.get(`${env.PIPELINE_NAME}.${use}`);
  expect(['dead-letters', 'approvals', 'verdicts'].map((use) => topic(use).retentionMs)).toEqual([-1, -1, -1]);
  expect(topic('dead-letters').maxMessageBytes).toBeGreaterThan(2 * topic('items').maxMessageBytes);
  expect(topic('intents').retentionMs).toBeGreaterThan(topic('items').retentionMs);
  expect(JSON.parse((await command(['setup', FILE, '--json'], { env })).stdout)).toEqual({ created: [] });
  await rig.kafka.deleteTopics(created);
});

test('setup --print needs no broker, and lets only the decider write intents', async () => {
  const { stdout } = await command(['setup', FILE, '--print', '--json'], {
    env: { PIPELINE_NAME: 'p', KAFKA_BROKERS: '' },
  });
  const { topics, acls } = JSON.parse(stdout);
  expect(topics).toHaveLength(8);
  const writers = acls.filter(({ name, operations }) => name === 'p.intents' && operations.includes('Write'));
  expect(writers.map(({ role }) => role)).toEqual(['decider']);
});

test('run names what is wrong and how to mend it, and asks the model nothing', async () => {
  const rig = await startRig();
  const closed = `127.0.0.1:${await freePort()}`;
  const executorKeys = (await command(['keygen', '--role', 'executor'], { env: rig.env })).stdout.trim().split('=')[1];
  const mistakes = [
    [{ ANTHROPIC_API_KEY: '' }, /ANTHROPIC_API_KEY is not set/],
    [{ INTENTGATE_KEYS: '' }, /INTENTGATE_KEYS is not set.*keygen/],
    [{ INTENTGATE_KEYS: testKeys().slice(0, -3) }, /damaged/],
    [{ INTENTGATE_KEYS: executorKeys }, /keygen --role decider/],
    [{ KAFKA_BROKERS: '' }, /KAFKA_BROKERS/],
    [{ KAFKA_BROKERS: closed }, /KAFKA_BROKERS/],
    [{ REDIS_URL: '' }, /REDIS_URL is not set/],
    [{ REDIS_URL: 'localhost' }, /REDIS_URL is not a Redis address/],
    [{ REDIS_URL: `redis://:50%off@${closed}` }, /Write each % as %25/],
    [{ REDIS_URL: `redis://:secret@${closed}` }, /Cannot use Redis \(ECONNREFUSED\)/],
    [{ PIPELINE_NAME: uniqueName() }, /no topic .*\.items.*intentgate setup/],
    [{ PIPELINE_NAME: 'no spaces' }, /name must be made of/],
  ];
  for (const [env, cause] of mistakes)
    expectOneLine(await command(['run', FILE], { env: Object.assign({}, rig.env, env) }), cause);
  expectOneLine(await command(['run', 'nowhere.ts']), /no file nowhere.ts/);
  expectOneLine(await command(['run', 'test/support/deferred.ts']), /exports no pipeline/);
  expectOneLine(await command(['execute', FILE], { env: rig.env }), /defineExecutor/);
  expectOneLine(await command(['setup', FILE, '--prnt']), /unknown option.*--print/);
  expect(rig.simulator.requests).toEqual([]);
});

describe('run refuses', () => {
  test('a Redis that evicts', async ({ onTestFinished }) => {
    const redis = await startRedis({ args: ['--maxmemory-policy', 'volatile-lru'] });
    onTestFinished(() => redis.stop());
    await expect((await startRig()).run({ REDIS_URL: redis.url })).rejects.toThrow(/volatile-lru.*noeviction/);
  });

  test.for([
    ['dead letters that expire', 'deadLetters', { 'retention.ms': '1000000' }, /retention.ms=-1/],
    ['intents that are compacted', 'intents', { 'cleanup.policy': 'compact' }, /cleanup.policy=delete/],
    ['a source that outlasts the dedupe window', 'items', { 'retention.ms': '-1' }, /dedupeWindowMs/],
  ])('%s', async ([, use, config, mend]) => {
    const rig = await startRig();
    const pipeline = definePipeline(support(uniqueName()));
    const topics = { ...pipeline.topics, items: pipeline.definition.sources[0].topic };
    await rig.kafka.createTopics([{ name: topics[use], partitions: 1, config }]);
    await expect(setup(pipeline, { env: rig.env, partitions: 1 })).rejects.toThrow(mend);
    await expect(rig.run({}, pipeline)).rejects.toThrow(mend);
    await rig.kafka.deleteTopics(Object.values(topics));
  });
});
