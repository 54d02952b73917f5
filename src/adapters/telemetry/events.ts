import type { Code, Stage } from '../../../schemas/index.ts';
import type { Pipeline } from '../../core/pipeline/index.ts';
import type { RequestEvent } from '../claude/index.ts';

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

/** Is called for every record and request, so it only counts. */
export interface Observer {
  outcome(event: OutcomeEvent): void;
  /** `dollars` is undefined without an answer, and for a model with no known price. */
  modelRequest?(event: RequestEvent, dollars: number | undefined): void;
}

/** A name that the pipeline does not declare came from outside, so it is no label or attribute. */
export function declaredTool({ tools }: Pipeline, { tool }: OutcomeEvent): string | undefined {
  return tool !== undefined && tools.has(tool) ? tool : undefined;
}
