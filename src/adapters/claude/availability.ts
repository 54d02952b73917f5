const LONGEST_TICK_MS = 1000;
/** The model counts as overloaded while it fails more than this many requests for each one that it answers. */
const FAILURES_FOR_EACH_ANSWER = 3;
const ANSWERS_TO_RETURN = 3;

interface Watched {
  afterMs: number;
  /** Whether requests are in flight, or cannot be sent because the API is down or has asked for a wait. */
  owesAnswers(): boolean;
  /** Resolves once the model has answered a new request. It sends probes until then. */
  whenApiWorks(): Promise<void>;
  /** `wasSilent` is true if the model was lost without a single answer in all that time. */
  onChange(isLost: boolean, wasSilent: boolean): void;
}

/** Says when a model has been down, overloaded or silent for so long that its fallback should answer, and when it is back. */
export class Availability {
  isLost = false;
  paused = false;
  readonly #watched: Watched;
  readonly #timer: NodeJS.Timeout;
  #change = new AbortController();
  #answers = 0;
  #failures = 0;
  #answersInARow = 0;
  #answeredAt = -Infinity;
  #troubledSince: number | undefined;
  #probing = false;

  constructor(watched: Watched) {
    this.#watched = watched;
    this.#timer = setInterval(() => this.#tick(), Math.min(LONGEST_TICK_MS, watched.afterMs / 10)).unref();
  }

  /** Aborts when `isLost` next changes. */
  get changed(): AbortSignal {
    return this.#change.signal;
  }

  answered(): void {
    this.#answers++;
    this.#answersInARow++;
    this.#answeredAt = performance.now();
  }

  /** Call it only for a failure that cannot be an item's fault, or bad items would send the good ones to the fallback. */
  failed(): void {
    this.#failures++;
    this.#answersInARow = 0;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    const now = performance.now();
    const [answers, failures] = [this.#answers, this.#failures];
    this.#answers = this.#failures = 0;
    if (this.isLost) return this.#answersInARow >= ANSWERS_TO_RETURN ? this.#set(false, false) : this.#probe();

    const isFailing = failures > FAILURES_FOR_EACH_ANSWER * answers;
    if (this.paused || (answers > 0 && !isFailing)) this.#troubledSince = undefined;
    else if (isFailing || this.#watched.owesAnswers()) this.#troubledSince ??= now;
    if (this.#troubledSince === undefined) return;
    const { afterMs } = this.#watched;
    if (now - this.#troubledSince >= afterMs) this.#set(true, this.#answeredAt < this.#troubledSince);
    // Requests may only be slow, which an answered probe shows.
    else if (now - this.#troubledSince >= afterMs / 2) this.#probe();
  }

  #probe(): void {
    if (this.#probing) return;
    this.#probing = true;
    void this.#watched.whenApiWorks().then(() => (this.#probing = false));
  }

  #set(isLost: boolean, wasSilent: boolean): void {
    const ended = this.#change;
    this.isLost = isLost;
    this.#change = new AbortController();
    this.#answersInARow = 0;
    this.#troubledSince = undefined;
    ended.abort();
    this.#watched.onChange(isLost, wasSilent);
  }
}
