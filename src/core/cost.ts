import type { Answer } from './model.ts';
import { costOf } from './models.ts';
import type { Pipeline } from './pipeline/index.ts';

/** The cost in US dollars, or `undefined` if the model's price is unknown, so that it is never counted as free. */
export function costOfAnswer({ definition }: Pipeline, { model, usage }: Answer): number | undefined {
  const price = definition.prices?.[model] ?? definition.prices?.[definition.model];
  if (!price) return costOf(model, usage);
  const perMillion =
    usage.inputTokens * price.input +
    usage.outputTokens * price.output +
    usage.cacheReadTokens * price.cacheRead +
    usage.cacheWriteTokens * price.cacheWrite;
  return perMillion / 1e6;
}
