import { catchUp, unprojected } from '../state/catch-up.ts';
import type { Runtime } from '../state/runtime.ts';
import { isGenuine, type IndexedHold } from '../state/holds.ts';
import { HoldLists } from '../state/hold-lists.ts';
import type { OutgoingMessage } from '../core/message.ts';
import { DeskError, invalid } from './refusals.ts';

const START_OF_AN_ID = /^[0-9a-f]{6,32}$/;

export const ALTERED = 'its signature does not verify: Redis was altered, or INTENTGATE_KEYS lacks a newer key';

/** Finds holds for the desk. It reads the verdicts topic itself, so it is up to date even if no worker is running. */
export class HoldReader {
  readonly runtime: Runtime;
  readonly lists: HoldLists;
  #reading: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
    this.lists = new HoldLists(runtime.store);
  }

  /** Resolves once Redis has every verdict that was on the topic at the call. Callers share one read. */
  catchUp(): Promise<void> {
    if (this.#next) return this.#next;
    this.#next = this.#reading.then(() => {
      this.#next = undefined;
      return this.#readVerdicts();
    });
    this.#reading = this.#next.catch(() => {});
    return this.#next;
  }

  /** A verdict is never written straight to Redis: only its place on the topic says whether it was the first. */
  async record(messages: readonly OutgoingMessage[]): Promise<void> {
    if (messages.length === 0) return;
    await this.runtime.publisher.send(messages);
    await this.catchUp();
  }

  /** Finds a hold by its id, or by the first digits of it. */
  async find(id: string): Promise<IndexedHold> {
    if (!START_OF_AN_ID.test(id)) {
      throw invalid('A hold’s id is 32 hex digits, and its first six or more will do. Copy one from the list.');
    }
    const [whole = id, other] = id.length < 32 ? await this.lists.complete(id) : [];
    if (other) throw invalid(`Several holds begin with ${id}. Give more of the id.`);
    const indexed = await this.runtime.holds.get(whole);
    if (indexed) return indexed;
    throw new DeskError('not_found', `There is no hold ${id}. Check the id and the pipeline against the list.`);
  }

  async findGenuine(id: string): Promise<IndexedHold> {
    const indexed = await this.find(id);
    if (isGenuine(this.runtime, indexed)) return indexed;
    throw new DeskError('conflict', `Hold ${id} cannot be used, as ${ALTERED}.`);
  }

  async #readVerdicts(): Promise<void> {
    await catchUp(this.runtime, await unprojected(this.runtime, ['verdicts']));
  }
}
