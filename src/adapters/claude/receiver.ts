import { DeadlinePassed } from '../../core/errors.ts';
import { LIMITS } from '../../core/limits.ts';
import { MessageStream } from './message-stream.ts';

export type ReplyHeaders = Pick<Headers, 'get'>;

/** The API works on one request for an hour at most, so a stream that pings for longer is stuck. */
const LONGEST_STREAM_MS = 3_600_000;

/**
 * Collects one response, whichever client brings it. A plain response must be complete within `timeoutMs`. A stream
 * may take longer, as long as it is never silent for that long.
 */
export class Receiver {
  /** Resolves when the response is complete or too large to keep, and rejects if it fails or is late. */
  readonly done: Promise<void>;
  readonly timeoutMs: number;
  readonly startedAt = performance.now();
  /** Undefined until the response begins. */
  headers: ReplyHeaders | undefined;
  /** Undefined unless the response is a stream. */
  stream: MessageStream | undefined;
  /** Why the rest of the response is no longer wanted, if it is not. */
  stopped: Error | undefined;
  /** The transport sets this to a function that cuts its connection. */
  onStop: ((reason: Error) => void) | undefined;
  readonly #chunks: Uint8Array[] = [];
  readonly #deadline: NodeJS.Timeout;
  #size = 0;
  #resolve!: () => void;
  #reject!: (error: unknown) => void;

  constructor(timeoutMs: number) {
    this.timeoutMs = timeoutMs;
    this.done = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#deadline = setTimeout(() => this.stop(new DeadlinePassed()), timeoutMs);
  }

  get isTooLarge(): boolean {
    return (this.stream?.size ?? this.#size) > LIMITS.answerBytes;
  }

  get text(): string {
    return Buffer.concat(this.#chunks).toString();
  }

  begin(headers: ReplyHeaders): void {
    this.headers = headers;
    if (headers.get('content-type')?.startsWith('text/event-stream')) this.stream = new MessageStream();
  }

  add(chunk: Uint8Array): void {
    if (this.stopped) return;
    if (this.stream) {
      this.stream.add(chunk);
      if (performance.now() - this.startedAt < LONGEST_STREAM_MS) this.#deadline.refresh();
    } else {
      this.#size += chunk.length;
      this.#chunks.push(chunk);
    }
    if (!this.isTooLarge) return;
    this.end();
    this.stop(new RangeError('The body is too long.'));
  }

  end(): void {
    clearTimeout(this.#deadline);
    this.#resolve();
  }

  /** A stream that has given its whole message is paid for, so it is kept even if its connection then fails. */
  fail(error: unknown): void {
    if (this.stream?.isComplete) return this.end();
    clearTimeout(this.#deadline);
    this.#reject(error);
  }

  /** Gives the response up, and cuts its connection. */
  stop(reason: Error): void {
    this.stopped = reason;
    this.fail(reason);
    this.onStop?.(reason);
  }
}
