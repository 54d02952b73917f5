import type { Publisher } from '../adapters/kafka/index.ts';
import type { Telemetry } from '../adapters/telemetry/index.ts';
import type { DescribeError } from '../core/errors.ts';
import type { Health, Log } from '../core/health.ts';
import type { Calls } from './calls.ts';
import type { Reading } from './catch-up.ts';
import type { Items } from './items.ts';
import type { Store } from './store.ts';

/** One process's connections and state for one pipeline. */
export interface Runtime extends Reading {
  publisher: Publisher;
  store: Store;
  items: Items;
  calls: Calls;
  log: Log;
  health: Health;
  /** It looks at files, so code in `src/core` is given it and cannot import it. */
  describeError: DescribeError;
  telemetry: Telemetry;
  /** The size limit for a hold: the lower `max.message.bytes` of the dead-letters and approvals topics. */
  holdBytes: number;
  /** The lowest size limit of the topics that a turn's records, and what follows from them, are written to. */
  recordBytes: number;
}
