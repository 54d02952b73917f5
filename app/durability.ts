import type { TopicDescription } from '../src/adapters/kafka/index.ts';
import type { Log } from '../src/core/health.ts';

/**
 * An offset is committed once Kafka has acknowledged the outcome, so an outcome that Kafka then loses is lost for good.
 * This refuses topics that risk that on a cluster which could avoid it, and says so where the cluster is too small.
 */
export function durabilityProblems(topics: ReadonlyMap<string, TopicDescription>, log: Log): string[] {
  const problems: string[] = [];
  const atRisk: string[] = [];
  for (const [name, { replicas, minInSyncReplicas, uncleanElections, brokers, hidden }] of topics) {
    const isInSyncKnown = !hidden?.includes('min.insync.replicas');
    const mends = [
      replicas === 1 && brokers > 1 && `give it ${Math.min(3, brokers)} replicas with kafka-reassign-partitions`,
      isInSyncKnown && replicas >= 3 && minInSyncReplicas < 2 && 'set min.insync.replicas=2',
      replicas > 1 && uncleanElections && 'set unclean.leader.election.enable=false',
    ].filter(Boolean);
    if (mends.length > 0)
      problems.push(`Topic ${name} could lose acknowledged records when one broker fails: ${mends.join(', and ')}.`);
    else if (isInSyncKnown && Math.min(replicas, minInSyncReplicas) < 2) atRisk.push(name);
  }
  if (atRisk.length === 0) return problems;
  // A single broker is usual in development, where a warning at every start would teach people to ignore warnings.
  const level = [...topics.values()].every(({ brokers }) => brokers === 1) ? 'info' : 'warn';
  const message = 'These topics acknowledge a record that only one broker has, so losing its disk can lose work.';
  log[level]({ topics: atRisk }, `${message} In production, use three replicas and min.insync.replicas=2.`);
  return problems;
}
