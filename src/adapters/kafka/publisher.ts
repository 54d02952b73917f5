import { setImmediate } from 'node:timers/promises';
import { UsageError } from '../../core/errors.ts';
import type { Health } from '../../core/health.ts';
import type { OutgoingMessage } from '../../core/message.ts';
import { onAbort, sleep, unlessAborted } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import { Retries } from './faults.ts';
import type { Kafka } from './kafka.ts';
import { Outbox } from './outbox.ts';
import type { Position } from './partitions.ts';

const PART = 'kafka publisher';
const LAST_ACK_MS = 1000;

/**
 * The producer. It waits for all in-sync replicas, and has one round of requests in flight, so each partition gets its
 * records in the order of the `send` calls. If an acknowledgement is lost, the retry writes those records twice.
 */
export class Publisher {
  readonly #cluster: Cluster;
  readonly #outbox: Outbox;
  readonly #health: Health;
  readonly #giveUpAfterMs: number | undefined;
  readonly #closing = new AbortController();
  #draining: Promise<void> | undefined;

  /** With `giveUpAfterMs`, waiting sends reject with a `UsageError` once a fault has lasted that long. */
  constructor(kafka: Kafka, health: Health, { giveUpAfterMs }: { giveUpAfterMs?: number } = {}) {
    this.#cluster = kafka.connect();
    this.#outbox = new Outbox(this.#cluster);
    this.#health = health;
    this.#giveUpAfterMs = giveUpAfterMs;
    onAbort(this.#cluster.closed, () => {
      this.#closing.abort();
      this.#outbox.rejectAll(closedError());
    });
  }

  /**
   * Gives each record's position once Kafka has acknowledged them all, retrying through outages. They are not written
   * atomically, but if one is known to be too large for its topic, it rejects with `RecordTooLarge` and writes none.
   */
  send(messages: readonly OutgoingMessage[]): Promise<Position[]> {
    if (this.#closing.signal.aborted) return Promise.reject(closedError());
    const acknowledged = this.#outbox.add(messages);
    this.#draining ??= this.#drain();
    return acknowledged;
  }

  /** Waits up to a second for requests in flight to be acknowledged, then rejects every send that is still waiting. */
  async close(): Promise<void> {
    this.#closing.abort();
    if (this.#draining) await unlessAborted(this.#draining, AbortSignal.timeout(LAST_ACK_MS)).catch(() => {});
    this.#cluster.close();
    this.#health.clear(PART);
  }

  async #drain(): Promise<void> {
    const { signal } = this.#closing;
    const retries = new Retries();
    const giveUp = () => {
      const why = retries.latest?.message ?? 'Kafka has not answered. Check that it is up, and KAFKA_BROKERS.';
      this.#outbox.rejectAll(new UsageError(why));
      this.#cluster.disconnect();
      watchdog?.refresh();
    };
    const watchdog = this.#giveUpAfterMs === undefined ? undefined : setTimeout(giveUp, this.#giveUpAfterMs);

    // Yielding to the event loop before each flush lets sends made at about the same time share a batch.
    for (await setImmediate(); !this.#outbox.empty && !signal.aborted; await setImmediate()) {
      try {
        await this.#outbox.flush();
        retries.succeeded();
        watchdog?.refresh();
        this.#health.clear(PART);
      } catch (error) {
        if (signal.aborted || this.#outbox.empty) continue;
        const waitMs = retries.failed(error);
        if (retries.lasting) this.#health.report(PART, retries.lasting.message);
        await sleep(waitMs, signal).catch(() => {});
      }
    }
    clearTimeout(watchdog);
    this.#draining = undefined;
  }
}

function closedError(): Error {
  return new Error('The publisher was closed before Kafka acknowledged the records.');
}
