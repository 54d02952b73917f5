/** Timers fire late, so starts may make up this much lost time. */
const TIMER_SLACK_MS = 5;
/** A tool leaves one slot of the process free for every this many that it has, so that others can still start. */
const SLOTS_PER_SPARE = 4;

/** Spaces a tool's calls evenly, at `perSecond`. */
export class Pace {
  readonly #gapMs: number;
  readonly #mostPreparing: number;
  #nextAt = 0;
  #preparing = 0;

  constructor(perSecond = Infinity) {
    this.#gapMs = 1000 / perSecond;
    // A write's start is published before its call. If Kafka stalls, all that are at that stage then go at once.
    this.#mostPreparing = Math.ceil(perSecond / 10);
  }

  waitMs(now: number): number {
    return this.#preparing >= this.#mostPreparing ? Infinity : Math.max(0, this.#nextAt - now);
  }

  start(): void {
    this.#nextAt = Math.max(this.#nextAt, performance.now() - TIMER_SLACK_MS) + this.#gapMs;
  }

  async prepare<T>(preparing: () => Promise<T>): Promise<T> {
    this.#preparing++;
    try {
      return await preparing();
    } finally {
      this.#preparing--;
    }
  }
}

export interface SlotUser {
  /** How many of the process's slots it has. */
  running: number;
  /** Whether it keeps some slots free for other tools. */
  readonly leavesSpare: boolean;
  wake(): void;
}

/** The executor's `concurrency`: a limit on the handlers of all tools together. */
export class ProcessSlots {
  #free: number;
  /** The tools that were refused a slot, the earliest first. */
  readonly #refused = new Set<SlotUser>();

  constructor(concurrency = Infinity) {
    this.#free = concurrency;
  }

  /** If the answer is no, the tool is woken when a slot comes free. */
  hasRoomFor(user: SlotUser): boolean {
    const hasRoom = this.#free > (user.leavesSpare ? Math.ceil(user.running / SLOTS_PER_SPARE) : 0);
    if (!hasRoom) this.#refused.add(user);
    return hasRoom;
  }

  take(user: SlotUser): void {
    this.#free--;
    user.running++;
    this.#refused.delete(user);
  }

  release(user: SlotUser): void {
    this.#free++;
    user.running--;
    for (const each of [...this.#refused].sort((a, b) => a.running - b.running)) each.wake();
  }
}
