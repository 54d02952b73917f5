import type { Runtime } from '../src/state/runtime.ts';
import type { Kafka, TopicDescription } from '../src/adapters/kafka/index.ts';
import type { Store } from '../src/state/store.ts';
import { UsageError } from '../src/core/errors.ts';
import type { Log } from '../src/core/health.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { ownTopicNeeds, SOURCE_BYTES, type TopicNeeds } from '../src/core/topic-plan.ts';
import { durabilityProblems } from './durability.ts';

export type Described = ReadonlyMap<string, TopicDescription>;

export function refuse(problems: readonly string[]): void {
  if (problems.length > 0) throw new UsageError(problems.join('\n'));
}

export function needsOfOwnTopics(pipeline: Pipeline, described: Described): TopicNeeds[] {
  const sizes = pipeline.definition.sources.map(({ topic }) => described.get(topic)?.maxMessageBytes ?? SOURCE_BYTES);
  return ownTopicNeeds(pipeline, Math.max(...sizes));
}

/** Only the decider reads the sources, so only it has the right to describe them. */
export async function describeTopics(kafka: Kafka, pipeline: Pipeline, withSources: boolean): Promise<Described> {
  const sources = withSources ? pipeline.definition.sources.map(({ topic }) => topic) : [];
  const names = [...sources, ...Object.values(pipeline.topics)];
  const described = await kafka.describeTopics(names);
  const missing = names.filter((name) => !described.has(name));
  if (missing.length === 0) return described;
  throw new UsageError(`Kafka has no topic ${missing.join(', ')}. Create what is missing with \`intentgate setup\`.`);
}

/** The settings under which a topic would lose what the pipeline relies on. */
export function topicProblems(pipeline: Pipeline, described: Described, log: Log): string[] {
  const own = new Set<string>(Object.values(pipeline.topics));
  const problems = durabilityProblems(new Map([...described].filter(([name]) => own.has(name))), log);
  for (const { name, retentionMs, maxMessageBytes } of needsOfOwnTopics(pipeline, described)) {
    const topic = described.get(name) as TopicDescription;
    const mends = [
      topic.cleanupPolicy.includes('compact') && 'cleanup.policy=delete',
      topic.retentionMs !== -1 &&
        (retentionMs === -1 || topic.retentionMs < retentionMs) &&
        `retention.ms=${retentionMs}`,
      topic.retentionBytes !== -1 && 'retention.bytes=-1',
      topic.maxMessageBytes < maxMessageBytes && `max.message.bytes=${maxMessageBytes}`,
    ].filter(Boolean);
    if (mends.length > 0)
      problems.push(`Topic ${name} could drop or refuse records that are still needed. Set ${mends.join(', ')}.`);
  }

  const { dedupeWindowMs } = pipeline.settings;
  for (const { topic: name } of pipeline.definition.sources) {
    const topic = described.get(name);
    if (!topic) continue;
    const endless = topic.retentionMs === -1 || !topic.cleanupPolicy.includes('delete');
    if (!endless && topic.retentionMs < dedupeWindowMs) continue;
    const kept = `Source ${name} keeps records ${endless ? 'for ever' : `for ${topic.retentionMs} ms`}`;
    const risk = `${kept}, and ids are remembered for ${dedupeWindowMs} ms: reading it again could repeat writes.`;
    // No window can outlast such a source, so an author who has set one on purpose gets only a warning.
    if (endless && pipeline.definition.dedupeWindowMs) log.warn({}, risk);
    else
      problems.push(
        `${risk} Set the pipeline's dedupeWindowMs${endless ? ' to accept that' : ' higher'}, or lower retention.ms.`,
      );
  }
  return problems;
}

export async function redisProblems(store: Store, log: Log): Promise<string[]> {
  const policy = await store.evictionPolicy();
  if (!policy) log.warn({}, 'This Redis hides its maxmemory-policy. Make sure that it is noeviction.');
  if (!policy || policy === 'noeviction') return [];
  return [`Redis may evict keys (${policy}), and a forgotten write can run twice. Set maxmemory-policy noeviction.`];
}

/** Under another set of keys every item and every write would look new. The first decider to start names the set. */
export async function demandSameKeys({ controls, keys, store }: Runtime, mayName: boolean): Promise<void> {
  const named = await controls.keySet(mayName ? keys.setId : undefined);
  if (named === undefined || named === keys.setId) return;
  throw new UsageError(
    `INTENTGATE_KEYS is not the set that this pipeline runs with, whose id key is ${named}. Use that set. ` +
      `To start afresh, delete the pipeline's topics and its Redis keys, ${store.prefix}*.`,
  );
}
