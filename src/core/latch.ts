import { unlessAborted } from './waiting.ts';

/** A door that work passes at once while it is open, and waits at while it is shut. */
export class Latch {
  #shut: { opened: Promise<void>; open: () => void } | undefined;
  readonly #watchers: (() => void)[] = [];

  get isShut(): boolean {
    return this.#shut !== undefined;
  }

  set(shut: boolean): void {
    if (shut === this.isShut) return;
    this.#shut?.open();
    let open = () => {};
    this.#shut = shut ? { opened: new Promise((resolve) => (open = resolve)), open } : undefined;
    if (!shut) for (const watcher of this.#watchers) watcher();
  }

  /** Calls back each time that it opens. */
  onOpen(watcher: () => void): void {
    this.#watchers.push(watcher);
  }

  async pass(signal: AbortSignal): Promise<void> {
    if (this.#shut) await unlessAborted(this.#shut.opened, signal);
  }
}
