import type { Code, Stage } from '../../../schemas/index.ts';
import type { Pipeline } from '../../core/pipeline/index.ts';
import type { RequestEvent } from '../claude/index.ts';

export type WorkerRole = 'decider' | 'executor';

export const OUTCOMES = [
  'accepted',
  'corrected',
  'duplicate',
  'skipped',
  'held',
  'dead_letter',
  'ok',
  'error',
  'ignored',
] as const;

/** How one delivery of a record ended. */
export interface OutcomeEvent {
  stage: Stage;
  outcome: (typeof OUTCOMES)[number];
  code?: Code;
  tool?: string;
}

/** Its methods are called for every record and every request, so they must be cheap. */
export interface Observer {
  outcome(event: OutcomeEvent): void;
  /** `dollars` is undefined if nothing was billed, and for a model with no known price. */
  modelRequest?(event: RequestEvent, dollars: number | undefined): void;
}

/** Returns the tool's name only if the pipeline declares it. Any other name is untrusted text, unfit for a label. */
export function declaredTool({ tools }: Pipeline, { tool }: OutcomeEvent): string | undefined {
  return tool !== undefined && tools.has(tool) ? tool : undefined;
}
