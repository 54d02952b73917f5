import { Flag } from '../src/core/flag.ts';
import { SetAside } from './consume/index.ts';

/** This many records can wait beyond those that run. They fill the slots that come free while more are being read. */
const WAITING = 256;
/** Reading resumes once this many have left, so that records are read again in batches. */
export const REFILL = 128;

/** Counts the records that need one scarce thing, such as a tool, so that they cannot fill their consumer's window. */
export class Backlog {
  readonly full = new Flag();
  /** A handler throws this for a record that comes while the backlog `refuses`. */
  readonly setAside: SetAside;
  readonly #limit: number;
  #count = 0;

  /** `waitsFor` is shown to operators. */
  constructor(concurrency: number, waitsFor: string) {
    this.#limit = concurrency + WAITING;
    this.setAside = new SetAside(this.full, waitsFor);
  }

  get refuses(): boolean {
    return this.full.isSet;
  }

  add(change: 1 | -1): void {
    this.#count += change;
    if (this.#count >= this.#limit) this.full.set(true);
    else if (this.#count <= this.#limit - REFILL) this.full.set(false);
  }
}
