import { Backlog, REFILL } from '../backlog.ts';

/** A tool that takes longer than this to make room in its backlog is slow. */
const QUICK_MS = 500;

/**
 * The intents that wait for one tool. When there are too many, a quick tool stops the reading for a moment, which is
 * cheaper than reading its records twice. A slow one has its records set aside, so that other tools' are reached.
 */
export class ToolBacklog extends Backlog {
  readonly #stopReading: (stop: boolean) => void;
  readonly #isOnlyTool: boolean;
  #isSlow = false;
  #left = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(concurrency: number, tool: string, isOnlyTool: boolean, stopReading: (stop: boolean) => void) {
    super(concurrency, `tool ${tool}`);
    this.#isOnlyTool = isOnlyTool;
    this.#stopReading = stopReading;
  }

  override get refuses(): boolean {
    return super.refuses && this.#isSlow;
  }

  override add(change: number): void {
    const wasFull = this.full.isSet;
    super.add(change);
    if (change < 0) this.#left -= change;
    if (wasFull === this.full.isSet) return;
    // If the timer is still running when the backlog has room again, the tool was quick.
    if (wasFull && this.#timer) this.#isSlow = false;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!wasFull && !this.#isOnlyTool) this.#timeRefill();
    this.#stopReading(this.full.isSet && !this.#isSlow);
  }

  #timeRefill(): void {
    this.#left = 0;
    this.#timer = setTimeout(() => {
      if (this.#left >= REFILL) return this.#timeRefill();
      this.#timer = undefined;
      this.#isSlow = true;
      this.#stopReading(false);
    }, QUICK_MS).unref();
  }
}
