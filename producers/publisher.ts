import { setImmediate as nextTurn } from 'node:timers/promises';
import { Outbox, Retries, type Cluster, type Kafka } from '../src/adapters/kafka/index.ts';
import { UsageError } from '../src/core/errors.ts';
import type { Health } from '../src/core/health.ts';
import type { OutgoingMessage } from '../src/core/message.ts';
import { onAbort, sleep, unlessAborted } from '../src/core/waiting.ts';

export { RecordTooLarge } from '../src/adapters/kafka/index.ts';

const PART = 'kafka publisher';
const LAST_ACK_MS = 1000;

export interface PublisherOptions {
  /** Reject what is waiting, with a `UsageError`, when a fault has lasted this long. By default it waits for ever. */
  giveUpAfterMs?: number;
}

/**
 * Writes records in batches, one round of requests at a time, acknowledged by all in-sync replicas. On each partition,
 * records first appear in the order of the `send` calls. One whose acknowledgement was lost appears again.
 */
export class Publisher {
  readonly #cluster: Cluster;
  readonly #outbox: Outbox;
  readonly #health: Health;
  readonly #giveUpAfterMs: number | undefined;
  readonly #closing = new AbortController();
  #draining: Promise<void> | undefined;

  constructor(kafka: Kafka, health: Health, { giveUpAfterMs }: PublisherOptions = {}) {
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
   * Resolves once Kafka has acknowledged every record, however long an outage lasts. If one is too large for its
   * topic, rejects with `RecordTooLarge` and writes none. The records are not written atomically.
   */
  send(messages: readonly OutgoingMessage[]): Promise<void> {
    if (this.#closing.signal.aborted) return Promise.reject(closedError());
    const acknowledged = this.#outbox.add(messages);
    this.#draining ??= this.#drain();
    return acknowledged;
  }

  /** Gives a request in flight a moment to be acknowledged, and rejects everything else. */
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
      this.#cluster.hangUp();
      watchdog?.refresh();
    };
    const watchdog = this.#giveUpAfterMs === undefined ? undefined : setTimeout(giveUp, this.#giveUpAfterMs);

    // Each wait for the event loop's next turn lets sends that are made together go together.
    for (await nextTurn(); !this.#outbox.empty && !signal.aborted; await nextTurn()) {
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
