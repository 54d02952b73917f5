import { BYTES_PER_TOKEN } from '../../core/tokens.ts';
import { SlowStart } from './slow-start.ts';
import { DEMAND_LIFE_MS, FLEET_TIMEOUT_MS, type Member } from './fleet.ts';
import type { Outcome } from './outcome.ts';
import { fairShare, QuotaBucket } from './quota-bucket.ts';
import type { ReplyHeaders } from './receiver.ts';

const DEFAULT_RETRY_AFTER_MS = 1000;
const WAIT_WORTH_REPORTING_MS = 5000;
/** The API throttles sudden growth, so the pace starts at `speed` times the limit and rises by `gain` a second. */
const FROM_COLD = { speed: 0.3, gain: 0.15 };
/** After a 429 that came with quota to spare, the pace is multiplied by `factor` and then recovers slowly. */
const AFTER_429 = { factor: 0.9, least: 0.1, gain: 0.02 };
const COLD_AFTER_MS = 60_000;
/** A busy worker reports its demand every `calls` requests, but at most every `ms`. Others report every `slowMs`. */
const SHARE = { calls: 8, ms: 250, slowMs: DEMAND_LIFE_MS / 2 };

/** The tokens that a request was expected to use. The buckets are corrected when its real usage is known. */
export interface Estimate {
  bytes: number;
  input: number;
  output: number;
}

/**
 * Keeps this worker within its share of the API's rate limits, which it learns from the response headers. Workers
 * exchange their demands through Redis in the background, so requests do not each wait for Redis.
 */
export class Quota {
  readonly #member: Member;
  readonly #endpoint: string;
  readonly #requests = new QuotaBucket('requests');
  readonly #input = new QuotaBucket('input-tokens');
  readonly #output = new QuotaBucket('output-tokens');
  /** A workspace's limit on input and output together. */
  readonly #total = new QuotaBucket('tokens');
  readonly #buckets = [this.#requests, this.#input, this.#output, this.#total];
  #answers = 0;
  #usualOutput = 0;
  #usualExtraInput = 0;
  #throttledUntil = 0;
  /** Paces requests until the first answer, which can take many seconds and usually brings the limits. */
  #untilFirstAnswer: SlowStart | undefined = new SlowStart({ atOnce: 16, doublingMs: 1000 });
  /** Takes over after a 429, because Bedrock, Vertex and gateways throttle without ever naming a limit. */
  #after429: SlowStart | undefined;
  #ramp = { ...FROM_COLD, from: 0 };
  #startedAt = -Infinity;
  #sharedAt = -Infinity;
  #callsSinceShared = 0;
  #waitForFleetUntil = 0;

  constructor(member: Member, endpoint: string) {
    this.#member = member;
    this.#endpoint = endpoint;
  }

  get isThrottled(): boolean {
    return performance.now() < this.#throttledUntil;
  }

