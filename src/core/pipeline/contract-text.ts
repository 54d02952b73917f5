import { stringifyJson } from '../json.ts';
import { toJsonSchema } from '../schema/plain.ts';
import { samplePrompts } from './contract.ts';
import type { Pipeline } from './index.ts';
import { askingPart } from './request.ts';

/** What the pipeline's contract hash stands for, in a form that people can read. It has no item's data. */
export function describeContract(pipeline: Pipeline) {
  const { definition, tools, models } = pipeline;
  const inputs = [...tools].map(([name, tool]) => [name, toJsonSchema(tool.definition.input)] as const);
  const decision = definition.decision && toJsonSchema(definition.decision);
  return {
    model: models.model.name,
    instructions: definition.instructions,
    request: stringifyJson(askingPart(pipeline.prefix())),
    schemas: stringifyJson({ decision, tools: Object.fromEntries(inputs) }),
    samplePrompts: definition.prompt && `[${samplePrompts(definition).join()}]`,
  };
}
