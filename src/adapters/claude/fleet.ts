import type { Health } from '../../core/health.ts';

/** What a worker would use of each limit (requests, input tokens, output tokens, all tokens), as a share from 0 to 1. */
type Demand = number[];

export interface QuotaReport {
  worker: string;
  /** The API's base URL. The same model at another URL has a separate quota. */
  endpoint: string;
  demand: Demand;
  /** How much longer the API has told this worker to wait. */
  retryAfterMs: number;
}

export interface SharedSpend {
  /** The fleet's clock. */
  now: number;
  others: number;
  /** What the batches that are still running are expected to cost. */
  reserved?: number;
}

/** State shared by a pipeline's workers. Any call may fail or find the state wiped, and is safe to repeat. */
export interface Fleet {
  /** Returns the recent demands of the other workers, and the longest wait that the API has asked of any worker. */
  shareQuota(report: QuotaReport): Promise<{ others: Demand[]; retryAfterMs: number }>;
  /** `dollars` is all that the worker has spent on `day` (UTC days since 1970). */
  shareSpend(worker: string, day: number, dollars: number): Promise<SharedSpend>;
  /** Reports this worker's `StrictFallback` step for a prefix, and returns the highest that any worker reported. */
  shareStrictStep(prefixHash: string, step: number): Promise<number>;
}

/** This worker as a member of the fleet. `wake` makes its waiting requests check again whether they may start. */
export type Member = { worker: string; fleet?: Fleet; health: Pick<Health, 'report' | 'clear'>; wake: () => void };

export const DAY_MS = 86_400_000;
/** A worker's reported demand is forgotten after this long, so that a stopped worker gives up its share. */
export const DEMAND_LIFE_MS = 4000;

/** How long requests wait for the shared state to be read before they start without it. */
export const FLEET_TIMEOUT_MS = 1000;
