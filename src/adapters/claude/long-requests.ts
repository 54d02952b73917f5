import type { Charge, RequestPrefix, Usage } from '../../core/model.ts';
import { BYTES_PER_TOKEN, messageTokens, prefixTokens } from '../../core/tokens.ts';
import type { Failure } from './failure.ts';
import { readUsage, type Outcome } from './outcome.ts';
import type { Receiver } from './receiver.ts';
import type { Body } from './transport.ts';

/** The SDK's own rule: an answer with a larger budget may take over ten minutes, and must be streamed. */
const MOST_UNSTREAMED_TOKENS = 21_333;
/** Proxies and load balancers commonly drop a connection that has been silent for a minute. */
const SLOW_MS = 30_000;
const STREAM_FOR_MS = 10 * 60_000;
/** A fast model writes about this much, so the estimate of an abandoned answer errs on the high side. */
const OUTPUT_TOKENS_A_SECOND = 100;
/** A request that fails with one of these never reached the API. */
const NEVER_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

/**
 * Decides which requests are streamed, and estimates what an abandoned one costs, since the API bills it all the same.
 * Reading a stream costs far more CPU than reading one body, so only requests that may be slow are streamed.
 */
export class LongRequests {
  /** Until a stream has worked, a refusal of one may mean that a gateway or a cloud's permissions allow none. */
  hasStreamed = false;
  readonly #slowMs: number;
  readonly #prefix: RequestPrefix;
  #prefixTokens: number | undefined;
  #streamUntil = -Infinity;
  #latest: Usage | undefined;

  constructor(prefix: RequestPrefix, timeoutMs: number) {
    this.#prefix = prefix;
    this.#slowMs = Math.min(SLOW_MS, timeoutMs / 2);
  }

  shouldStream(maxTokens: number): boolean {
    return maxTokens > MOST_UNSTREAMED_TOKENS || performance.now() < this.#streamUntil;
  }

  /** Takes note of how a request ended. A failure that may have been billed comes back with the estimate. */
  ended(outcome: Outcome, body: Body, receiver: Receiver, probe: boolean): Outcome {
    const now = performance.now();
    const ms = now - receiver.startedAt;
    const { answer, failure } = outcome;
    if (ms >= this.#slowMs && !probe && failure?.kind !== 'refused') this.#streamUntil = now + STREAM_FOR_MS;
    if (answer) {
      this.hasStreamed ||= body.stream;
      if (!probe) this.#latest = answer.usage;
      return outcome;
    }
    const brokeLate = failure.kind === 'broken' && ms >= SLOW_MS;
    if (!mayBeBilled(failure, receiver, brokeLate)) return outcome;
    const abandoned = this.#estimate(body, receiver, ms);
    return { ...outcome, failure: brokeLate ? { ...failure, kind: 'timeout' } : failure, abandoned };
  }

  #estimate({ question }: Body, { stream }: Receiver, ms: number): Charge {
    const written = Math.max(
      this.#latest?.outputTokens ?? 0,
      (stream?.size ?? 0) / BYTES_PER_TOKEN,
      (ms / 1000) * OUTPUT_TOKENS_A_SECOND,
    );
    const input = stream?.usage ? readUsage(stream.usage) : this.#inputOf(messageTokens(question.messages));
    const usage = { ...input, outputTokens: Math.min(question.maxTokens, Math.ceil(written)) };
    return { model: this.#prefix.model, usage, ...(this.#prefix.inference_geo === 'us' && { usOnly: true }) };
  }

  #inputOf(messages: number): Omit<Usage, 'outputTokens'> {
    const prefix = (this.#prefixTokens ??= prefixTokens(this.#prefix));
    const isCached = this.#latest && this.#latest.cacheReadTokens + this.#latest.cacheWriteTokens > 0;
    return {
      inputTokens: messages + (isCached ? 0 : prefix),
      cacheReadTokens: isCached ? prefix : 0,
      cacheWriteTokens: 0,
    };
  }
}

function mayBeBilled(
  { kind, cause, message = '' }: Failure,
  { headers, stream }: Receiver,
  brokeLate: boolean,
): boolean {
  if (cause === 'connection_failed' && NEVER_SENT.test(message)) return false;
  const wasCut = cause === 'connection_failed' && headers !== undefined;
  return kind === 'timeout' || brokeLate || wasCut || stream?.usage !== undefined;
}
