/** What a worker would use of each limit (requests, input tokens, output tokens), as a share from 0 to 1. */
export type Demand = number[];

export interface QuotaReport {
  worker: string;
  /** Names the API endpoint: the same model behind another one has another quota. */
  endpoint: string;
  demand: Demand;
  /** How much longer the API has told this worker to wait. */
  holdMs: number;
}

/** What the workers of a pipeline share. Every call may reject, is safe to repeat, and may find its memory wiped. */
export interface Fleet {
  /** Gives the demands of the other workers that reported lately, and the longest wait that any was told. */
  shareQuota(report: QuotaReport): Promise<{ others: Demand[]; holdMs: number }>;
  /** `dollars` is all that the worker has spent on `day` (UTC days since 1970). `now` is the fleet's clock. */
  shareSpend(worker: string, day: number, dollars: number): Promise<{ now: number; others: number }>;
  /** Gives the furthest step of the strict fallback that any worker has needed for this prefix, `step` included. */
  shareStrictStep(prefixHash: string, step: number): Promise<number>;
}

/** A worker that has not reported its demand for this long has none. */
export const DEMAND_LIFE_MS = 4000;

/** How long work waits for the fleet's first answer before it goes on alone. */
export const FLEET_PATIENCE_MS = 1000;
