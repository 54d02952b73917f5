import { costOfAnswer } from '../core/cost.ts';
import { UsageError } from '../core/errors.ts';
import { plainName } from '../core/models.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import type { PipelineModel } from '../core/pipeline/models.ts';
import type { ClaudeOptions, Fleet, ModelOptions } from './claude/index.ts';
import { secret, type Env } from './env.ts';

const FALLBACK_AFTER_MS = 30_000;

/** How to reach the models. With `simulated`, the pipeline's own clients are not used. */
export type ModelAccess = Pick<ClaudeOptions, 'apiKey' | 'baseURL' | 'client'> & { simulated?: boolean };

export function modelAccess({ definition: { client } }: Pipeline, env: Env): ModelAccess {
  if (client) return { client: client as unknown as ClaudeOptions['client'] };
  const [apiKey, baseURL] = [secret(env, 'ANTHROPIC_API_KEY')?.trim(), env.ANTHROPIC_BASE_URL?.trim() || undefined];
  if (!apiKey) {
    throw new UsageError('ANTHROPIC_API_KEY is not set. To work without a key, use what `intentgate simulate` prints.');
  }
  if (baseURL && !(URL.canParse(baseURL) && /^https?:\/\//.test(baseURL))) {
    throw new UsageError('ANTHROPIC_BASE_URL is not an http:// or https:// address. Fix it, or unset it.');
  }
  return { apiKey, baseURL };
}

export function claudeOptions(
  pipeline: Pipeline,
  { simulated, ...access }: ModelAccess,
  fleetOf?: (model: string) => Fleet,
): Omit<ClaudeOptions, 'log' | 'health'> {
  const { model, escalate, fallback } = pipeline.models;
  const writes = [...pipeline.tools].filter(([, tool]) => tool.definition.effect === 'write');
  const optionsOf = (each: PipelineModel): ModelOptions => ({
    // The simulator knows only Anthropic's names, so a cloud's name for the model is translated.
    prefix: simulated ? { ...each.prefix(), model: plainName(each.name) } : each.prefix(),
    betas: each.request.betas,
    client: simulated ? undefined : (each.client as unknown as ModelOptions['client']),
    fleet: fleetOf?.(each.name),
  });
  return {
    ...access,
    ...optionsOf(model),
    escalate: escalate && optionsOf(escalate),
    fallback: fallback && {
      ...optionsOf(fallback),
      afterMs: pipeline.definition.fallback?.afterMs ?? FALLBACK_AFTER_MS,
    },
    writeTools: new Set(writes.map(([name]) => name)),
    concurrency: pipeline.settings.concurrency,
    timeoutMs: pipeline.settings.modelTimeoutMs,
    dailySpendCap: pipeline.definition.dailySpendCap,
    cost: (charge) => costOfAnswer(pipeline, charge),
  };
}
