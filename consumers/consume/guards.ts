import { RecordTooLarge } from '../../src/adapters/kafka/index.ts';
import { describeError } from '../../src/adapters/describe-error.ts';
import { UsageError } from '../../src/core/errors.ts';
import type { Health, Log } from '../../src/core/health.ts';
import { backoffMs, sleep } from '../../src/core/waiting.ts';
import { laneOfKey, SetAside, type Delivery, type Handle, type LaneOf } from './delivery.ts';

/** Retries a handler that throws until its partition is revoked, because skipping the record would lose it. */
export function persistent(handle: Handle, part: string, log: Log, health: Health): Handle {
  function retry(delivery: Delivery, firstError: unknown): Promise<void> {
    const { signal, message } = delivery;
    return health.waitOut(part, async (report) => {
      for (let failures = 0, error = firstError; ; failures++) {
        if (signal.aborted || error instanceof SetAside) throw error;
        const { topic, partition, offset } = message;
        // When many records are failing, each logs only its first failure, so that one bug does not flood the log.
        if (failures === 0 || health.waitersFor(part) === 1) {
          log.error(
            { ...describeError(error), topic, partition, offset },
            'a handler failed, and will be called again',
          );
        }
        const explained = error instanceof UsageError || error instanceof RecordTooLarge;
        const why = explained ? (error as Error).message : 'The log says where it throws.';
        report(`A record is stuck because its handler keeps failing. ${why}`);
        await sleep(backoffMs(failures), signal);
        try {
          return await handle(delivery);
        } catch (again) {
          error = again;
        }
      }
    });
  }

  return async (delivery) => {
    try {
      await handle(delivery);
    } catch (error) {
      if (error instanceof SetAside) throw error;
      await retry(delivery, error);
    }
  };
}

/** Wraps `laneOf` so that a throw cannot stop the consumer: the record's key is then used as its lane. */
export function withKeyFallback(laneOf: LaneOf, log: Log): LaneOf {
  return (message) => {
    try {
      return laneOf(message);
    } catch (error) {
      const { topic, partition, offset } = message;
      log.error({ ...describeError(error), topic, partition, offset }, 'laneOf failed, so the record key is the lane');
      return laneOfKey(message);
    }
  };
}
