import { Kafka, kafkaSettings } from '../src/adapters/kafka/index.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { ownTopicNeeds, sourceNeeds, topicConfig } from '../src/core/topic-plan.ts';
import { describeTopics, outlastingSources, refuse, topicProblems, type Described } from './preflight.ts';
import { createLog, type ConnectOptions } from './settings.ts';

const DEFAULT_PARTITIONS = 6;

export interface SetupOptions extends ConnectOptions {
  /** Of each topic that is created. Default: 6. */
  partitions?: number;
}

export function plannedTopics(pipeline: Pipeline, partitions = DEFAULT_PARTITIONS, existing: Described = new Map()) {
  const sources = sourceNeeds(pipeline);
  const sizes = sources.map((planned) => (existing.get(planned.name) ?? planned).maxMessageBytes);
  const needs = [...sources, ...ownTopicNeeds(pipeline, Math.max(...sizes))];
  return needs.map((topic) => ({ name: topic.name, partitions, config: topicConfig(topic) }));
}

/** Creates the topics that are missing, and gives their names. Topics that exist are checked and never changed. */
export async function setup(pipeline: Pipeline, options: SetupOptions = {}): Promise<string[]> {
  const { env = process.env, log = createLog(env, 'warn'), partitions } = options;
  const kafka = new Kafka(kafkaSettings(env, pipeline.definition), log);
  try {
    const existing = await kafka.describeTopics(plannedTopics(pipeline).map(({ name }) => name));
    const missing = plannedTopics(pipeline, partitions, existing).filter(({ name }) => !existing.has(name));
    const created = missing.length > 0 ? await kafka.createTopics(missing) : [];
    const described = await describeTopics(kafka, pipeline, true);
    refuse(topicProblems(pipeline, described, log, await begunSources(kafka, pipeline, described)));
    return created;
  } finally {
    await kafka.close();
  }
}

/** The long-lived sources that deciders have read. `setup` has no Redis, so it goes by what Kafka shows. */
async function begunSources(kafka: Kafka, pipeline: Pipeline, described: Described): Promise<string[]> {
  const outlasting = outlastingSources(pipeline, described);
  if (outlasting.length === 0) return [];
  const committed: string[] = [];
  for (const { topic } of pipeline.definition.sources)
    if ((await kafka.committed(pipeline.groups.decider, topic)).length > 0) committed.push(topic);
  if (committed.length > 0) return committed;
  // A stopped group's offsets expire. If the pipeline has run, its deciders will look at their own copy when they start.
  const hasRun = (await kafka.offsets([pipeline.topics.digests], 'end')).some(({ offset }) => offset > 0);
  return hasRun ? outlasting : [];
}

export interface Acl {
  role: 'upstream' | 'decider' | 'executor' | 'oncall' | 'subscriber' | 'backtest';
  operations: string[];
  resource: 'topic' | 'group';
  name: string;
  prefixed?: true;
}

/** Every role that uses Redis may have to rebuild it, and so reads all of the pipeline's own topics. */
export function plannedAcls({ definition, topics, groups }: Pipeline): Acl[] {
  const sources = definition.sources.map(({ topic }) => topic);
  const own = Object.values(topics) as string[];
  const { intents, results, decisions, approvals, deadLetters, verdicts } = topics;
  const onTopics = (role: Acl['role'], operations: string[], names: string[]) =>
    names.map((name): Acl => ({ role, operations, resource: 'topic', name }));
  const onGroups = (role: Acl['role'], operation: string, names: string[]) =>
    names.map((name): Acl => ({ role, operations: [operation], resource: 'group', name, prefixed: true }));
  const read = ['Read', 'DescribeConfigs'];
  return [
    ...onTopics('upstream', ['Write', 'DescribeConfigs'], sources),
    ...onTopics('decider', read, [...sources, ...own]),
    ...onTopics('decider', ['Write'], [intents, decisions, approvals, deadLetters, verdicts, topics.digests]),
    ...onTopics('decider', ['Write'], topics.batches ? [topics.batches] : []),
    ...onGroups('decider', 'Read', [groups.decider, groups.indexer]),
    ...onTopics('executor', read, own),
    ...onTopics('executor', ['Write'], [results, deadLetters]),
    ...onGroups('executor', 'Read', [groups.executor]),
    ...onTopics('oncall', read, own),
    ...onTopics('oncall', ['Describe'], sources),
    ...onTopics('oncall', ['Write'], [verdicts]),
    ...onGroups('oncall', 'Describe', [groups.decider, groups.executor]),
    ...onTopics('subscriber', ['Read'], [decisions, results]),
    ...onTopics('backtest', ['Read'], [...sources, intents, results, decisions, approvals, deadLetters, verdicts]),
  ];
}
