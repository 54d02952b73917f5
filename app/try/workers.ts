import type { Claude } from '../../src/adapters/claude/index.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import { onAbort } from '../../src/core/waiting.ts';
import { openModel, type ModelOptions } from './model.ts';

export interface Asking {
  claude: Claude;
  signal: AbortSignal;
}

/** Opens the model and works through the items, starting them in order. The first error stops them all. */
export async function workThrough<Each, Item>(
  pipeline: Pipeline,
  items: readonly Each[],
  options: ModelOptions<Item> & { signal?: AbortSignal; concurrency: number },
  handle: (item: Each, index: number, asking: Asking) => Promise<void>,
): Promise<void> {
  const { signal, concurrency } = options;
  const stop = new AbortController();
  const model = await openModel(pipeline, options, (error) => stop.abort(error));
  const forget = signal && onAbort(signal, () => stop.abort(signal.reason));
  // Closing the client cancels its requests, so that stopping does not wait for their answers.
  onAbort(stop.signal, () => model.claude.close());

  const queue = items.entries();
  async function work(): Promise<void> {
    for (const [index, item] of queue) {
      stop.signal.throwIfAborted();
      await handle(item, index, { claude: model.claude, signal: stop.signal });
    }
  }
  try {
    const workers = Array.from({ length: Math.min(items.length, concurrency) }, work);
    await Promise.all(workers.map((worker) => worker.catch((error: unknown) => stop.abort(error))));
  } finally {
    forget?.();
    await model.close();
  }
  stop.signal.throwIfAborted();
}
