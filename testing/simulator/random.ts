/** A seeded random number generator: the same seed always gives the same choices. */
export class Random {
  #state = 0x811c9dc5;

  constructor(seed: string) {
    for (let at = 0; at < seed.length; at++) this.#state = Math.imul(this.#state ^ seed.charCodeAt(at), 0x01000193);
  }

  /** A whole number from `min` to `max`, both included. */
  between(min: number, max: number): number {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return min + Math.floor((((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32) * (max - min + 1));
  }

  pick<T>(options: ArrayLike<T>): T {
    return options[this.between(0, options.length - 1)]!;
  }
}
