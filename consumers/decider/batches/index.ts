import { Hooks } from '../../../src/core/hooks.ts';
import { batchedSources } from '../../../src/core/pipeline/batched.ts';
import { Slots } from '../../../src/core/slots.ts';
import { unlessAborted } from '../../../src/core/waiting.ts';
import type { Runtime } from '../../../src/state/runtime.ts';
import type { Delivery } from '../../consume/index.ts';
import type { AnswerPlace } from '../answers.ts';
import { BatchLog } from './batch-log.ts';
import { FIRST_ANSWER, hasAnswer } from './first-question.ts';
import { Planner } from './planner.ts';
import { ReadAhead } from './read-ahead.ts';
import { Sender } from './sender.ts';
import { timesOf, type BatchAccess, type Shared } from './shared.ts';

const DOWNLOADS_AT_ONCE = 2;

/** Resolves when the answer is in the journal, or must be asked for in real time. */
export type AwaitBatch = (place: AnswerPlace) => Promise<void>;

/**
 * Gets the first answers of batched sources through Message Batches. A reader runs ahead of the decider on each
 * partition, sends batches, and journals their answers. The decider follows as usual, and only waits before it asks.
 */
export class Batches {
  readonly #shared: Shared;
  readonly #sender: Sender;
  readonly #closed = new AbortController();
  readonly #readers = new Map<string, ReadAhead>();

  constructor(runtime: Runtime, access: BatchAccess) {
    this.#shared = {
      ...access,
      runtime,
      hooks: new Hooks(runtime.pipeline.settings.hookTimeoutMs, runtime),
      log: new BatchLog(runtime, this.#closed.signal),
      planner: new Planner(runtime, () => access.prefix()),
      downloads: new Slots(DOWNLOADS_AT_ONCE),
      counts: { partitions: 0, running: 0 },
    };
    this.#sender = new Sender(this.#shared, this.#closed.signal);
  }

  get areRunning(): boolean {
    return this.#shared.counts.running > 0;
  }

  /** Must see each delivery of a batched source as it is made. A partition's first delivery starts its reader. */
  follow(delivery: Delivery): AwaitBatch {
    const { message, signal } = delivery;
    const reader = this.#readerFor(delivery);
    reader.noteReached(message);
    return async (place) => {
      if (place.step !== FIRST_ANSWER.step || place.name !== FIRST_ANSWER.name) return;
      // The journal is read again after each wait. A wipe of Redis changes the mark, as the results are fetched again.
      for (let mark: string | undefined; !(await hasAnswer(place, signal));) {
        // A duplicate from a live source must not have to wait hours for the claim.
        await place.journal.claim.release();
        delivery.waitsFor = 'a Message Batch';
        const next = await reader.wait(message);
        delivery.waitsFor = undefined;
        if (next === mark) return;
        mark = next;
      }
    };
  }

  /** Lets a create that is under way be recorded, until the deadline. Call it once the consumer has begun to stop. */
  async stop(deadlineMs: number): Promise<void> {
    await unlessAborted(this.#sender.idle(), AbortSignal.timeout(deadlineMs)).catch(() => {});
    this.#closed.abort(new Error('The decider has stopped.'));
  }

  #readerFor(delivery: Delivery): ReadAhead {
    const { topic, partition } = delivery.message;
    const name = `${topic}/${partition}`;
    let reader = this.#readers.get(name);
    if (!reader || reader.signal.aborted) {
      const source = batchedSources(this.#shared.runtime.pipeline.definition).find((each) => each.topic === topic);
      reader = new ReadAhead(this.#shared, this.#sender, timesOf(source?.maxWaitMs ?? 0), delivery);
      this.#readers.set(name, reader);
    }
    return reader;
  }
}
