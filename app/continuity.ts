// A decider must go on from what earlier ones did. These checks refuse a start that could not.
import type { Env } from '../src/adapters/env.ts';
import { decodeProgress } from '../src/adapters/kafka/index.ts';
import type { Source } from '../src/core/pipeline/definition.ts';
import { windowStart } from '../src/core/pipeline/window.ts';
import { Activity } from '../src/state/activity.ts';
import { declareLimits, restartedLimits, type Restarted } from '../src/state/declared-limits.ts';
import type { Runtime } from '../src/state/runtime.ts';
import { SourceProgress } from '../src/state/source-progress.ts';
import { refuse } from './preflight.ts';

const SET_OFFSETS =
  'set the offsets of the group to when the deciders stopped, with kafka-consumer-groups --reset-offsets --to-datetime.';

export async function demandContinuity(runtime: Runtime, env: Env): Promise<void> {
  const accepted = env.INTENTGATE_RESET_LIMITS?.split(',').map((name) => name.trim()) ?? [];
  const problems = await Promise.all([
    otherGroupProblems(runtime),
    restartedLimits(runtime, accepted).then((restarted) => restarted.map(describeRestart)),
    ...runtime.pipeline.definition.sources.map((source) => lostProgressProblems(runtime, source)),
  ]);
  refuse(problems.flat());
  await declareLimits(runtime);
}

/** Two groups would each decide every item. Of two that start together, the earlier one goes on. */
async function otherGroupProblems({ runner, pipeline, store }: Runtime): Promise<string[]> {
  const deciders = (await new Activity(runner).workers()).filter(({ role }) => role === 'decider');
  const own = deciders.find(({ id }) => id === store.worker);
  const other = deciders.find(
    ({ group, state, startedAt }) =>
      group !== pipeline.groups.decider && (state !== 'starting' || !own || startedAt <= own.startedAt),
  );
  if (!other) return [];
  return [
    `A decider of this pipeline is running in group ${other.group}, on ${other.host}. One in group ${pipeline.groups.decider} ` +
      'would decide the same items, and its writes would be made. To try a change, use `intentgate backtest`. ' +
      'To change the group, stop the others first. One that was killed counts for ten more seconds.',
  ];
}

function describeRestart({ former, next }: Restarted): string {
  const isRenamed = former.name !== next.name;
  const cause = isRenamed
    ? `The limit “${former.name}” of ${former.tool} is gone, and “${next.name}” has not counted its recent writes`
    : `The limit “${former.name}” of ${former.tool} has another per or amount than its recent writes were counted by`;
  return (
    `${cause}, so writes could pass it. Keep “${former.name}” as it was for another ${former.windowMs} ms, ` +
    `beside ${isRenamed ? `“${next.name}”` : 'a new limit with another name'}. ` +
    `Or accept that, by starting once with INTENTGATE_RESET_LIMITS=${next.name}.` +
    (isRenamed ? '' : ' If per and amount were only reworded, do that: the sums are then kept.')
  );
}

async function lostProgressProblems(runtime: Runtime, { topic, from }: Source): Promise<string[]> {
  const { kafka, pipeline, health } = runtime;
  const group = pipeline.groups.decider;
  const progress = new SourceProgress(runtime);
  // A start waits for a coordinator that is loading, or for a missing ACL, as joining the group does.
  const committed = await health.waitOut('kafka offsets', (report) => kafka.committed(group, topic, report));
  if (committed.length > 0) return [];
  const ends = await kafka.endOffsets(topic);
  const copies = await progress.load(topic, ends.size);
  if (copies.size > 0 && !(await kafka.identify(topic)).topicId) {
    return [
      `Group ${group} has lost its offsets on source ${topic}, which may have been created again: this Kafka gives ` +
        'no topic ids to tell by. If it was, use a topic with a new name. If not, ' +
        SET_OFFSETS,
    ];
  }
  const isLost = copies.size === 0 && (await progress.mayBeLost(topic));
  // The copy that a crash leaves is behind, and Kafka may have deleted the outcomes that would complete it.
  const unknownFrom = (partition: number) => {
    const { isOpen, since = Infinity, offset = 0 } = decodeProgress(copies.get(partition)) ?? {};
    return isLost || (isOpen && since < windowStart(pipeline)) ? offset : Infinity;
  };
  if ([...ends.keys()].every((partition) => unknownFrom(partition) === Infinity)) return [];

  // A record within the dedupe window came after the stop, or is known by its id. Only `latest` would skip it.
  const wouldSkip = isLost && from === 'latest';
  const recent = wouldSkip ? [] : await kafka.offsets([topic], windowStart(pipeline));
  const firstRecent = new Map(recent.flatMap(({ partition, offset }) => (offset < 0 ? [] : [[partition, offset]])));
  const isAtRisk = (await kafka.offsets([topic], 'start')).some(
    ({ partition, offset }) =>
      Math.max(offset, unknownFrom(partition)) < (firstRecent.get(partition) ?? Number(ends.get(partition))),
  );
  if (!isAtRisk) return [];
  const risk = wouldSkip ? "'latest' would skip the items that have come since" : 'old items could be decided again';
  return [`How far group ${group} had read source ${topic} is no longer known, so ${risk}. To go on, ${SET_OFFSETS}`];
}
