import type { Publisher } from '../producers/publisher.ts';
import { signRecord, type AnyRecord, type Extras } from '../producers/records.ts';
import type { Kafka } from '../src/adapters/kafka/index.ts';
import type { Keyring } from '../src/adapters/keys/index.ts';
import type { Announcements } from '../src/state/announcements.ts';
import type { HoldIndex } from '../src/state/holds.ts';
import type { Ledger } from '../src/state/entries.ts';
import type { Store } from '../src/state/store.ts';
import type { Telemetry } from '../src/adapters/telemetry/index.ts';
import type { Health, Log } from '../src/core/health.ts';
import type { Pipeline } from '../src/core/pipeline/index.ts';
import { project } from '../src/state/project.ts';

/** One process's connections for one pipeline. */
export interface Runtime {
  pipeline: Pipeline;
  keys: Keyring;
  kafka: Kafka;
  publisher: Publisher;
  store: Store;
  worker: string;
  ledger: Ledger;
  holds: HoldIndex;
  announcements: Announcements;
  log: Log;
  health: Health;
  telemetry: Telemetry;
  /** The largest record that both hold topics take. */
  holdBytes: number;
}

/** A long-running role. */
export interface Worker {
  /** Starts nothing new, lets what is under way finish until the deadline, and commits. */
  stop(deadlineMs: number): Promise<void>;
  lag(): number;
}

export type Outgoing = AnyRecord & Extras;

/**
 * Publishes each group of records once the one before it is acknowledged, and then tells Redis. The record that
 * finishes the work goes last: a rebuild that finds it takes the others for published.
 */
export async function publishInOrder(runtime: Runtime, ...groups: Outgoing[][]): Promise<void> {
  const published = [];
  for (const group of groups) {
    if (group.length === 0) continue;
    const records = group.map((outgoing) => signRecord(runtime, outgoing, outgoing));
    await runtime.publisher.send(records.map(({ message }) => message));
    published.push(...records.map(({ signed }) => signed));
  }
  await project(runtime, published);
}
