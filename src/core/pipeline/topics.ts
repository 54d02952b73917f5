import type { PipelineDefinition, Topics } from './definition.ts';

export function topicsOf({ name, topics }: Pick<PipelineDefinition, 'name' | 'topics'>): Topics {
  return {
    intents: `${name}.intents`,
    results: `${name}.results`,
    decisions: `${name}.decisions`,
    approvals: `${name}.approvals`,
    deadLetters: `${name}.dead-letters`,
    verdicts: `${name}.verdicts`,
    digests: `${name}.digests`,
    ...topics,
  };
}
