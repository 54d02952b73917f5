import { lazy } from '../lazy.ts';
import type { RequestPrefix } from '../model.ts';
import type { ModelChoice, ModelClient, PipelineDefinition, RequestOptions } from './definition.ts';

/** One of the models that a pipeline may ask. */
export interface PipelineModel {
  /** The option that names it. */
  role: 'model' | 'escalate' | 'fallback';
  name: string;
  client: ModelClient | undefined;
  request: RequestOptions;
  prefix(): RequestPrefix;
}

export interface PipelineModels {
  model: PipelineModel;
  escalate?: PipelineModel;
  fallback?: PipelineModel;
}

/**
 * A further model takes the pipeline's client and geography unless it has its own, so that adding one never sends
 * items somewhere new by omission. The other request options differ too much between models to be passed on.
 */
export function modelsOf(
  definition: PipelineDefinition,
  build: (model: string, request: RequestOptions) => RequestPrefix,
): PipelineModels {
  const { escalate, fallback } = definition;
  const describe = (role: PipelineModel['role'], choice: ModelChoice): PipelineModel => {
    const { inferenceGeo = definition.request?.inferenceGeo } = choice.request ?? {};
    const request = { ...choice.request, inferenceGeo };
    const prefix = lazy(() => build(choice.model, request));
    return { role, name: choice.model, client: choice.client ?? definition.client, request, prefix };
  };
  return {
    model: describe('model', definition),
    ...(escalate && { escalate: describe('escalate', escalate) }),
    ...(fallback && { fallback: describe('fallback', fallback) }),
  };
}

export const allModels = ({ model, escalate, fallback }: PipelineModels): PipelineModel[] =>
  [model, escalate, fallback].filter((each) => each !== undefined);
