import type { Health, Log } from '../../core/health.ts';
import type { Answer, Charge, RequestPrefix } from '../../core/model.ts';
import type { Fleet } from './fleet.ts';
import type { SdkClient } from './transport.ts';

export interface RequestEvent {
  outcome: 'answered' | 'throttled' | 'failed';
  /** The model that was asked, by the pipeline's name for it. */
  model: string;
  probe: boolean;
  ms: number;
  requestId?: string;
  answer?: Answer;
  /** An estimate of the bill for an answer that did not arrive. */
  abandoned?: Charge;
}

/** What each of a pipeline's models has of its own. */
export interface ModelOptions {
  prefix: RequestPrefix;
  betas?: readonly string[];
  /** Used instead of `apiKey` and `baseURL`. Its logging is turned off. */
  client?: SdkClient;
  fleet?: Fleet;
}

export interface ClaudeOptions extends ModelOptions {
  escalate?: ModelOptions;
  fallback?: ModelOptions & { afterMs: number };
  /** The tools that keep `strict` in preference to others, if the API cannot accept it on every tool. */
  writeTools: ReadonlySet<string>;
  /** The most requests in flight to one model, probes included. A model with a fallback may have one probe more. */
  concurrency: number;
  /** The time allowed for a whole response, or for each silence in a streamed one. */
  timeoutMs: number;
  apiKey?: string;
  baseURL?: string;
  /** The most US dollars that all workers together may spend in one UTC day. */
  dailySpendCap?: number;
  cost(charge: Charge): number | undefined;
  log: Log;
  health: Health;
  onRequest?(event: RequestEvent): void;
}

export interface AskOptions {
  order: number;
  /** Names who is asking, such as a source. Those that have questions waiting get equal numbers of slots. */
  share?: string;
  signal: AbortSignal;
  keep?: (answer: Answer) => Promise<unknown>;
}
