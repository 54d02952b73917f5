import type { Topics } from '../pipeline/definition.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { ownTopicNeeds, SOURCE_BYTES, sourceNeeds } from '../topic-plan.ts';

/** A place where a pipeline keeps data. */
export interface StoragePlace {
  place: string;
  /** What anyone who may read the place can see. */
  readable: string;
  /** What is encrypted, so that it can be read only with the pipeline's keys. */
  sealed?: string;
  /** How long data is kept, or -1 for ever. For a topic, this is the retention that `setup` gives it. */
  retentionMs: number;
  /** What is kept longer than `retentionMs`. */
  except?: string;
}

export function storageOf(pipeline: Pipeline): StoragePlace[] {
  const { show = [] } = pipeline.definition;
  const shown = show.length > 0 ? `the item’s ${show.join(', ')}; its other` : 'the item’s';
  const hold = {
    readable: `codes, schema paths, tool names, ${shown} fields as type and length`,
    sealed: 'the original record, the model’s answers, the calls',
  };
  const contents: Record<keyof Topics | 'batches', Pick<StoragePlace, 'readable' | 'sealed'>> = {
    intents: {
      readable: 'record keys, item ids, principals, tool inputs',
      sealed: 'the turn that made the calls, and in a conversation its messages, the item included',
    },
    results: { readable: 'record keys, item ids, results, ToolError messages', sealed: 'each call with its result' },
    decisions: { readable: 'record keys, item ids, decisions or final text, usage' },
    approvals: hold,
    deadLetters: hold,
    verdicts: { readable: 'who acted on which hold, and their reason', sealed: 'values that a person supplied' },
    digests: { readable: 'keyed hashes and offsets, and the instructions and schemas of each deploy' },
    batches: { readable: 'the ids of Message Batches, their offsets, counts and costs' },
  };
  const retention = new Map(ownTopicNeeds(pipeline, SOURCE_BYTES).map((topic) => [topic.name, topic.retentionMs]));
  return [
    ...sourceNeeds(pipeline).map(({ name, retentionMs }) => ({ place: name, readable: 'whole items', retentionMs })),
    ...(Object.entries(pipeline.topics) as [keyof Topics, string][]).map(([use, name]) => ({
      place: name,
      ...contents[use],
      retentionMs: retention.get(name) as number,
    })),
    {
      place: 'Redis',
      readable: 'keyed hashes of ids, offsets, and copies of holds and verdicts',
      sealed: 'prompts and answers until their turn is published; calls and results',
      retentionMs: pipeline.settings.dedupeWindowMs,
      except: 'an open hold and its item stay until it is resolved, and pause notices for ever',
    },
  ];
}
