import type { Executor } from '../../src/core/execute/definition.ts';
import { Flag } from '../../src/core/flag.ts';
import type { Health } from '../../src/core/health.ts';
import { Backlog } from '../backlog.ts';
import { ToolBacklog } from './tool-backlog.ts';
import { ProcessSlots } from './tool-limits.ts';
import { ToolQueue } from './tool-queue.ts';
import { ToolSlots } from './tool-slots.ts';

const DEFAULT_CONCURRENCY = 64;

/** Gives each tool its own slots, breaker and backlog, so that one which is slow or down delays no other. */
export class HandlerPool {
  /** Is set while the consumer should stop handing out intents. */
  readonly backpressure = new Flag();
  readonly #executor: Executor;
  readonly #health: Health;
  readonly #process: ProcessSlots;
  readonly #queues = new Map<string, ToolQueue>();
  /** The tools that have stopped the reading for a moment. */
  readonly #catchingUp = new Set<string>();
  #isPaused = false;

  constructor(executor: Executor, health: Health) {
    this.#executor = executor;
    this.#health = health;
    this.#process = new ProcessSlots(executor.options.concurrency);
  }

  /** A tool that another deployment serves has a queue too, as its intents wait here for their results. */
  queueOf(tool: string): ToolQueue {
    let queue = this.#queues.get(tool);
    if (!queue) this.#queues.set(tool, (queue = this.#createQueue(tool)));
    return queue;
  }

  pause(paused: boolean): void {
    this.#isPaused = paused;
    for (const { slots } of this.#queues.values()) slots.pause(paused);
    this.#updateBackpressure();
  }

  close(): void {
    for (const { slots } of this.#queues.values()) slots.close(new Error('The executor has stopped.'));
  }

  #createQueue(name: string): ToolQueue {
    const { pipeline, handlers, options } = this.#executor;
    const { concurrency: own, perSecond, timeoutMs } = handlers.get(name) ?? {};
    const concurrency = own ?? options.concurrency ?? DEFAULT_CONCURRENCY;
    const leavesSpare = own === undefined && handlers.size > 1;
    const slots = new ToolSlots({ name, concurrency, perSecond, timeoutMs, leavesSpare }, this.#process, this.#health);
    slots.pause(this.#isPaused);
    const intents = new ToolBacklog(concurrency, name, pipeline.tools.size === 1, (stop) => {
      if (stop) this.#catchingUp.add(name);
      else this.#catchingUp.delete(name);
      this.#updateBackpressure();
    });
    return new ToolQueue(name, slots, { intents, verdicts: new Backlog(concurrency, `tool ${name}`) }, this.#health);
  }

  #updateBackpressure(): void {
    this.backpressure.set(this.#isPaused || this.#catchingUp.size > 0);
  }
}
