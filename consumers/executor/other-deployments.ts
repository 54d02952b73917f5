import type { Intent } from '../../schemas/index.ts';
import type { Runtime } from '../../src/state/runtime.ts';

/** Waits for intents that this deployment has no handler for, so that a key's calls run in order across deployments. */
export class OtherDeployments {
  readonly #runtime: Runtime;
  /** For each tool that no executor has announced: when the wait for an announcement ends. */
  readonly #missing = new Map<string, number>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** A tool that has been served before counts as down rather than missing, and is waited for until the deadline. */
  async wait(intent: Intent, step: number, deadline: number, signal: AbortSignal) {
    const { calls, controls, store, health } = this.#runtime;
    const { tool } = intent;
    // Deployments that start together get a little time to announce their tools. A tool gets that time only once.
    const grace = this.#missing.get(tool) ?? Date.now() + 2 * store.leaseMs;
    const finished = await calls.waitForStep(intent, step, grace, signal);
    if (finished && !this.#missing.has(tool)) return 'finished';
    const isServed = await controls.isServed(tool);
    if (isServed) this.#missing.delete(tool);
    if (finished) return 'finished';
    if (!isServed) {
      this.#missing.set(tool, grace);
      return 'unserved';
    }
    return health.waitOut(`tool ${tool}`, async (report) => {
      report(`Intents for ${tool} wait for the deployment that serves it, and later ones of their keys too.`);
      return (await calls.waitForStep(intent, step, deadline, signal)) ? 'finished' : 'expired';
    });
  }
}
