import { rebuilding } from '../src/state/store.ts';
import type { Access } from '../src/state/access.ts';
import { readLimitUse, type LimitUse } from '../src/state/limits.ts';
import type { Runtime } from '../src/state/runtime.ts';
import {
  Activity,
  SERIES,
  type Counts,
  type OpenHolds,
  type WorkerReport,
  type WorkerRole,
} from '../src/state/activity.ts';
import {
  costIn,
  outcomesIn,
  requestsIn,
  spendIn,
  sumOf,
  type Cost,
  type ModelRequests,
  type Outcomes,
  type Spend,
} from '../src/adapters/telemetry/counter.ts';
import { UsageError } from '../src/core/errors.ts';
import { readBatchStatus, type BatchStatus } from './batch-status.ts';

export type { OpenHolds, WorkerRole };

interface Throughput {
  /** Records finished a second. Those that a worker ignored, such as another deployment's intents, do not count. */
  perSecond: number;
  outcomes: Outcomes;
}

/** The throughput is that of about the last minute. */
export interface StageStatus extends Throughput {
  /** The first that applies: an operator has paused it, it has no worker, a worker has a trouble, none has started. */
  state: 'paused' | 'stopped' | 'troubled' | 'starting' | 'running';
  /** Items or intents that are not yet committed, by Kafka's own offsets. Null if Kafka did not say. */
  lag: number | null;
  workers: number;
  pause: { actor: string; reason: string; time: string } | null;
  /** What delays the stage, apart from a pause. Each gives a cause and, where possible, what to do. */
  troubles: string[];
}

export interface Status {
  pipeline: string;
  time: string;
  /** A pipeline without tools has no executor. */
  stages: { decider: StageStatus; executor: StageStatus | null };
  holds: OpenHolds;
  /** Of about the last minute. */
  model: ModelRequests;
  /** Since 00:00 UTC. `cap` is the pipeline's `dailySpendCap`. */
  spendToday: Spend & { cap: number | null };
  /** Since 00:00 UTC. */
  costToday: Cost;
  /** Only for a pipeline with batched sources. */
  batches?: BatchStatus;
  /** The use of each limit that applies to the whole pipeline. */
  limits: LimitUse[];
  /** Those that have reported in the last ten seconds: deciders first, then by age. */
  workers: WorkerReport[];
  /** The tools that no live executor has a handler for. */
  toolsWithoutExecutor: string[];
}

export interface HistoryPoint {
  /** When the step began. */
  time: string;
  /** Lag is the step's peak by the workers' own count, verdicts included. It is null for a step in which none reported. */
  decider: Throughput & { lag: number | null };
  executor: Throughput & { lag: number | null };
  model: ModelRequests;
  spend: Spend;
}

export interface History {
  /** 10 seconds for up to 30 minutes, a minute for up to 3 hours, and then 10 minutes. */
  stepMs: number;
  /** Oldest first, with no step left out. The last is still filling. */
  points: HistoryPoint[];
}

export const MOST_HISTORY_MINUTES = (SERIES.day.steps * SERIES.day.stepMs) / 60_000;

type Reader = Access & Pick<Runtime, 'pipeline' | 'kafka' | 'store' | 'controls'>;

