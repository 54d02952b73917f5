import type { Health } from '../../core/health.ts';
import { BlindRamp } from './blind-ramp.ts';
import { DEMAND_LIFE_MS, FLEET_PATIENCE_MS, type Fleet } from './fleet.ts';
import type { Outcome } from './outcome.ts';
import { fairShare, QuotaBucket } from './quota-bucket.ts';

const BYTES_PER_TOKEN = 4;
const DEFAULT_RETRY_AFTER_MS = 1000;
const HOLD_WORTH_REPORTING_MS = 5000;
/** With a limit, the pace starts at a part of it and gains so much a second. The API throttles sudden growth. */
const FROM_COLD = { speed: 0.3, gain: 0.15 };
/** For a 429 that the headers do not explain. */
const AFTER_429 = { factor: 0.9, least: 0.1, gain: 0.02 };
const COLD_AFTER_MS = 60_000;
/** The fleet hears from a worker once it has made this many calls in at least this time, or else at the slow pace. */
const SHARE = { calls: 8, ms: 250, slowMs: DEMAND_LIFE_MS / 2 };

/** What a request was expected to use, to be put right when it ends. */
export interface Estimate {
  bytes: number;
  input: number;
  output: number;
}

interface Options {
  worker: string;
  endpoint: string;
  fleet?: Fleet;
  health: Health;
  wake(): void;
}

/**
 * Keeps this worker within its share of the API's rate limits, which it learns from the response headers.
 * Workers tell each other what they want a few times a second, so no request waits for Redis.
 */
export class Quota {
  readonly #options: Options;
  readonly #requests = new QuotaBucket('requests');
  readonly #input = new QuotaBucket('input-tokens');
  readonly #output = new QuotaBucket('output-tokens');
  readonly #buckets = [this.#requests, this.#input, this.#output];
  #known = false;
  #answers = 0;
  #usualOutput = 0;
  #usualExtraInput = 0;
  #holdUntil = 0;
  #blind: BlindRamp | undefined = BlindRamp.untilFirstAnswer();
  #ramp = { ...FROM_COLD, from: 0 };
  #startedAt = -Infinity;
  #sharedAt = -Infinity;
  #callsSinceShared = 0;
  #waitForFleetUntil = 0;

  constructor(options: Options) {
    this.#options = options;
  }

