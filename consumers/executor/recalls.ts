import type { Intent } from '../../schemas/index.ts';
import { matchesIntent, Recalled, type Recall } from '../../src/core/recall.ts';
import { onAbort, repeat } from '../../src/core/waiting.ts';
import { readQueued, type QueuedIntent } from '../../src/state/queued.ts';
import { readRecalls } from '../../src/state/recalls.ts';
import type { Runtime } from '../../src/state/runtime.ts';
import type { Place } from './tool-queue.ts';

const LOOK_EVERY_MS = 1000;
/** How many intents a sweep turns into dead letters side by side. */
const SWEPT_AT_ONCE = 250;
const RECALLED = new Recalled();

/** A recalled task never calls its tool, so it has no place in the tool's queue and need not wait for one. */
export const NO_PLACE: Place = {
  run: () => Promise.reject(RECALLED),
  backOff: () => Promise.reject(RECALLED),
  noteLateWrite() {},
  writeEnded() {},
  leave() {},
};

/** Tells one task whether it is recalled. */
export interface RecallWatch {
  /** Aborts with `Recalled` once a recall names the task, and also whenever its delivery's signal does. */
  signal: AbortSignal;
  /** Asks Redis, which may know of a recall that this worker has not yet seen. */
  check(): Promise<boolean>;
  end(): void;
}

/** A replay or an undo is a person asking for the call now, so no recall applies to it. */
export const unwatched = (signal: AbortSignal): RecallWatch => ({ signal, check: async () => false, end() {} });

/** The recalls that are in force, and the tasks of this worker that one could stop. */
export class Recalls {
  readonly #runtime: Runtime;
  readonly #watched = new Map<AbortController, Intent>();
  #known: Recall[] = [];

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async follow(stopped: AbortSignal): Promise<void> {
    await this.#look();
    repeat(LOOK_EVERY_MS, stopped, () => this.#look());
  }

  names(intent: Intent): boolean {
    return this.#known.some((recall) => matchesIntent(recall, intent));
  }

  watch(intent: Intent, stopping: AbortSignal): RecallWatch {
    const controller = new AbortController();
    const forget = onAbort(stopping, () => controller.abort(stopping.reason));
    this.#watched.set(controller, intent);
    if (this.names(intent)) controller.abort(RECALLED);
    return {
      signal: controller.signal,
      check: async () => {
        await this.#look();
        return this.names(intent);
      },
      end: () => {
        forget();
        this.#watched.delete(controller);
      },
    };
  }

  /**
   * Hands over each queued intent that the recall names. They are read from the topic, because the consumer does not
   * reach those that wait in a pause, behind other intents of their key, or for a tool that is down.
   */
  async sweep(recall: Recall, signal: AbortSignal, hold: (queued: QueuedIntent) => Promise<void>): Promise<void> {
    if (Date.parse(recall.expiresAt) < Date.now()) return;
    await this.#look();
    const unfinished = new Set<Promise<void>>();
    let madeRoom = () => {};
    let failure: { error: unknown } | undefined;
    for await (const batch of readQueued(this.#runtime, recall, signal)) {
      for (const queued of batch) {
        if (unfinished.size >= SWEPT_AT_ONCE) await new Promise<void>((resolve) => (madeRoom = resolve));
        const holding: Promise<void> = hold(queued)
          .catch((error: unknown) => void (failure ??= { error }))
          .finally(() => {
            unfinished.delete(holding);
            madeRoom();
          });
        unfinished.add(holding);
      }
    }
    await Promise.all(unfinished);
    if (failure) throw failure.error;
  }

  async #look(): Promise<void> {
    const recalls = await readRecalls(this.#runtime);
    const isNews = recalls.some(({ id }) => !this.#known.some((known) => known.id === id));
    this.#known = recalls;
    if (!isNews) return;
    for (const [controller, intent] of this.#watched) if (this.names(intent)) controller.abort(RECALLED);
  }
}
