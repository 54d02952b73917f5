import type { Health } from '../../core/health.ts';
import type { Answer } from '../../core/model.ts';
import { FLEET_PATIENCE_MS, type Fleet } from './fleet.ts';

const DAY_MS = 86_400_000;
const SHARE_EVERY_MS = 1000;

interface Options {
  cap: number;
  worker: string;
  cost(answer: Answer): number | undefined;
  fleet?: Fleet;
  health: Health;
  wake(): void;
}

/** Stops requests once the fleet has spent the cap in one UTC day. What the others spent is known about a second late. */
export class SpendCap {
  readonly #options: Options;
  #day = Math.floor(Date.now() / DAY_MS);
  #clockOffset = 0;
  #own = 0;
  #others = 0;
  #usualCost: number | undefined;
  #unpriced = false;
  #sharedAt = -Infinity;
  #waitForFleetUntil = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: Options) {
    this.#options = options;
  }

  waitMs(now: number, inFlight: number): number {
    const { cap, fleet, health } = this.#options;
    if (this.#unpriced) return Infinity;
    if (fleet && now - this.#sharedAt > 10 * SHARE_EVERY_MS) {
      this.#waitForFleetUntil = now + FLEET_PATIENCE_MS;
      void this.#share();
    }
    if (now < this.#waitForFleetUntil) return this.#waitForFleetUntil - now;
    this.#turnDay();
    const spent = this.#own + this.#others;
    if (spent >= cap) {
      health.report('spend', `The daily spend cap of $${cap} is reached. Raise it, or work resumes at 00:00 UTC.`);
      return SHARE_EVERY_MS;
    }
    health.clear('spend');
    return spent + inFlight * (this.#usualCost ?? 0) >= cap ? SHARE_EVERY_MS : 0;
  }

  answered(answer: Answer): void {
    const cost = this.#options.cost(answer) ?? this.#usualCost;
    if (cost === undefined) {
      this.#unpriced = true;
      const why = 'The price of the model is not known, so the daily spend cap cannot be kept. Remove the cap.';
      return this.#options.health.report('spend', why);
    }
    this.#usualCost = 0.9 * (this.#usualCost ?? cost) + 0.1 * cost;
    this.#turnDay();
    this.#own += cost;
    if (this.#options.fleet) this.#timer ??= setTimeout(() => void this.#share(), SHARE_EVERY_MS).unref();
  }

  /** Reports the last second's spending, so that a restart does not forget it. */
  close(): void {
    if (this.#timer) void this.#share();
  }

  #turnDay(): void {
    const day = Math.floor((Date.now() + this.#clockOffset) / DAY_MS);
    if (day <= this.#day) return;
    this.#day = day;
    this.#own = this.#others = 0;
  }

  async #share(): Promise<void> {
    const { fleet, worker } = this.#options;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sharedAt = performance.now();
    // The report is a running total, so the next one makes up for one that is lost.
    const shared = await fleet?.shareSpend(worker, this.#day, this.#own).catch(() => undefined);
    if (shared) {
      this.#clockOffset = shared.now - Date.now();
      this.#turnDay();
      const day = Math.floor(shared.now / DAY_MS);
      // Within a day the figure falls only if Redis was wiped.
      this.#others = day === this.#day ? Math.max(this.#others, shared.others) : shared.others;
      this.#day = day;
    }
    this.#waitForFleetUntil = 0;
    this.#options.wake();
  }
}
