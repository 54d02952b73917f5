import type { Batch } from '../../../schemas/batch.ts';
import type { EndedBatch } from '../../../src/core/batch-plan.ts';
import { lazy } from '../../../src/core/lazy.ts';
import type { Message } from '../../../src/core/message.ts';
import type { Answer } from '../../../src/core/model.ts';
import { timeLimit } from '../../../src/core/time-limit.ts';
import { sleep, unlessAborted } from '../../../src/core/waiting.ts';
import { collect, endingWith, endingWithout } from './collect.ts';
import { persist, type Shared, type Times } from './shared.ts';

const LONGEST_POLL_MS = 60_000;
/** A worker asks about its batches at most this often in all. The API allows 1,000 calls a minute at the lowest tier. */
const POLL_GAP_MS = 200;

/** The partition that a batch belongs to. The signal aborts when this worker loses it. */
export interface Owner {
  times: Times;
  signal: AbortSignal;
  onEnded(batch: EndedBatch): void;
}

/** A batch that the API has. It is watched until it ends, and its answers are then journaled. */
export class SentBatch {
  record: Batch;
  readonly from: number;
  readonly until: number;
  /** Whether its answers are to the questions that this deployment asks. */
  readonly isCurrent: boolean;
  /** Short hashes of its items' refs while it runs, so that a repeated item is not bought again. */
  refs: ReadonlySet<number> | undefined;
  /** The epoch of the Redis that its answers were put in. In any other, they must be fetched again. */
  collectedIn: string | undefined;
  readonly #shared: Shared;
  readonly #owner: Owner;
  readonly #deadline: number;
  #collecting: Promise<void> | undefined;

  constructor(shared: Shared, owner: Owner, record: Batch, refs?: ReadonlySet<number>) {
    this.record = record;
    this.from = Number(record.from);
    this.until = Number(record.until);
    this.isCurrent = shared.planner.isCurrent(record);
    this.refs = refs;
    this.#shared = shared;
    this.#owner = owner;
    this.#deadline = Date.parse(record.since) + owner.times.maxWaitMs;
    if (this.isRunning) void this.#collect();
  }

  get isRunning(): boolean {
    return this.record.ending === undefined;
  }

  covers({ offset, timestamp }: Message): boolean {
    const inRange = Number(offset) >= this.from && Number(offset) < this.until;
    return inRange && this.isCurrent && timestamp <= this.record.latestTimestamp;
  }

  /** Resolves when the batch's answers are in the Redis of this epoch, or the time to wait for them is up. */
  async wait(epoch: string): Promise<void> {
    if (this.collectedIn !== epoch) await this.#collect();
  }

  /** Collecting goes on after the time is up, because the batch's cost must still be counted. */
  #collect(): Promise<void> {
    if (this.#collecting) return this.#collecting;
    const { signal, times } = this.#owner;
    // A batch that ended while no worker was up is past its deadline, and still gets the time for a download.
    const limit = timeLimit(signal, Math.max(this.#deadline - Date.now(), times.cancelMs));
    const collected = this.#fetchAnswers().finally(() => {
      limit.end();
      this.#collecting = undefined;
    });
    return (this.#collecting = unlessAborted(collected, limit.signal).catch(() => {}));
  }

  async #fetchAnswers(): Promise<void> {
    const { runtime, downloads } = this.#shared;
    const { signal } = this.#owner;
    if (this.isRunning) await this.#untilEnded();
    let epoch: string | undefined;
    const answers = await persist(runtime, signal, () =>
      downloads.run('item', this.#deadline, signal, async () => {
        epoch = await runtime.store.ready();
        return collect(this.#shared, this.record, signal);
      }),
    );
    if (this.isRunning) await this.#end(answers);
    this.collectedIn = epoch;
  }

  readonly #untilEnded = lazy(async () => {
    const { runtime, api, counts } = this.#shared;
    const { signal, times } = this.#owner;
    const id = this.record.batchId as string;
    const cancelAt = this.isCurrent ? this.#deadline - times.cancelMs : 0;
    const startedAt = Date.now();
    counts.running++;
    try {
      for (let status; (status = await persist(runtime, signal, () => api.status(id, signal))) && status !== 'ended';) {
        const now = Date.now();
        // If the cancel fails, the next look sends it again.
        if (now >= cancelAt && status === 'in_progress') await api.cancel(id, signal).catch(() => {});
        const sinceChange = now - (now < cancelAt ? startedAt : Math.max(startedAt, cancelAt));
        const pollMs = Math.max(Math.min(sinceChange / 10, LONGEST_POLL_MS), counts.running * POLL_GAP_MS);
        await sleep(now < cancelAt ? Math.min(pollMs, cancelAt - now) : pollMs, signal);
      }
    } finally {
      counts.running--;
    }
  });

  /** Without answers, the API no longer has the batch. */
  async #end(answers: Answer[] | undefined): Promise<void> {
    const { runtime, log } = this.#shared;
    const { batchId, requests, estimate } = this.record;
    this.#owner.signal.throwIfAborted();
    const ending = answers ? endingWith(this.#shared, answers) : endingWithout('missing', estimate);
    this.record = await log.write({ ...this.record, ending });
    this.refs = undefined;
    // Answers are counted only now, so that results which are fetched twice are counted once.
    const event = { outcome: 'answered', model: runtime.pipeline.definition.model, probe: false, ms: 0 } as const;
    for (const answer of answers ?? []) runtime.telemetry.modelRequest({ ...event, answer });
    if (answers)
      runtime.log.info({ batchId, requests, answers: answers.length, cost: ending.cost }, 'a batch has ended');
    else
      runtime.log.warn({ batchId, requests }, 'The API does not have this batch, so its items are asked in real time.');
    this.#owner.onEnded({ ...this.record, ending });
  }
}
