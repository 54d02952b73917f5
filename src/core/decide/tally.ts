import type { Tally } from '../../../schemas/index.ts';
import { redacted, type Failure } from '../gate/failure.ts';
import type { Answer } from '../model.ts';

export const EMPTY_TALLY: Tally = {
  attempts: 0,
  failures: [],
  usage: { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 },
  cost: 0,
};

/** Only the latest failures are kept, so that an item's records stay small however often it is replayed. */
const MOST_FAILURES = 100;

export function withAnswer(tally: Tally, attempts: number, { usage }: Answer, cost: number | undefined): Tally {
  return {
    attempts,
    failures: tally.failures,
    usage: {
      inputTokens: tally.usage.inputTokens + usage.inputTokens,
      outputTokens: tally.usage.outputTokens + usage.outputTokens,
      cacheReadTokens: tally.usage.cacheReadTokens + usage.cacheReadTokens,
      cacheWriteTokens: tally.usage.cacheWriteTokens + usage.cacheWriteTokens,
    },
    cost: cost === undefined || tally.cost === undefined ? undefined : Math.round((tally.cost + cost) * 1e9) / 1e9,
  };
}

export function withFailure(tally: Tally, failure: Failure): Tally {
  const failures = [...tally.failures, { attempt: tally.attempts, ...redacted(failure) }];
  return { ...tally, failures: failures.slice(-MOST_FAILURES) };
}
