import { costOfAnswer } from '../core/cost.ts';
import { UsageError } from '../core/errors.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import type { ClaudeOptions } from './claude/index.ts';
import { secret, type Env } from './env.ts';

export type ModelAccess = Pick<ClaudeOptions, 'apiKey' | 'baseURL' | 'client'>;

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

export function claudeOptions(pipeline: Pipeline, access: ModelAccess): Omit<ClaudeOptions, 'log' | 'health'> {
  const writes = [...pipeline.tools].filter(([, tool]) => tool.definition.effect === 'write');
  return {
    ...access,
    prefix: pipeline.prefix(),
    writeTools: new Set(writes.map(([name]) => name)),
    concurrency: pipeline.settings.concurrency,
    timeoutMs: pipeline.settings.modelTimeoutMs,
    dailySpendCap: pipeline.definition.dailySpendCap,
    cost: (answer) => costOfAnswer(pipeline, answer),
  };
}
