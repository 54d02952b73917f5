import type { Batch, BatchEnding } from '../../../schemas/batch.ts';
import { unfence } from '../../../src/adapters/claude/schema-in-text.ts';
import { costOfAnswer } from '../../../src/core/cost.ts';
import { EMPTY_TALLY } from '../../../src/core/decide/tally.ts';
import type { Answer } from '../../../src/core/model.ts';
import { AlreadyFinished } from '../../../src/state/journal.ts';
import { keepAnswer } from '../answers.ts';
import { placeOf } from './first-question.ts';
import type { Shared } from './shared.ts';

/** Results are journaled this many at a time, so that memory is bounded and other work is not delayed. */
const RESULTS_AT_ONCE = 100;

/** Puts the answers of a batch that has ended in their items' journals. Gives them without their content. */
export async function collect(shared: Shared, batch: Batch, signal: AbortSignal): Promise<Answer[]> {
  const { runtime, api } = shared;
  const isSchemaInText = runtime.pipeline.prefix().output_config?.format && !shared.prefix().output_config?.format;
  const answers: Answer[] = [];
  const writes: Promise<void>[] = [];
  let results = 0;
  async function journal(customId: string, answer: Answer): Promise<void> {
    const place = placeOf(runtime, customId, batch.contract);
    try {
      if (place) await keepAnswer(place, answer);
    } catch (error) {
      if (!(error instanceof AlreadyFinished)) throw error;
    }
  }
  for await (const { customId, answer } of api.results(
    batch.batchId as string,
    runtime.pipeline.definition.model,
    signal,
  )) {
    results++;
    if (!answer) continue;
    answers.push({ ...answer, content: [] });
    if (isSchemaInText) unfence(answer);
    const write = journal(customId, answer);
    // A failure is thrown when the write is awaited, which may be after the next line has arrived.
    write.catch(() => {});
    if (writes.push(write) === RESULTS_AT_ONCE) await Promise.all(writes.splice(0));
  }
  await Promise.all(writes);
  if (results < batch.requests) throw new Error('The results were cut short.');
  return answers;
}

export function endingWith({ runtime }: Shared, answers: readonly Answer[]): BatchEnding {
  const ending = endingWithout('collected', 0);
  for (const answer of answers) {
    const cost = costOfAnswer(runtime.pipeline, answer);
    ending.cost = cost === undefined || ending.cost === undefined ? undefined : ending.cost + cost;
    for (const field of Object.keys(ending.usage) as (keyof BatchEnding['usage'])[]) {
      ending.usage[field] += answer.usage[field];
    }
  }
  return { ...ending, answers: answers.length };
}

export function endingWithout(how: BatchEnding['how'], cost: number | undefined): BatchEnding {
  return { time: new Date().toISOString(), how, answers: 0, usage: { ...EMPTY_TALLY.usage }, cost };
}
