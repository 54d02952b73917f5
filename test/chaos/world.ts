import type { Kafka } from '../../src/adapters/kafka/index.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import type { Harm, Stall } from './checker/evidence.ts';
import type { Fleet, Worker } from './fleet.ts';
import type { Model } from './model.ts';
import type { OnCall } from './on-call.ts';
import type { Random } from './random.ts';
import type { Brokers, RedisPair } from './servers.ts';
import type { Database, Target } from './target.ts';
import type { Extra } from './workload.ts';

/** Everything that a fault can reach. */
export interface World {
  fleet: Fleet;
  model: Model;
  brokers: Brokers;
  redis: RedisPair;
  target: Target;
  database: Database;
  kafka: Kafka;
  onCall: OnCall;
  pipeline: Pipeline;
  /** The workload goes to `items`. Only operations use `extra`. */
  sources: Record<'items' | 'extra', string>;
  /** What was done, to whom and when, by which the checker tells a cost of a fault from a defect. */
  harms: Harm[];
  stalls: Stall[];
  /** The port of the broker that leads a partition of the intents. */
  leaderPort(): Promise<number | undefined>;
  executorGroup(): string;
  /** Sends plain items of one write each, and gives the refs of the writes. */
  send(count: number, extra: Extra & { source?: 'items' | 'extra' }): Promise<string[]>;
  /** Saves a source's records for the checker. Its later records count as newer, whatever their offsets. */
  keepRecordsOf(topic: string): Promise<void>;
}

export interface Fault {
  /** Faults of the same thing wait for each other. All others overlap. */
  of?: string;
  /** Resolves once it has healed. */
  inject(world: World, random: Random): Promise<unknown>;
}

export async function harming(
  { harms }: World,
  what: Harm['what'],
  worker: Worker | undefined,
  act: () => Promise<unknown>,
) {
  const from = Date.now();
  await act();
  harms.push({ what, worker: worker?.name, from, to: Date.now() });
}

export async function setting<T extends object>(faults: T, fault: Partial<T>, lasting: () => Promise<unknown>) {
  Object.assign(faults, fault);
  await lasting();
  for (const name of Object.keys(fault)) Reflect.deleteProperty(faults, name);
}
