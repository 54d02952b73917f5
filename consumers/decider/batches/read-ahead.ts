import { randomUUID } from 'node:crypto';
import type { Batch } from '../../../schemas/batch.ts';
import type { Partition } from '../../../src/adapters/kafka/index.ts';
import type { EndedBatch } from '../../../src/core/batch-plan.ts';
import { describeError } from '../../../src/adapters/describe-error.ts';
import { UsageError } from '../../../src/core/errors.ts';
import type { Message } from '../../../src/core/message.ts';
import { onAbort, repeat, sleep } from '../../../src/core/waiting.ts';
import { whileNoneSends } from '../../../src/state/batches.ts';
import type { Delivery } from '../../consume/index.ts';
import { Account } from './account.ts';
import { BATCH_MEMORY_MS } from './batch-log.ts';
import { Frontier } from './frontier.ts';
import { gather, type Gathered } from './gather.ts';
import type { Sender } from './sender.ts';
import { SentBatch, type Owner } from './sent-batch.ts';
import { retryMs, type Shared, type Times } from './shared.ts';

/** A worker is at most this many requests ahead of its decider. That bounds Redis, and is half the API's least queue. */
const MOST_REQUESTS_AHEAD = 100_000;
const TRIAL_REQUESTS = 200;
/** With this many batches running, a partition gathers a full one, or waits for one to end. */
const MOST_SMALL_BATCHES = 20;
const LONGEST_TICK_MS = 250;
const REPORT_EVERY_MS = 2000;

/** Whether a reading stopped at a limit, and whether it found nothing to ask. */
type Progress = { isFull: boolean; isEmpty: boolean };

/** Reads one partition of a batched source ahead of the decider, for as long as this worker has the partition. */
export class ReadAhead {
  readonly signal: AbortSignal;
  readonly #shared: Shared;
  readonly #sender: Sender;
  readonly #source: Partition;
  readonly #restarts: Delivery['restarts'];
  readonly #times: Times;
  readonly #owner: Owner;
  readonly #frontier: Frontier;
  readonly #account: Account;
  readonly #loaded: Promise<void>;
  #batches: SentBatch[] = [];
  /** The highest offset that the decider has been given. */
  #reached: number;
  /** No item may go on in real time during a create, since it may be in that batch. */
  #isCreating = false;

  /** The delivery is the partition's first. */
  constructor(shared: Shared, sender: Sender, times: Times, { message, restarts, signal }: Delivery) {
    this.signal = signal;
    this.#shared = shared;
    this.#sender = sender;
    this.#source = { topic: message.topic, partition: message.partition };
    this.#restarts = restarts;
    this.#times = times;
    this.#reached = Number(message.offset);
    this.#frontier = new Frontier(this.#reached);
    this.#account = new Account(shared, this.#source, () => this.#running.map(({ record }) => record));
    this.#owner = { times, signal, onEnded: (batch) => this.#onEnded(batch) };
    shared.counts.partitions++;
    onAbort(signal, () => shared.counts.partitions--);
    this.#loaded = this.#retry(() => this.#load());
    this.#loaded.then(() => this.#run()).catch(() => {});
  }

  noteReached({ offset }: Message): void {
    this.#reached = Math.max(this.#reached, Number(offset));
  }

  /**
   * Resolves when the record's answer is in the journal, if a batch gives it one in time. It gives a mark of the
   * answers that have been journaled. If a second call gives the same mark, nothing more will come.
   */
  async wait(message: Message): Promise<string> {
    await this.#loaded;
    const offset = Number(message.offset);
    if (!this.#batches.some((batch) => batch.covers(message))) {
      const passed = this.#frontier.untilPast(offset, this.signal);
      if (this.#shared.planner.plan.realTime !== undefined) this.#letGo();
      await passed;
    }
    // An earlier batch has the answer if this record repeats one of its items.
    const awaited = this.#batches.filter((batch) =>
      batch.until <= offset ? batch.isRunning && batch.isCurrent : batch.covers(message),
    );
    const { store } = this.#shared.runtime;
    for (const batch of awaited) await batch.wait(store.epoch ?? (await store.ready()));
    this.signal.throwIfAborted();
    return awaited.map(({ collectedIn }) => collectedIn).join();
  }

