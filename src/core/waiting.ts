const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls back when the signal aborts, and returns a function that cancels that.
 * Thousands of records share one signal, and `addEventListener` takes time in proportion to its listeners.
 */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  if (signal.aborted) {
    callback();
    return () => {};
  }
  const callbacks = listeners.get(signal) ?? listenTo(signal);
  callbacks.add(callback);
  return () => void callbacks.delete(callback);
}

/** This is a function of its own, because a listener made in `onAbort` would keep the first callback in memory. */
function listenTo(signal: AbortSignal): Set<() => void> {
  const callbacks = new Set<() => void>();
  listeners.set(signal, callbacks);
  signal.addEventListener('abort', () => callbacks.forEach((each) => each()), { once: true });
  return callbacks;
}

/** The promise's result, or a rejection with the signal's reason if that comes first. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(signal.reason));
    promise.then(resolve, reject).finally(forget);
  });
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const elapsed = new Promise<void>((resolve) => (timer = setTimeout(resolve, ms)));
  try {
    await (signal ? unlessAborted(elapsed, signal) : elapsed);
  } finally {
    clearTimeout(timer);
  }
}

/** How long to wait after so many failures. It doubles up to a cap, with jitter so that waiters do not return together. */
export function backoffMs(failures: number, firstMs = 100, capMs = 5000): number {
  return Math.min(capMs, firstMs * 2 ** failures) * (0.5 + Math.random() / 2);
}

/** Does the work after each interval until the signal aborts. Its failures are dropped, so it must report its own. */
export function repeat(everyMs: number, signal: AbortSignal, work: () => Promise<void>): void {
  void (async () => {
    while (!signal.aborted)
      await sleep(everyMs, signal)
        .then(work)
        .catch(() => {});
  })();
}
