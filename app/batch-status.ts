import { batchedSources } from '../src/core/pipeline/batched.ts';
import { readBatchReports, type PartitionReport } from '../src/state/batches.ts';
import type { Runtime } from '../src/state/runtime.ts';

/** A partition's owner reports every two seconds. Without one, nobody is asking in real time. */
const FRESH_MS = 10_000;

export interface BatchStatus {
  /** The batches that have not ended, and the requests in them. */
  running: number;
  requests: number;
  /** How long the first item of the oldest running batch has waited. */
  oldestAgeMs: number | null;
  /** The running batches' estimated cost in US dollars. It counts towards the spend cap. */
  reserved: number;
  /** Why a worker asks a batched source's items in real time. It is empty while batches are in use. */
  realTime: string[];
  /**
   * Of the batches that have ended since 00:00 UTC. `unanswered` counts requests that errored, expired or were
   * cancelled. `inDoubt` counts batches whose id never arrived, and `dollars` includes their estimates.
   * `realTimeDollars` is an estimate of what the answers would have cost in real time.
   */
  today: Omit<PartitionReport['ended'], 'day'>;
}

/** Gives `undefined` for a pipeline without batched sources. */
export async function readBatchStatus(runtime: Pick<Runtime, 'pipeline' | 'store'>): Promise<BatchStatus | undefined> {
  if (batchedSources(runtime.pipeline.definition).length === 0) return undefined;
  const reports = await readBatchReports(runtime.store);
  const now = Date.now();
  const sum = (of: (report: PartitionReport) => number) => reports.reduce((total, report) => total + of(report), 0);
  const today = (field: keyof BatchStatus['today']) =>
    sum(({ ended }) => (ended.day === Math.floor(now / 86_400_000) ? ended[field] : 0));
  const ages = reports.flatMap(({ oldestSince }) => (oldestSince === undefined ? [] : Math.max(0, now - oldestSince)));
  return {
    running: sum(({ running }) => running),
    requests: sum(({ requests }) => requests),
    oldestAgeMs: ages.length > 0 ? Math.max(...ages) : null,
    reserved: sum(({ reserved }) => reserved),
    realTime: [
      ...new Set(reports.flatMap(({ time, realTime }) => (realTime && now - time < FRESH_MS ? realTime : []))),
    ],
    today: {
      answers: today('answers'),
      unanswered: today('unanswered'),
      inDoubt: today('inDoubt'),
      dollars: today('dollars'),
      realTimeDollars: today('realTimeDollars'),
    },
  };
}
