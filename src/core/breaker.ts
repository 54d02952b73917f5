const WINDOW = 40;
const RECOVERY = { of: 5, passes: 4 };

/** Trips when most recent work fails, as after a bad deploy, and resets as soon as work passes again. */
export class Breaker {
  #recent: boolean[] = [];
  #tripped = false;
  readonly #onChange: (tripped: boolean) => void;

  constructor(onChange: (tripped: boolean) => void) {
    this.#onChange = onChange;
  }

  record(passed: boolean): void {
    this.#recent.push(passed);
    if (this.#recent.length > (this.#tripped ? RECOVERY.of : WINDOW)) this.#recent.shift();
    if (passed !== this.#tripped) return;
    const passes = this.#recent.filter(Boolean).length;
    // Failing items take longer than passing ones, so they finish in bursts. Tripping at half would happen by chance,
    // so three quarters must fail.
    const flips = this.#tripped ? passes >= RECOVERY.passes : this.#recent.length === WINDOW && passes <= WINDOW / 4;
    if (!flips) return;
    this.#tripped = !this.#tripped;
    this.#recent = [];
    this.#onChange(this.#tripped);
  }
}
