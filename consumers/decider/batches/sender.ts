import type { Batch } from '../../../schemas/batch.ts';
import { readError, type Failure } from '../../../src/adapters/claude/failure.ts';
import { networkCode } from '../../../src/core/errors.ts';
import { Slots } from '../../../src/core/slots.ts';
import { sleep } from '../../../src/core/waiting.ts';
import type { BatchFacts } from './batch-log.ts';
import { endingWithout } from './collect.ts';
import { QUIET_FAILURES, retryMs, type Shared } from './shared.ts';

const LONGEST_CREATE_MS = 300_000;
/** Each create in doubt may have been bought, so a gateway that loses every reply must not be tried for long. */
const MOST_DOUBTS_IN_A_ROW = 2;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

/** Creates a worker's batches, one at a time. That bounds its memory, and a crash leaves at most one in doubt. */
export class Sender {
  readonly #shared: Shared;
  readonly #closed: AbortSignal;
  readonly #slot = new Slots(1);
  #order = 0;
  #failures = 0;
  #doubts = 0;
  #retryAt = 0;
  #cause = '';
  #working: Promise<unknown> = Promise.resolve();

  constructor(shared: Shared, closed: AbortSignal) {
    this.#shared = shared;
    this.#closed = closed;
  }

  /** Whether the last create failed. */
  get isFailing(): boolean {
    return this.#failures > 0;
  }

  /** Runs work that gathers and creates a batch. Gives `undefined` if the API is still failing. */
  run<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T | undefined> {
    return this.#slot.run('item', this.#order++, signal, async () =>
      !this.isFailing || (await this.#recover(signal)) ? (this.#working = work()) : undefined,
    );
  }

  /** Resolves when no batch is being created. */
  async idle(): Promise<void> {
    await this.#working.catch(() => {});
  }

  /**
   * Gives the batch's last record, which has either the API's id or an ending. It goes on if the partition is lost
   * meanwhile, because the next owner needs the id.
   */
  async create(facts: BatchFacts, requests: readonly string[], maxWaitMs: number): Promise<Batch> {
    const { api, log } = this.#shared;
    // If this worker dies during the create, this record tells the next owner that a batch may have been bought.
    await log.write(facts);
    let batchId: string;
    try {
      batchId = await api.create(requests, Math.min(LONGEST_CREATE_MS, maxWaitMs), this.#closed);
    } catch (error) {
      this.#closed.throwIfAborted();
      const { failure } = readError(error);
      const isInDoubt = /^(broken|timeout)$/.test(failure.kind) && !NEVER_CONNECTED.test(networkCode(error) ?? '');
      this.#noteFailure(failure, isInDoubt);
      return isInDoubt ? this.closeInDoubt(facts) : log.write({ ...facts, ending: endingWithout('not_created', 0) });
    }
    this.#failures = this.#doubts = 0;
    const { topic, partition, from, until, requests: count } = facts;
    this.#shared.runtime.log.info({ batchId, topic, partition, from, until, requests: count }, 'a batch was sent');
    return log.write({ ...facts, batchId });
  }

  /** The API has no way to find a batch whose id never arrived. Its estimate counts as spent. */
  closeInDoubt(facts: BatchFacts): Promise<Batch> {
    const { topic, partition, from, until, requests, estimate } = facts;
    this.#shared.runtime.log.warn(
      { topic, partition, from, until, requests },
      'A batch may have been created, but its id never arrived. Its items are asked again, and may be billed twice.',
    );
    return this.#shared.log.write({ ...facts, ending: endingWithout('in_doubt', estimate) });
  }

  /** Waits after a failure. If a create is in doubt, the API must then answer a free request before another is risked. */
  async #recover(signal: AbortSignal): Promise<boolean> {
    const { runtime, api, planner, counts } = this.#shared;
    if (planner.plan.realTime !== undefined) return false;
    await runtime.health.waitOut('new batches', (report) => {
      // While batches are running, the API's queue may simply be full.
      if (this.#failures > QUIET_FAILURES && counts.running === 0) {
        report(`The API does not create batches (${this.#cause}). Batched items wait.`);
      }
      return sleep(Math.max(0, this.#retryAt - Date.now()), signal);
    });
    try {
      if (this.#doubts > 0) await api.ping(signal);
      return true;
    } catch (error) {
      signal.throwIfAborted();
      this.#noteFailure(readError(error).failure, false);
      return false;
    }
  }

  /** The API's message is left out, because it may quote an item. */
  #noteFailure({ kind, cause, retryAfterMs }: Failure, isInDoubt: boolean): void {
    const { runtime, planner, counts } = this.#shared;
    this.#retryAt = Date.now() + retryMs(this.#failures++, retryAfterMs);
    this.#cause = cause;
    runtime.log.warn({ cause }, 'A batch could not be created.');
    if (isInDoubt && ++this.#doubts >= MOST_DOUBTS_IN_A_ROW) planner.rest(`Creating a batch keeps failing (${cause}).`);
    // The error for a full queue is not documented, so a refusal counts only when this worker has nothing queued.
    const isRefused = kind === 'refused' || cause === 'http_403' || cause === 'http_404';
    if (isRefused && counts.running === 0) planner.rest(`The API refuses to create a batch (${cause}).`);
  }
}
