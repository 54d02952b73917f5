import type { Batch } from '../../../schemas/batch.ts';
import type { Partition } from '../../../src/adapters/kafka/index.ts';
import { meanCosts, type EndedBatch } from '../../../src/core/batch-plan.ts';
import { sleep } from '../../../src/core/waiting.ts';
import { reportBatches, type PartitionReport } from '../../../src/state/batches.ts';
import type { Shared } from './shared.ts';

const LOOK_AT_CAP_MS = 1000;

const dayOf = (ms: number) => Math.floor(ms / 86_400_000);
const nothingOn = (day: number) => ({ day, answers: 0, unanswered: 0, inDoubt: 0, dollars: 0, realTimeDollars: 0 });

/** Tells Redis what one partition's batches cost, for `status` and for the spend cap of every worker. */
export class Account {
  readonly #shared: Shared;
  readonly #source: Partition;
  readonly #running: () => Batch[];
  #ended: PartitionReport['ended'] = nothingOn(0);
  /** The estimate of the batch that is being created. */
  #reserved = 0;

  constructor(shared: Shared, { topic, partition }: Partition, running: () => Batch[]) {
    this.#shared = shared;
    this.#source = { topic, partition };
    this.#running = running;
  }

  /** A batch's cost belongs to the day on which it ends. */
  add(batch: EndedBatch): void {
    const { how, time, answers, cost = 0 } = batch.ending;
    const ended = this.#today();
    if (dayOf(Date.parse(time)) !== ended.day || how === 'not_created') return;
    ended.dollars += cost;
    ended.answers += answers;
    if (how === 'in_doubt') ended.inDoubt++;
    else ended.unanswered += batch.requests - answers;
    if (answers === 0) return;
    const costs = meanCosts(this.#shared.runtime.pipeline, [batch]);
    if (costs.batch > 0) ended.realTimeDollars += (cost * costs.realTime) / costs.batch;
  }

  /** Gives what the whole pipeline has spent today and reserved. */
  report(): Promise<number> {
    const running = this.#running();
    return reportBatches(this.#shared.runtime.store, {
      ...this.#source,
      time: Date.now(),
      running: running.length,
      requests: running.reduce((sum, { requests }) => sum + requests, 0),
      reserved: running.reduce((sum, { estimate = 0 }) => sum + estimate, this.#reserved),
      oldestSince: running.length > 0 ? Math.min(...running.map(({ since }) => Date.parse(since))) : undefined,
      realTime: this.#shared.planner.plan.realTime,
      ended: this.#today(),
    });
  }

  /**
   * Reserves the cost of as many of the requests as fit under the spend cap, and gives their number. It reserves first
   * and then looks, so of two workers that do so together, the second sees the first. `release` ends the reservation.
   */
  async reserve(requests: number, dollarsEach = 0): Promise<number> {
    const { dailySpendCap = Infinity } = this.#shared.runtime.pipeline.definition;
    this.#reserved = requests * dollarsEach;
    const excess = (await this.report()) - dailySpendCap;
    if (excess <= 0) return requests;
    const affordable = Math.max(0, requests - Math.ceil(excess / dollarsEach));
    this.#reserved = affordable * dollarsEach;
    await this.report();
    return affordable;
  }

  release(): void {
    this.#reserved = 0;
  }

  /** Resolves when there is room under the spend cap for one more request. */
  async untilAffordable(dollars: number, signal: AbortSignal): Promise<void> {
    const { pipeline, health } = this.#shared.runtime;
    const cap = pipeline.definition.dailySpendCap ?? Infinity;
    await health.waitOut('batch spend', async (report) => {
      while ((await this.report()) + dollars > cap) {
        report(`Another batch would pass the daily spend cap of $${cap}. Raise it, or work resumes at 00:00 UTC.`);
        await sleep(LOOK_AT_CAP_MS, signal);
      }
    });
  }

  #today(): PartitionReport['ended'] {
    const day = dayOf(Date.now());
    return this.#ended.day === day ? this.#ended : (this.#ended = nothingOn(day));
  }
}
