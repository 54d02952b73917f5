import type { Batch } from '../../../schemas/batch.ts';
import { choosePlan, estimateRequest, latestSample, type EndedBatch, type Plan } from '../../../src/core/batch-plan.ts';
import type { RequestPrefix } from '../../../src/core/model.ts';
import type { Runtime } from '../../../src/state/runtime.ts';

/** After batches have failed, items are asked in real time for this long. */
const REST_MS = 3_600_000;
/** In a smaller batch, a few bad items could be most of the requests. */
const LEAST_REQUESTS_TO_JUDGE = 20;
const PLAN_LIFE_MS = 1000;

/** Knows what this worker's batches have cost and how they have failed, and so how the next items should be asked. */
export class Planner {
  readonly #runtime: Runtime;
  readonly #prefix: () => RequestPrefix;
  /** The latest batches with the cache and without it, oldest first. */
  #measured: EndedBatch[] = [];
  #rest: { why: string; until: number; prefix: RequestPrefix } | undefined;
  #plan: Plan = { cached: true, isTrial: true };
  #plannedAt = -Infinity;

  constructor(runtime: Runtime, prefix: () => RequestPrefix) {
    this.#runtime = runtime;
    this.#prefix = prefix;
  }

  get plan(): Plan {
    const now = Date.now();
    if (now - this.#plannedAt < PLAN_LIFE_MS) return this.#plan;
    // The prefix changes when real time finds that the API refuses it, and that may be why the batches failed.
    const rest = this.#rest && now < this.#rest.until && this.#rest.prefix === this.#prefix() ? this.#rest : undefined;
    const plan = rest ? { realTime: rest.why } : choosePlan(this.#runtime.pipeline, this.#measured, now);
    this.#announce(plan);
    this.#plannedAt = now;
    return (this.#plan = plan);
  }

  /** Whether the batch asks what this deployment would. */
  isCurrent({ contract, maxTokens, dropped }: Batch): boolean {
    const { pipeline } = this.#runtime;
    return !dropped && contract === pipeline.contract() && maxTokens === pipeline.settings.maxTokens;
  }

  /** Takes in a batch that has ended, whether just now or under the partition's last owner. */
  measure(batch: EndedBatch): void {
    if (!this.isCurrent(batch) || batch.ending.answers === 0) return;
    const all = [...this.#measured.filter(({ name }) => name !== batch.name), batch];
    all.sort((a, b) => a.ending.time.localeCompare(b.ending.time));
    this.#measured = [true, false].flatMap((cached) => {
      const alike = all.filter((each) => each.cached === cached);
      return latestSample(alike) ?? alike;
    });
    this.#plannedAt = -Infinity;
  }

  /** Rests if a batch that has just ended left most of its items to real time, after making them wait. */
  judge(batch: EndedBatch): void {
    const { requests, ending } = batch;
    if (!this.isCurrent(batch) || requests < LEAST_REQUESTS_TO_JUDGE || ending.answers >= requests / 2) return;
    this.rest(`A batch answered only ${ending.answers} of its ${requests} requests.`);
  }

  rest(cause: string): void {
    const until = Date.now() + REST_MS;
    const why = `${cause} Batches are tried again at ${new Date(until).toISOString()}.`;
    this.#rest = { why, until, prefix: this.#prefix() };
    this.#plannedAt = -Infinity;
  }

  estimate(request: Parameters<typeof estimateRequest>[2]): number | undefined {
    return estimateRequest(this.#runtime.pipeline, this.#measured, request);
  }

  #announce(plan: Plan): void {
    const { log } = this.#runtime;
    const before = this.#plan;
    if (plan.realTime !== undefined) {
      if (before.realTime === undefined) log.warn({}, `Batched sources are asked in real time. ${plan.realTime}`);
    } else if (before.realTime !== undefined) {
      log.info({}, 'Batched sources are asked in batches again.');
    } else if (before.cached && !plan.cached) {
      log.info({}, 'Too few requests find the prompt cache, so batches go on without it, which costs less.');
    }
  }
}