  waitMs(now: number): number {
    if (this.#options.fleet) this.#shareIfDue(now);
    if (now < this.#waitForFleetUntil) return this.#waitForFleetUntil - now;
    if (now < this.#holdUntil) return Math.min(this.#holdUntil - now, SHARE.slowMs);
    if (this.#holdUntil > 0) {
      this.#holdUntil = 0;
      this.#options.health.clear('quota');
    }
    if (!this.#known) return this.#blind?.waitMs(now) ?? 0;
    const speed = this.#speed(now);
    let ms = 0;
    for (const bucket of this.#buckets) ms = Math.max(ms, bucket.waitMs(now, speed));
    // The pace may rise in the meantime.
    return Math.min(ms, SHARE.ms);
  }

  start(now: number, bytes: number): Estimate {
    if (now - this.#startedAt > COLD_AFTER_MS) this.#ramp = { ...FROM_COLD, from: now };
    this.#blind?.started(now);
    this.#startedAt = now;
    this.#callsSinceShared++;
    if (!this.#known) return { bytes, input: 0, output: 0 };
    const input = Math.max(0, bytes / BYTES_PER_TOKEN + this.#usualExtraInput);
    this.#requests.take(1);
    this.#input.take(input);
    this.#output.take(this.#usualOutput);
    return { bytes, input, output: this.#usualOutput };
  }

  end(now: number, estimate: Estimate, { answer, failure, headers }: Outcome, probe: boolean): void {
    // Cache reads do not count against the limit. Cache writes do.
    const usage = answer?.usage;
    this.#input.take((usage ? usage.inputTokens + usage.cacheWriteTokens : 0) - estimate.input);
    this.#output.take((usage?.outputTokens ?? 0) - estimate.output);
    if (headers) {
      for (const bucket of this.#buckets) bucket.read(headers, now);
      this.#known ||= this.#buckets.some((bucket) => bucket.known);
    }
    if (usage && !probe) {
      const weight = 1 / Math.min(++this.#answers, 50);
      this.#usualOutput += weight * (usage.outputTokens - this.#usualOutput);
      this.#usualExtraInput += weight * (usage.inputTokens - estimate.bytes / BYTES_PER_TOKEN - this.#usualExtraInput);
    }
    if (answer && this.#blind?.endsWithAnswer) this.#blind = undefined;
    if (failure?.kind === 'throttled' && failure.cause === 'http_429') {
      const isNews = now >= this.#holdUntil;
      this.#hold(now, failure.retryAfterMs ?? DEFAULT_RETRY_AFTER_MS);
      if (isNews && !this.#buckets.some((bucket) => bucket.low)) {
        const speed = Math.max(AFTER_429.least, this.#speed(now) * AFTER_429.factor);
        this.#ramp = { speed, gain: AFTER_429.gain, from: this.#holdUntil };
      }
      if (isNews || now - this.#sharedAt >= SHARE.ms) void this.#share(now);
    }
  }

  #speed(now: number): number {
    const { speed, gain, from } = this.#ramp;
    return Math.min(1, speed + (gain * Math.max(0, now - from)) / 1000);
  }

  #hold(now: number, ms: number): void {
    if (now + ms <= this.#holdUntil) return;
    this.#holdUntil = now + ms;
    this.#blind = BlindRamp.after429();
    if (ms >= HOLD_WORTH_REPORTING_MS) {
      this.#options.health.report('quota', 'The model API has asked for a wait (http_429). Work resumes by itself.');
    }
  }

  #shareIfDue(now: number): void {
    const elapsed = now - this.#sharedAt;
    // A worker that is new, or was idle, does not know its share, nor whether the fleet has been told to wait.
    const stale = this.#known ? elapsed > DEMAND_LIFE_MS : elapsed === Infinity;
    if (stale) this.#waitForFleetUntil = now + FLEET_PATIENCE_MS;
    const busy = this.#callsSinceShared >= SHARE.calls && elapsed >= (this.#known ? SHARE.ms : SHARE.slowMs / 2);
    if (stale || busy || (this.#known && elapsed >= SHARE.slowMs)) void this.#share(now);
  }

  async #share(now: number): Promise<void> {
    const { fleet, worker, endpoint } = this.#options;
    if (!fleet) return;
    const elapsed = Math.max(now - this.#sharedAt, SHARE.ms);
    const measured = this.#buckets.map((bucket) => bucket.demand(elapsed));
    // A new or held worker has not been able to show what it wants.
    const wantsAll = elapsed === Infinity || now < this.#holdUntil;
    // One back from idleness may have a single call to make. It takes an even share until its next report, and
    // claims none, so that a quiet pipeline does not hold back a busy one.
    const wasIdle = elapsed > DEMAND_LIFE_MS;
    const demand = measured.map((share) => (wantsAll ? 1 : wasIdle ? 0 : share));
    const holdMs = Math.max(0, Math.ceil(this.#holdUntil - now));
    this.#sharedAt = now;
    this.#callsSinceShared = 0;
    // Without Redis, the last share stands.
    const shared = await fleet.shareQuota({ worker, endpoint, demand, holdMs }).catch(() => undefined);
    if (shared) {
      for (const [index, bucket] of this.#buckets.entries()) {
        const others = shared.others.map((other) => other[index] ?? 0);
        bucket.share = wasIdle ? 1 / (others.length + 1) : fairShare(demand[index] ?? 1, others);
      }
      if (shared.holdMs > holdMs) this.#hold(performance.now(), shared.holdMs);
    }
    this.#waitForFleetUntil = 0;
    this.#options.wake();
  }
}
