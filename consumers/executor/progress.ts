import type { Message } from '../../src/core/message.ts';
import { positionOf } from '../../src/state/catch-up.ts';
import type { Runtime } from '../../src/state/runtime.ts';

// Kafka keeps intents for longer than Redis remembers their results, and a new executor group reads them all again.
// Every group waits for the intents of other deployments too, so what any group has committed is finished.

export async function noteProgress({ kafka, controls, pipeline }: Runtime, group: string): Promise<void> {
  await controls.noteFinishedBelow(await kafka.committed(group, pipeline.topics.intents));
}

/** A recent intent needs no such check, because its own digest says whether it is finished. */
export async function wasFinishedLongAgo({ controls, pipeline }: Runtime, message: Message): Promise<boolean> {
  const isRecent = message.timestamp > Date.now() - pipeline.settings.dedupeWindowMs / 2;
  return !isRecent && controls.isFinished(positionOf(message));
}
