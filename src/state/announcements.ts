import type { Redis } from 'ioredis';
import { backoffMs, onAbort } from '../core/waiting.ts';
import type { Connection } from '../adapters/redis/connection.ts';
import type { Store } from './store.ts';

const CHANNEL = 'calls';

/** Lua that wakes whoever waits for `args.announce`. A user that may not publish only makes those waits longer. */
export const LUA_ANNOUNCE = `if args.announce then redis.pcall('PUBLISH', key('${CHANNEL}'), args.announce) end`;

/** Lets work wait for news of an item. Redis can lose an announcement, so waiters also look again now and then. */
export class Announcements {
  readonly #store: Store;
  readonly #waiting = new Map<string, Set<() => void>>();
  #subscriber: Connection | undefined;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Calls `look` until it finds something. It gives `undefined` at the deadline. */
  async until<T>(name: string, deadline: number, signal: AbortSignal, look: () => Promise<T | undefined>) {
    this.#subscriber ??= this.#subscribe();
    for (let looks = 0; ; looks++) {
      signal.throwIfAborted();
      let wake = () => {};
      const woken = new Promise<void>((resolve) => (wake = resolve));
      const waiters = this.#waiting.get(name) ?? new Set();
      this.#waiting.set(name, waiters.add(wake));
      const timer = setTimeout(wake, Math.max(0, Math.min(backoffMs(looks, 1000, 15_000), deadline - Date.now())));
      const forget = onAbort(signal, wake);
      try {
        const late = Date.now() >= deadline;
        const found = await look();
        if (found !== undefined || late) return found;
        await woken;
      } finally {
        clearTimeout(timer);
        forget();
        waiters.delete(wake);
        if (waiters.size === 0) this.#waiting.delete(name);
      }
    }
  }

  close(): void {
    this.#subscriber?.disconnect();
  }

  #subscribe(): Connection {
    const subscriber = (this.#store.connection as Redis).duplicate();
    const wake = (waiters?: Set<() => void>) => waiters?.forEach((waiter) => waiter());
    subscriber.on('error', () => {});
    subscriber.on('message', (_channel: string, name: string) => wake(this.#waiting.get(name)));
    subscriber.on('ready', () => {
      subscriber.subscribe(this.#store.prefix + CHANNEL).then(
        () => this.#waiting.forEach(wake),
        () => {},
      );
    });
    subscriber.connect().catch(() => {});
    return subscriber;
  }
}
