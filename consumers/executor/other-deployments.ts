import { entries } from '../../src/state/entries.ts';
import type { Task } from '../../src/core/execute/task.ts';
import type { Runtime } from '../runtime.ts';

/** Waits for tasks that this deployment has no handler for, so that a key's calls run in order across deployments. */
export class OtherDeployments {
  readonly #runtime: Runtime;
  /** For each tool that no executor has announced: when the wait for one ends. */
  readonly #missing = new Map<string, number>();
  readonly #overdue = new Map<string, number>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** A tool that has ever been served is only down, and is waited for until the deadline. */
  async wait(
    { intent: { id, turnHash, itemRef, tool } }: Task,
    step: number,
    deadline: number,
    signal: AbortSignal,
  ): Promise<'finished' | 'unserved' | 'expired'> {
    const { ledger, announcements, store, health } = this.#runtime;
    const finishesBy = (time: number) =>
      announcements.until(itemRef, time, signal, async () => {
        const closed = (await ledger.read(entries.intent(id, turnHash))).get('closed');
        return Number(closed ?? -1) >= step || undefined;
      });

    // Deployments that start together get a little time to announce their tools: once a tool, not once an intent.
    const grace = this.#missing.get(tool) ?? Date.now() + 2 * store.leaseMs;
    const finished = await finishesBy(grace);
    if (finished && !this.#missing.has(tool)) return 'finished';
    const isServed = (await ledger.read(entries.served)).has(tool);
    if (isServed) this.#missing.delete(tool);
    if (finished) return 'finished';
    if (!isServed) {
      this.#missing.set(tool, grace);
      return 'unserved';
    }

    const why = `Intents for ${tool} wait for the deployment that serves it, and later ones of their keys too.`;
    this.#overdue.set(tool, (this.#overdue.get(tool) ?? 0) + 1);
    health.report(`tool ${tool}`, why);
    try {
      return (await finishesBy(deadline)) ? 'finished' : 'expired';
    } finally {
      const left = (this.#overdue.get(tool) ?? 1) - 1;
      this.#overdue.set(tool, left);
      if (left === 0) health.clear(`tool ${tool}`);
    }
  }
}
