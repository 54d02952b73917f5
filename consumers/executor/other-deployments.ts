import { entries } from '../../src/adapters/redis/ledger.ts';
import type { Task } from '../../src/core/execute/task.ts';
import type { Runtime } from '../runtime.ts';

/** Waits for tasks that this deployment has no handler for, so that a key's calls run in order across deployments. */
export class OtherDeployments {
  readonly #runtime: Runtime;
  readonly #overdue = new Map<string, number>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** False if no executor has ever served the tool. One that has is only down, and is waited for. */
  async finish({ intent }: Task, step: number, signal: AbortSignal): Promise<boolean> {
    const { ledger, announcements, store, health } = this.#runtime;
    const { id, turnHash, itemRef, tool } = intent;
    const until = (deadline: number) =>
      announcements.until(itemRef, deadline, signal, async () => {
        const closed = (await ledger.read(entries.intent(id, turnHash))).get('closed');
        return Number(closed ?? -1) >= step || undefined;
      });
    // Deployments that start together get a little time to announce their tools.
    if (await until(Date.now() + 2 * store.leaseMs)) return true;
    if (!(await ledger.read(entries.served)).has(tool)) return false;

    this.#overdue.set(tool, (this.#overdue.get(tool) ?? 0) + 1);
    health.report(
      `tool ${tool}`,
      `Intents for ${tool} wait for the deployment that serves it, and later ones of their keys too.`,
    );
    try {
      return (await until(Infinity)) === true;
    } finally {
      const left = (this.#overdue.get(tool) ?? 1) - 1;
      this.#overdue.set(tool, left);
      if (left === 0) health.clear(`tool ${tool}`);
    }
  }
}
