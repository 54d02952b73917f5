import type { OutcomeEvent } from '../../src/adapters/telemetry/index.ts';
import { parseJsonBytes } from '../../src/core/json.ts';
import { sleep } from '../../src/core/waiting.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import { print } from '../terminal/index.ts';
import { counted } from '../wording/index.ts';
import { lineText, wordingByTopic, type Line } from './outcome-lines.ts';
import type { Shown } from './protocol.ts';

const POLL_MS = 250;

interface Progress {
  shown: Shown;
  onShown(shown: Shown): Promise<unknown>;
}

/** Prints a line for each outcome. It reads them from the topics, because workers report outcomes without any data. */
export class OutcomeFeed {
  readonly #runtime: Runtime;
  readonly #progress: Progress;
  readonly #wording: ReturnType<typeof wordingByTopic>;
  readonly #next = new Map<string, Map<number, string>>();
  /** Records that leave nothing on any topic, by outcome. */
  readonly #passedOver = new Map<string, number>();
  #isStopping = false;
  #following: Promise<void> | undefined;

  private constructor(runtime: Runtime, progress: Progress) {
    [this.#runtime, this.#progress, this.#wording] = [runtime, progress, wordingByTopic(runtime.pipeline)];
  }

  /** Goes on from where the previous version stopped, or else from the end of each topic. */
  static async start(runtime: Runtime, progress: Progress): Promise<OutcomeFeed> {
    const feed = new OutcomeFeed(runtime, progress);
    for (const topic of feed.#wording.keys()) {
      feed.#next.set(topic, new Map(progress.shown[topic] ?? (await runtime.kafka.endOffsets(topic))));
    }
    await feed.#report();
    feed.#following = feed.#follow();
    return feed;
  }

  count({ stage, outcome }: OutcomeEvent): void {
    if (stage !== 'decider' || (outcome !== 'duplicate' && outcome !== 'skipped')) return;
    this.#passedOver.set(outcome, (this.#passedOver.get(outcome) ?? 0) + 1);
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    await this.#following;
  }

  async #follow(): Promise<void> {
    for (let isLast = false; !isLast;) {
      await sleep(POLL_MS);
      isLast = this.#isStopping;
      // The workers report an outage of Kafka, and the next poll goes on from the same offsets.
      await this.#poll().catch(() => {});
    }
  }

  async #poll(): Promise<void> {
    const { kafka } = this.#runtime;
    // The ends of all the topics are taken together, so that a result is not shown before its call.
    const ends = await kafka.offsets([...this.#next.keys()], 'end');
    const lines: Line[] = [];
    try {
      for (const [topic, from] of this.#next) {
        const own = ends.filter((end) => end.topic === topic);
        const until = new Map(own.map(({ partition, offset }) => [partition, String(offset)]));
        if ([...until].every(([partition, offset]) => from.get(partition) === offset)) continue;
        const records: Buffer[] = [];
        for await (const messages of kafka.read(topic, { from, until })) {
          for (const { value } of messages) if (value) records.push(value);
        }
        this.#next.set(topic, until);
        for (const bytes of records) lines.push(...this.#linesOf(topic, bytes));
      }
    } finally {
      for (const each of lines.sort((a, b) => a.time.localeCompare(b.time))) print(lineText(each));
    }
    for (const [outcome, count] of this.#passedOver) {
      const text = `${counted(count, 'item')}${outcome === 'duplicate' ? ' that had been sent before' : ''}`;
      print(lineText({ time: new Date().toISOString(), outcome, text }));
    }
    this.#passedOver.clear();
    if (lines.length > 0) await this.#report();
  }

  #linesOf(topic: string, bytes: Buffer): Line[] {
    try {
      const line = this.#wording.get(topic)?.(parseJsonBytes(bytes) as never);
      return line?.time ? [line] : [];
    } catch {
      // Something else has written to the topic. The workers report that.
      return [];
    }
  }

  #report(): Promise<unknown> {
    return this.#progress.onShown(Object.fromEntries([...this.#next].map(([topic, next]) => [topic, [...next]])));
  }
}
