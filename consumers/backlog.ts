import { Flag } from '../src/core/flag.ts';
import { SetAside } from './consume/index.ts';

/** This many records can wait beyond those that run. They fill the slots that come free while more are being read. */
const WAITING = 256;
/** Reading resumes once this many have left, so that records are read again in batches. */
export const REFILL = 128;
/** The limit while the thing that they need is down. Many tools can be down at once, as when they share a gateway. */
const LIMIT_WHILE_DOWN = 16;

/** Counts the records that need one scarce thing, such as a tool, so that they cannot fill their consumer's window. */
export class Backlog {
  readonly full = new Flag();
  /** A handler throws this for a record that comes while the backlog `refuses`. */
  readonly setAside: SetAside;
  readonly #limit: number;
  #count = 0;
  #isDown = false;

  /** `waitsFor` is shown to operators. */
  constructor(concurrency: number, waitsFor: string) {
    this.#limit = concurrency + WAITING;
    this.setAside = new SetAside(this.full, waitsFor);
  }

  get refuses(): boolean {
    return this.full.isSet;
  }

  add(change: number): void {
    this.#count += change;
    const [limit, refill] = this.#isDown ? [LIMIT_WHILE_DOWN, LIMIT_WHILE_DOWN / 2] : [this.#limit, REFILL];
    if (this.#count >= limit) this.full.set(true);
    else if (this.#count <= limit - refill) this.full.set(false);
  }

  setDown(isDown: boolean): void {
    this.#isDown = isDown;
    this.add(0);
  }
}
