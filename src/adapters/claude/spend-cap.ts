import { DAY_MS, FLEET_TIMEOUT_MS, type Member } from './fleet.ts';

const SHARE_EVERY_MS = 1000;

/** Stops requests once all workers together have spent the cap in a UTC day. Others' totals arrive a second late. */
export class SpendCap {
  readonly #member: Member;
  readonly #cap: number;
  #day = Math.floor(Date.now() / DAY_MS);
  #clockOffset = 0;
  #own = 0;
  #others = 0;
  #reserved = 0;
  #usualCost: number | undefined;
  #unpriced = false;
  #sharedAt = -Infinity;
  #waitForFleetUntil = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(member: Member, cap: number) {
    this.#member = member;
    this.#cap = cap;
  }

  waitMs(now: number, inFlight: number): number {
    const { fleet, health } = this.#member;
    if (this.#unpriced) return Infinity;
    if (fleet && now - this.#sharedAt > 10 * SHARE_EVERY_MS) {
      this.#waitForFleetUntil = now + FLEET_TIMEOUT_MS;
      void this.#share();
    }
    if (now < this.#waitForFleetUntil) return this.#waitForFleetUntil - now;
    this.#resetIfNewDay();
    const spent = this.#own + this.#others + this.#reserved;
    if (spent >= this.#cap) {
      const why = `The daily spend cap of $${this.#cap} is reached. Raise it, or work resumes at 00:00 UTC.`;
      health.report('spend', why);
      return SHARE_EVERY_MS;
    }
    health.clear('spend');
    return spent + inFlight * (this.#usualCost ?? 0) >= this.#cap ? SHARE_EVERY_MS : 0;
  }

  answered(dollars: number | undefined): void {
    const cost = dollars ?? this.#usualCost;
    if (cost === undefined) {
      this.#unpriced = true;
      const why = 'The price of the model is not known, so the daily spend cap cannot be kept. Remove the cap.';
      return this.#member.health.report('spend', why);
    }
    this.#usualCost = 0.9 * (this.#usualCost ?? cost) + 0.1 * cost;
    this.#resetIfNewDay();
    this.#own += cost;
    if (this.#member.fleet) this.#timer ??= setTimeout(() => void this.#share(), SHARE_EVERY_MS).unref();
  }

  /** Reports the last second's spending, so that a restart does not forget it. */
  close(): void {
    if (this.#timer) void this.#share();
  }

  #resetIfNewDay(): void {
    const day = Math.floor((Date.now() + this.#clockOffset) / DAY_MS);
    if (day <= this.#day) return;
    this.#day = day;
    this.#own = this.#others = 0;
  }

  async #share(): Promise<void> {
    const { fleet, worker } = this.#member;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sharedAt = performance.now();
    // The report is a running total, so the next one makes up for one that is lost.
    const shared = await fleet?.shareSpend(worker, this.#day, this.#own).catch(() => undefined);
    if (shared) {
      this.#clockOffset = shared.now - Date.now();
      this.#resetIfNewDay();
      const day = Math.floor(shared.now / DAY_MS);
      // Keep the higher figure within a day, because a lower one can only mean that Redis was wiped.
      this.#others = day === this.#day ? Math.max(this.#others, shared.others) : shared.others;
      this.#reserved = shared.reserved ?? 0;
      this.#day = day;
    }
    this.#waitForFleetUntil = 0;
    this.#member.wake();
  }
}
