import { costOfAnswer } from '../../core/cost.ts';
import type { Pipeline } from '../../core/pipeline/index.ts';
import type { RequestEvent } from '../claude/index.ts';
import type { Observer, OutcomeEvent } from './events.ts';
import { Spans } from './spans.ts';

export type { OutcomeEvent };

/** Where a worker says what it has done: in spans, and to those who count. */
export class Telemetry extends Spans {
  readonly #pipeline: Pipeline;
  readonly #observers: readonly Observer[];

  constructor(pipeline: Pipeline, group?: string, observers: readonly Observer[] = []) {
    super(pipeline, group);
    this.#pipeline = pipeline;
    this.#observers = observers;
  }

  outcome(event: OutcomeEvent): void {
    for (const observer of this.#observers) observer.outcome(event);
  }

  modelRequest(event: RequestEvent): void {
    const dollars = event.answer && costOfAnswer(this.#pipeline, event.answer);
    for (const observer of this.#observers) observer.modelRequest?.(event, dollars);
  }
}
