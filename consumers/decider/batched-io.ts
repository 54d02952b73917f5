import { identify } from '../../src/core/decide/asked.ts';
import type { Answer, Question, Rejection } from '../../src/core/model.ts';
import type { Pipeline } from '../../src/core/pipeline/index.ts';
import type { Journal } from '../../src/state/journal.ts';
import type { AwaitBatch } from './batches/index.ts';
import { ItemIo } from './item-io.ts';

/** For an item of a batched source. It waits for the item's batch, whose answer `ItemIo` then finds in the journal. */
export class BatchedIo extends ItemIo {
  readonly #awaitBatch: AwaitBatch;
  readonly #pipeline: Pipeline;
  readonly #journal: Journal;

  constructor(awaitBatch: AwaitBatch, ...parts: ConstructorParameters<typeof ItemIo>) {
    super(...parts);
    const [{ pipeline }, , { journal }] = parts;
    this.#awaitBatch = awaitBatch;
    this.#pipeline = pipeline;
    this.#journal = journal;
  }

  override async ask(step: number, name: string, question: Question): Promise<Answer | Rejection> {
    await this.#awaitBatch({ journal: this.#journal, step, name, asked: identify(this.#pipeline, question) });
    return super.ask(step, name, question);
  }
}
