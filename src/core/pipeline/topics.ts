import { batchedSources } from './batched.ts';
import type { OwnTopics, PipelineDefinition } from './definition.ts';

export function topicsOf({
  name,
  topics,
  sources = [],
}: Pick<PipelineDefinition, 'name' | 'topics'> & Partial<Pick<PipelineDefinition, 'sources'>>): OwnTopics {
  return {
    intents: `${name}.intents`,
    results: `${name}.results`,
    decisions: `${name}.decisions`,
    approvals: `${name}.approvals`,
    deadLetters: `${name}.dead-letters`,
    verdicts: `${name}.verdicts`,
    digests: `${name}.digests`,
    ...(batchedSources({ sources }).length > 0 && { batches: `${name}.batches` }),
    ...topics,
  };
}