  waitMs(now: number): number {
    if (this.#member.fleet) this.#shareIfDue(now);
    if (now < this.#waitForFleetUntil) return this.#waitForFleetUntil - now;
    if (now < this.#throttledUntil) return Math.min(this.#throttledUntil - now, SHARE.slowMs);
    if (this.#throttledUntil > 0) {
      this.#throttledUntil = 0;
      this.#member.health.clear('quota');
    }
    if (!this.#limitsKnown) return (this.#after429 ?? this.#untilFirstAnswer)?.waitMs(now) ?? 0;
    const speed = this.#speed(now);
    const ms = Math.max(...this.#buckets.map((bucket) => bucket.waitMs(now, speed)));
    // Check again soon even if the wait is long, because the allowed pace may rise in the meantime.
    return Math.min(ms, SHARE.ms);
  }

  start(now: number, bytes: number): Estimate {
    if (now - this.#startedAt > COLD_AFTER_MS) this.#ramp = { ...FROM_COLD, from: now };
    (this.#after429 ?? this.#untilFirstAnswer)?.started(now);
    this.#startedAt = now;
    this.#callsSinceShared++;
    if (!this.#limitsKnown) return { bytes, input: 0, output: 0 };
    const input = Math.max(0, bytes / BYTES_PER_TOKEN + this.#usualExtraInput);
    this.#requests.take(1);
    this.#input.take(input);
    this.#output.take(this.#usualOutput);
    this.#total.take(input + this.#usualOutput);
    return { bytes, input, output: this.#usualOutput };
  }

  end(now: number, estimate: Estimate, { answer, abandoned, failure, headers }: Outcome, probe: boolean): void {
    // Cache reads do not count against the limit. Cache writes do.
    const usage = (answer ?? abandoned)?.usage;
    const moreInput = (usage ? usage.inputTokens + usage.cacheWriteTokens : 0) - estimate.input;
    const moreOutput = (usage?.outputTokens ?? 0) - estimate.output;
    this.#input.take(moreInput);
    this.#output.take(moreOutput);
    this.#total.take(moreInput + moreOutput);
    if (headers) this.#readLimits(headers, now);
    if (usage && answer && !probe) {
      const weight = 1 / Math.min(++this.#answers, 50);
      this.#usualOutput += weight * (usage.outputTokens - this.#usualOutput);
      this.#usualExtraInput += weight * (usage.inputTokens - estimate.bytes / BYTES_PER_TOKEN - this.#usualExtraInput);
    }
    if (answer) this.#untilFirstAnswer = undefined;
    if (failure?.kind === 'throttled' && failure.cause === 'http_429') {
      const isNewWait = now >= this.#throttledUntil;
      this.#throttle(now, failure.retryAfterMs ?? DEFAULT_RETRY_AFTER_MS);
      if (isNewWait && !this.#buckets.some((bucket) => bucket.low)) {
        const speed = Math.max(AFTER_429.least, this.#speed(now) * AFTER_429.factor);
        this.#ramp = { speed, gain: AFTER_429.gain, from: this.#throttledUntil };
      }
      if (isNewWait || now - this.#sharedAt >= SHARE.ms) void this.#share(now);
    }
  }

  #readLimits(headers: ReplyHeaders, now: number): void {
    for (const bucket of [this.#requests, this.#input, this.#output]) bucket.read(headers, now);
    // These headers show whichever limit is tightest, which is news only if it is not one of the other two.
    const total = this.#total.limitIn(headers);
    if (total !== this.#input.limitIn(headers) && total !== this.#output.limitIn(headers))
      this.#total.read(headers, now);
  }

  get #limitsKnown(): boolean {
    return this.#buckets.some((bucket) => bucket.known);
  }

  #speed(now: number): number {
    const { speed, gain, from } = this.#ramp;
    return Math.min(1, speed + (gain * Math.max(0, now - from)) / 1000);
  }

  #throttle(now: number, ms: number): void {
    if (now + ms <= this.#throttledUntil) return;
    this.#throttledUntil = now + ms;
    this.#after429 = new SlowStart({ atOnce: 1, doublingMs: 250 });
    if (ms >= WAIT_WORTH_REPORTING_MS) {
      this.#member.health.report('quota', 'The model API has asked for a wait (http_429). Work resumes by itself.');
    }
  }

  #shareIfDue(now: number): void {
    const elapsed = now - this.#sharedAt;
    // A worker that is new, or was idle, does not know its share, nor whether the fleet has been told to wait.
    const stale = this.#limitsKnown ? elapsed > DEMAND_LIFE_MS : elapsed === Infinity;
    if (stale) this.#waitForFleetUntil = now + FLEET_TIMEOUT_MS;
    const busy = this.#callsSinceShared >= SHARE.calls && elapsed >= (this.#limitsKnown ? SHARE.ms : SHARE.slowMs / 2);
    if (stale || busy || (this.#limitsKnown && elapsed >= SHARE.slowMs)) void this.#share(now);
  }

  async #share(now: number): Promise<void> {
    const { fleet, worker } = this.#member;
    if (!fleet) return;
    const elapsed = Math.max(now - this.#sharedAt, SHARE.ms);
    const measured = this.#buckets.map((bucket) => bucket.demand(elapsed));
    // A worker that is new or throttled has no usage to measure, so it asks for the whole limit.
    const wantsAll = elapsed === Infinity || now < this.#throttledUntil;
    // A worker that was idle may have only one request to make. It uses an even share until its next report, but
    // reports no demand, so that a quiet pipeline does not slow a busy one.
    const wasIdle = elapsed > DEMAND_LIFE_MS;
    const demand = measured.map((share) => (wantsAll ? 1 : wasIdle ? 0 : share));
    const retryAfterMs = Math.max(0, Math.ceil(this.#throttledUntil - now));
    const report = { worker, endpoint: this.#endpoint, demand, retryAfterMs };
    this.#sharedAt = now;
    this.#callsSinceShared = 0;
    // If Redis cannot be reached, the worker keeps the share that it had.
    const shared = await fleet.shareQuota(report).catch(() => undefined);
    if (shared) {
      for (const [index, bucket] of this.#buckets.entries()) {
        const others = shared.others.map((other) => other[index] ?? 0);
        bucket.share = wasIdle ? 1 / (others.length + 1) : fairShare(demand[index] ?? 1, others);
      }
      if (shared.retryAfterMs > retryAfterMs) this.#throttle(performance.now(), shared.retryAfterMs);
    }
    this.#waitForFleetUntil = 0;
    this.#member.wake();
  }
}
