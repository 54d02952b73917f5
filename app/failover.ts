import type { Env } from '../src/adapters/env.ts';
import type { Kafka, ProgressStore } from '../src/adapters/kafka/index.ts';
import { UsageError } from '../src/core/errors.ts';
import type { Reading } from '../src/state/catch-up.ts';
import { mirrorPrefixOf, prefixesOf, renamedCopy } from '../src/state/failover.ts';

/** When the pipeline had stopped on the cluster that these topics were copied from, in milliseconds since 1970. */
export function failoverTime({ INTENTGATE_FAILOVER_AT: text, INTENTGATE_MIRROR_PREFIX: prefix }: Env) {
  if (!text && !prefix) return undefined;
  const time = /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/.test(text ?? '') ? Date.parse(text ?? '') : NaN;
  if (time <= Date.now()) return time;
  throw new UsageError(
    'Set INTENTGATE_FAILOVER_AT to a past time by which every worker on the first cluster had stopped, as in 2026-03-01T14:30:00Z.',
  );
}

/** What a decider cannot get right on a copy. `outlasting` has the sources that keep records whose ids are forgotten. */
export async function failoverProblems(
  { kafka, pipeline, failoverAt }: Reading,
  outlasting: readonly string[],
  progress: ProgressStore,
): Promise<string[]> {
  if (failoverAt === undefined) return [];
  const problems: string[] = [];
  if (!(await kafka.identify(pipeline.topics.digests)).topicId)
    problems.push(
      'A failover needs topic ids, which Kafka has from 2.8, to tell a copy’s offsets from the original’s.',
    );
  for (const { topic, from } of pipeline.definition.sources) {
    if (from !== 'latest' && !outlasting.includes(topic)) continue;
    if (await kafka.hasStartingPoint(pipeline.groups.decider, topic, progress)) continue;
    const risk =
      from === 'latest'
        ? "starts from 'latest', which would skip the items that were waiting at the failover"
        : 'keeps records for longer than their ids are remembered, so reading all of its copy could repeat writes';
    problems.push(
      `Source ${topic} ${risk}. Set the offsets of group ${pipeline.groups.decider} on it ` +
        'to a time before the oldest item that was unfinished when the mirror fell behind or stopped.',
    );
  }
  return problems;
}

/** Refuses to read a mirrored source into new, empty topics while the copies of the pipeline's own lie beside them. */
export async function demandNoCopiesBeside(reading: Reading): Promise<void> {
  const { kafka, pipeline } = reading;
  const { decisions, intents } = pipeline.topics;
  if ((await kafka.offsets([decisions, intents], 'end')).some(({ offset }) => offset > 0)) return;
  for (const prefix of new Set(pipeline.definition.sources.flatMap(({ topic }) => prefixesOf(topic)))) {
    for (const topic of [prefix + decisions, prefix + intents]) {
      const messages = await firstRecords(kafka, topic);
      if (messages.some((message) => mirrorPrefixOf(reading, message) === prefix)) throw renamedCopy(topic, prefix);
    }
  }
}

async function firstRecords(kafka: Kafka, topic: string) {
  if (!(await kafka.identify(topic)).isVisible) return [];
  for await (const messages of kafka.read(topic)) return messages.slice(0, 10);
  return [];
}
