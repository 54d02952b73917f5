import { UsageError } from '../../core/errors.ts';
import type { Health } from '../../core/health.ts';
import type { OutgoingMessage } from '../../core/message.ts';
import { onAbort, unlessAborted } from '../../core/waiting.ts';
import type { Cluster } from './cluster.ts';
import type { Kafka } from './kafka.ts';
import { Outbox } from './outbox.ts';
import type { Position } from './partitions.ts';

const PART = 'kafka publisher';
const LAST_ACK_MS = 1000;

/**
 * The producer. It waits for all in-sync replicas, and has one batch in flight to each partition, which so gets its
 * records in the order of the `send` calls. If an acknowledgement is lost, the retry writes those records twice.
 */
export class Publisher {
  readonly #cluster: Cluster;
  readonly #outbox: Outbox;
  readonly #health: Health;
  readonly #giveUpAfterMs: number | undefined;
  #watchdog: NodeJS.Timeout | undefined;

  /** With `giveUpAfterMs`, waiting sends reject with a `UsageError` once a fault has lasted that long. */
  constructor(kafka: Kafka, health: Health, { giveUpAfterMs }: { giveUpAfterMs?: number } = {}) {
    this.#cluster = kafka.connect();
    this.#outbox = new Outbox(this.#cluster, (hasProgressed) => this.#review(hasProgressed));
    this.#health = health;
    this.#giveUpAfterMs = giveUpAfterMs;
    onAbort(this.#cluster.closed, () => {
      this.#outbox.isClosing = true;
      clearTimeout(this.#watchdog);
      this.#outbox.rejectAll(closedError());
    });
  }

  /**
   * Gives each record's position once Kafka has acknowledged them all, retrying through outages. They are not written
   * atomically, but if one is known to be too large for its topic, it rejects with `RecordTooLarge` and writes none.
   */
  send(messages: readonly OutgoingMessage[]): Promise<Position[]> {
    if (this.#outbox.isClosing) return Promise.reject(closedError());
    return this.#outbox.add(messages);
  }

  /** Waits up to a second for requests in flight to be acknowledged, then rejects every send that is still waiting. */
  async close(): Promise<void> {
    this.#outbox.isClosing = true;
    await unlessAborted(this.#outbox.requestsEnded(), AbortSignal.timeout(LAST_ACK_MS)).catch(() => {});
    this.#cluster.close();
    this.#health.clear(PART);
  }

  #review(hasProgressed: boolean): void {
    const { empty, isClosing } = this.#outbox;
    if (isClosing) return;
    const fault = empty ? undefined : (this.#outbox.fault('lasting') ?? this.#cluster.throttling);
    if (fault) this.#health.report(PART, fault.message);
    else this.#health.clear(PART);

    if (this.#giveUpAfterMs === undefined) return;
    if (empty || hasProgressed) {
      clearTimeout(this.#watchdog);
      this.#watchdog = undefined;
    }
    if (!empty && !this.#watchdog) this.#watchdog = setTimeout(() => this.#giveUp(), this.#giveUpAfterMs);
  }

  #giveUp(): void {
    if (this.#cluster.isThrottled) return void this.#watchdog?.refresh();
    this.#watchdog = undefined;
    const why =
      this.#outbox.fault('latest')?.message ?? 'Kafka has not answered. Check that it is up, and KAFKA_BROKERS.';
    this.#outbox.rejectAll(new UsageError(why));
    this.#cluster.disconnect();
  }
}

function closedError(): Error {
  return new Error('The publisher was closed before Kafka acknowledged the records.');
}