/** The pipeline as it is now. It costs the same however many holds are open. */
export async function readStatus(runtime: Reader): Promise<Status> {
  const { pipeline, store, controls } = runtime;
  const activity = new Activity(store);
  const rebuilt = await store.rebuildProgress();
  const { stepMs } = SERIES.halfHour;
  const [fleet, recent, today] = await Promise.all([
    activity.fleet(),
    activity.series(SERIES.halfHour, 60_000 / stepMs + 1),
    activity.series(SERIES.today, 1),
  ]);
  const lastMinute = sumOf(recent.buckets.map(({ counts }) => counts));
  const workers = fleet.workers.sort((a, b) => (a.role + a.startedAt).localeCompare(b.role + b.startedAt));

  async function stage(role: WorkerRole, groups: string[], topics: string[]): Promise<StageStatus> {
    const own = workers.filter((worker) => worker.role === role);
    const [{ pause }, { lag, fault }] = await Promise.all([
      controls.pauseOf(role, true),
      readLag(runtime, groups, topics),
    ]);
    const reported = own.flatMap(({ troubles: { pause: _shownApart, ...others } }) => Object.values(others));
    // During a rebuild every worker waits for that, and each reports another moment of it.
    const troubles =
      rebuilt === undefined ? [...new Set(fault ? [...reported, fault] : reported)] : [rebuilding(rebuilt)];
    return {
      state: pause ? 'paused' : stateOf(own, troubles),
      lag,
      workers: own.length,
      pause: pause ? { actor: pause.actor, reason: pause.reason, time: pause.time } : null,
      troubles,
      ...throughput(lastMinute, role, 60_000 + (recent.now % stepMs)),
    };
  }

  const toolsWithoutExecutor = [...pipeline.tools.keys()].filter(
    (tool) => !workers.some(({ tools }) => tools.includes(tool)),
  );
  // A deployment that is down still has a backlog. One whose tools have all moved to others is retired.
  const executorGroups = new Set([
    ...workers.filter(({ role }) => role === 'executor').map(({ group }) => group),
    ...toolsWithoutExecutor.flatMap((tool) => fleet.lastGroups.get(tool) ?? []),
  ]);
  if (executorGroups.size === 0) executorGroups.add(pipeline.groups.executor);
  const sources = pipeline.definition.sources.map(({ topic }) => topic);
  const [decider, executor] = await Promise.all([
    stage('decider', [pipeline.groups.decider], sources),
    pipeline.tools.size > 0 ? stage('executor', [...executorGroups], [pipeline.topics.intents]) : null,
  ]);

  return {
    pipeline: pipeline.name,
    time: new Date(fleet.now).toISOString(),
    stages: { decider, executor },
    holds: fleet.holds,
    model: requestsIn(lastMinute),
    limits: await readLimitUse(runtime),
    spendToday: { ...spendIn(today.buckets[0]?.counts ?? {}), cap: pipeline.definition.dailySpendCap ?? null },
    costToday: costIn(today.buckets[0]?.counts ?? {}),
    batches: await readBatchStatus(runtime),
    workers,
    toolsWithoutExecutor,
  };
}

/** Throughput, lag, outcomes and spend over the last minutes, in at most 180 points. */
export async function readHistory({ store }: Pick<Runtime, 'store'>, { minutes = 30 } = {}): Promise<History> {
  const ms = minutes * 60_000;
  const series = [SERIES.halfHour, SERIES.threeHours, SERIES.day].find(({ stepMs, steps }) => ms <= stepMs * steps);
  if (!series || ms <= 0)
    throw new UsageError(`History is kept for a day: ask for 1 to ${MOST_HISTORY_MINUTES} minutes.`);
  const { stepMs } = series;
  const { now, buckets } = await new Activity(store).series(series, Math.ceil(ms / stepMs));
  const points = buckets.map(({ index, counts, lag }): HistoryPoint => {
    // One report covers a few seconds, so a step that has only just begun would show a spike.
    const elapsedMs = Math.min(stepMs, Math.max(now - index * stepMs, SERIES.halfHour.stepMs / 2));
    const stage = (role: WorkerRole) => ({ ...throughput(counts, role, elapsedMs), lag: lag[role] ?? null });
    return {
      time: new Date(index * stepMs).toISOString(),
      decider: stage('decider'),
      executor: stage('executor'),
      model: requestsIn(counts),
      spend: spendIn(counts),
    };
  });
  return { stepMs, points };
}

function stateOf(workers: WorkerReport[], troubles: string[]): StageStatus['state'] {
  if (workers.length === 0) return 'stopped';
  if (troubles.length > 0) return 'troubled';
  return workers.every(({ state }) => state === 'starting') ? 'starting' : 'running';
}

function throughput(counts: Counts, role: WorkerRole, ms: number): Throughput {
  const outcomes = outcomesIn(counts, role);
  const finished = Object.values(outcomes).reduce((sum, count) => sum + count) - outcomes.ignored;
  return { perSecond: Math.round((finished / ms) * 100_000) / 100, outcomes };
}

/** The lag of the group that is furthest behind. If Kafka is down it gives a fault, so the rest of the status still shows. */
async function readLag({ kafka }: Reader, groups: string[], topics: string[]) {
  try {
    return { lag: Math.max(...(await Promise.all(groups.map((group) => kafka.lag(group, topics))))) };
  } catch (error) {
    if (error instanceof UsageError) return { lag: null, fault: `The lag is not known. ${error.message}` };
    throw error;
  }
}
