import { Backlog } from '../backlog.ts';
import type { Delivery } from '../consume/index.ts';

/** With those that wait, this is about half of the verdicts consumer's window. */
const MOST_RUNNING = 750;

/** Sets aside the replays that the model has no room for yet, so that an approval behind them on the topic is read. */
export class ReplayBacklog {
  readonly #backlog: Backlog;

  constructor(concurrency: number) {
    this.#backlog = new Backlog(Math.min(concurrency, MOST_RUNNING), 'earlier replays');
  }

  async run<T>(delivery: Delivery, replay: (delivery: Delivery) => Promise<T>): Promise<T> {
    const backlog = this.#backlog;
    if (backlog.refuses) throw backlog.setAside;
    // A replay does not count while it waits for its lane, or one stuck key could stop the replays of all the others.
    const waitForLane = () => {
      backlog.add(-1);
      return delivery.waitForLane().finally(() => backlog.add(1));
    };
    backlog.add(1);
    try {
      return await replay({ ...delivery, waitForLane });
    } finally {
      backlog.add(-1);
    }
  }
}
