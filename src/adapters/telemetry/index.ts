import type { Code, Stage } from '../../../schemas/index.ts';
import { headerText, type Message } from '../../core/message.ts';
import type { RequestEvent } from '../claude/index.ts';

/** How one delivery of a record ended. */
export interface OutcomeEvent {
  stage: Stage;
  outcome: 'accepted' | 'corrected' | 'duplicate' | 'skipped' | 'held' | 'dead_letter' | 'ok' | 'error' | 'ignored';
  code?: Code;
  tool?: string;
}

const TRACEPARENT = /^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/;

export class Telemetry {
  readonly #onOutcome: ((event: OutcomeEvent) => void) | undefined;

  constructor(onOutcome?: (event: OutcomeEvent) => void) {
    this.#onOutcome = onOutcome;
  }

  outcome(event: OutcomeEvent): void {
    this.#onOutcome?.(event);
  }

  modelRequest(_event: RequestEvent): void {}

  /** Runs the handling of a record, and gives it the trace headers for the records that come of it. */
  trace<T>(message: Message, work: (headers: Record<string, string>) => Promise<T>): Promise<T> {
    const traceparent = headerText(message, 'traceparent') ?? '';
    return work(TRACEPARENT.test(traceparent) ? { traceparent } : {});
  }
}