  get #running(): SentBatch[] {
    return this.#batches.filter(({ isRunning }) => isRunning);
  }

  /** Takes over the batches of the partition's earlier owners. */
  async #load(): Promise<void> {
    const { runtime, log, planner } = this.#shared;
    await whileNoneSends(runtime, this.#source, this.signal, () => Promise.resolve());
    const records = await log.read({ ...this.#source, offset: this.#frontier.offset });
    for (let record of records) {
      this.signal.throwIfAborted();
      if (!record.ending && !record.batchId) record = await this.#sender.closeInDoubt(record);
      if (!record.ending && !record.dropped && !planner.isCurrent(record)) {
        record = await log.write({ ...record, dropped: true });
        runtime.log.info({ batchId: record.batchId }, 'The question has changed since this batch, so it is cancelled.');
      }
      this.#add(record);
    }
  }

  #add(record: Batch, refs?: ReadonlySet<number>): void {
    const { ending } = record;
    if (!ending || ending.how === 'collected')
      this.#batches.push(new SentBatch(this.#shared, this.#owner, record, refs));
    if (ending) this.#count({ ...record, ending });
  }

  #count(batch: EndedBatch): void {
    this.#shared.planner.measure(batch);
    this.#account.add(batch);
  }

  #onEnded(batch: EndedBatch): void {
    this.#count(batch);
    this.#shared.planner.judge(batch);
    this.#account.report().catch(() => {});
  }

  async #run(): Promise<void> {
    const { gatherMs } = this.#times;
    const tickMs = Math.min(LONGEST_TICK_MS, gatherMs);
    repeat(tickMs, this.signal, async () => this.#letGo());
    repeat(REPORT_EVERY_MS, this.signal, async () => {
      this.#forgetPassed();
      await this.#account.report();
    });
    await this.#account.report();
    // A source that trickles must not get a batch for each item, and a quiet one is read again as soon as an item waits.
    let gatherAt = 0;
    let wasEmpty = false;
    for (;;) {
      const isDue: boolean = Date.now() >= gatherAt || (wasEmpty && this.#frontier.waitingSince !== undefined);
      const gathered: Progress | undefined =
        isDue && this.#room() > 0 ? await this.#retry(() => this.#sendNext()) : undefined;
      if (gathered) {
        gatherAt = gathered.isFull ? 0 : Date.now() + gatherMs;
        wasEmpty = gathered.isEmpty;
      }
      if (!gathered?.isFull) await sleep(tickMs, this.signal);
    }
  }

  /** How many requests the next batch may have. */
  #room(): number {
    const { planner, counts } = this.#shared;
    const { plan } = planner;
    if (plan.realTime !== undefined || !this.#shared.mayBuy()) return 0;
    const requestsOf = (batches: SentBatch[]) => batches.reduce((sum, { record }) => sum + record.requests, 0);
    const current = this.#batches.filter(({ isCurrent }) => isCurrent);
    if (plan.isTrial) return TRIAL_REQUESTS - requestsOf(current.filter(({ isRunning }) => isRunning));
    const ahead = current.filter(({ until, isRunning }) => isRunning || until > this.#reached + 1);
    return Math.ceil(MOST_REQUESTS_AHEAD / counts.partitions) - requestsOf(ahead);
  }

  /** Gives `undefined` if nothing could be done this time. */
  async #sendNext(): Promise<Progress | undefined> {
    const { runtime, planner } = this.#shared;
    let tooDear: number | undefined;
    const sent = await this.#sender.run(this.signal, async () => {
      const [{ plan }, mostRequests] = [planner, this.#room()];
      if (plan.realTime !== undefined || mostRequests <= 0) return undefined;
      const { cached } = plan;
      const from = { ...this.#source, offset: this.#frontier.offset };
      const isCovered = (message: Message) => this.#batches.some((batch) => batch.covers(message));
      const running = this.#running;
      const isAsked = (ref: number) => running.some(({ refs }) => refs?.has(ref));
      const wanted = { from, restarts: this.#restarts, mostRequests, cached, isCovered, isAsked };
      const gathered = await gather(this.#shared, wanted, this.signal);
      const { requests, isFull, prefixBytes, questionBytes } = gathered;
      if (requests.length === 0) {
        this.#frontier.moveTo(gathered.until);
        return { isFull, isEmpty: true };
      }
      if (!isFull && running.length >= MOST_SMALL_BATCHES) return { isFull, isEmpty: false };

      const each = planner.estimate({ cached, prefixBytes, questionBytes: questionBytes / requests.length });
      const outcome = await whileNoneSends(runtime, this.#source, this.signal, () =>
        this.#create(gathered, cached, each),
      );
      if (outcome === 'too dear') tooDear = each;
      return outcome === 'sent' ? { isFull, isEmpty: false } : undefined;
    });
    if (tooDear !== undefined) await this.#account.untilAffordable(tooDear, this.signal);
    return sent;
  }

  async #create(gathered: Gathered, cached: boolean, dollarsEach?: number): Promise<'sent' | 'too dear' | undefined> {
    const { pipeline } = this.#shared.runtime;
    const from = this.#frontier.offset;
    const wanted = gathered.requests.filter(({ offset }) => offset >= from);
    if (wanted.length === 0 || this.signal.aborted || !this.#shared.mayBuy()) return undefined;
    this.#isCreating = true;
    try {
      const requests = wanted.slice(0, await this.#account.reserve(wanted.length, dollarsEach));
      if (requests.length === 0) return 'too dear';
      const until = wanted[requests.length]?.offset ?? gathered.until;
      const facts = {
        name: randomUUID(),
        ...this.#source,
        from: String(from),
        until: String(until),
        latestTimestamp: gathered.latestTimestamp,
        contract: pipeline.contract(),
        maxTokens: pipeline.settings.maxTokens,
        requests: requests.length,
        cached,
        since: new Date(this.#frontier.waitingSince ?? Date.now()).toISOString(),
        estimate: dollarsEach && dollarsEach * requests.length,
      };
      const record = await this.#sender.create(
        facts,
        requests.map(({ text }) => text),
        this.#times.maxWaitMs,
      );
      this.#add(record, new Set(requests.map(({ ref }) => ref)));
      if (!record.batchId) return undefined;
      this.#frontier.moveTo(until);
      return 'sent';
    } finally {
      this.#isCreating = false;
      this.#account.release();
      if (!this.signal.aborted) await this.#account.report();
    }
  }

  /** Lets items go on in real time if that is the plan, or if too little of their time is left for a batch. */
  #letGo(): void {
    const { planner } = this.#shared;
    const { maxWaitMs, cancelMs } = this.#times;
    if (this.#isCreating) return;
    if (planner.plan.realTime !== undefined) this.#frontier.giveUpOn(Infinity);
    else if (this.#frontier.giveUpOn(Date.now() - maxWaitMs + 2 * cancelMs) && this.#sender.isFailing) {
      planner.rest('No batch could be created within maxWaitMs.');
    }
  }

  /** A batch that the decider has passed is kept for a while, as one of its items may be stuck and need it again. */
  #forgetPassed(): void {
    const longAgo = new Date(Date.now() - BATCH_MEMORY_MS).toISOString();
    this.#batches = this.#batches.filter(({ until, record: { ending } }) => {
      if (!ending || until > this.#reached + 1) return true;
      return ending.time > longAgo && until > this.#reached - MOST_REQUESTS_AHEAD;
    });
  }

  /** Reading Kafka fails while it is down. The consumers report that, so it is only logged here. */
  async #retry<T>(work: () => Promise<T>): Promise<T> {
    for (let failures = 0; ; failures++) {
      try {
        return await work();
      } catch (error) {
        this.signal.throwIfAborted();
        const why = error instanceof UsageError ? error.message : undefined;
        this.#shared.runtime.log.warn({ ...this.#source, ...describeError(error), why }, 'reading ahead failed');
        await sleep(retryMs(failures), this.signal);
      }
    }
  }
}
