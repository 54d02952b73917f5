import { unlessAborted } from './waiting.ts';

/** A boolean that work can wait on, such as "paused". It starts clear. */
export class Flag {
  #set: { cleared: Promise<void>; clear: () => void } | undefined;
  readonly #watchers: (() => void)[] = [];

  get isSet(): boolean {
    return this.#set !== undefined;
  }

  set(on: boolean): void {
    if (on === this.isSet) return;
    this.#set?.clear();
    let clear = () => {};
    this.#set = on ? { cleared: new Promise((resolve) => (clear = resolve)), clear } : undefined;
    if (!on) for (const watcher of this.#watchers) watcher();
  }

  onClear(watcher: () => void): void {
    this.#watchers.push(watcher);
  }

  async whenClear(signal: AbortSignal): Promise<void> {
    if (this.#set) await unlessAborted(this.#set.cleared, signal);
  }
}

/** Follows whichever of several flags `choose` gives at the moment. It cannot be set itself. */
export class ChosenFlag extends Flag {
  readonly #flags: Flag[];
  readonly #choose: () => Flag;

  constructor(flags: Flag[], choose: () => Flag) {
    super();
    this.#flags = flags;
    this.#choose = choose;
  }

  override get isSet(): boolean {
    return this.#choose().isSet;
  }

  override onClear(watcher: () => void): void {
    for (const flag of this.#flags) flag.onClear(watcher);
  }

  override whenClear(signal: AbortSignal): Promise<void> {
    return this.#choose().whenClear(signal);
  }
}
