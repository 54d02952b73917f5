import type { Charge } from './model.ts';
import { modelFacts } from './models.ts';
import type { Price } from './pipeline/definition.ts';
import type { Pipeline } from './pipeline/index.ts';

/** What writing to the cache costs, as a multiple of the price of input. */
export const CACHE_WRITE_FACTOR = { minutes: 1.25, hour: 2 };
const BATCH_FACTOR = 0.5;
const US_ONLY_FACTOR = 1.1;

/** The cost in US dollars, or `undefined` if the model's price is unknown, so that it is never counted as free. */
export function costOfAnswer({ definition }: Pipeline, charge: Charge): number | undefined {
  const { model, usage, hourWriteTokens = 0 } = charge;
  if (charge.free) return 0;
  const promptTokens = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  const asked = (charge.role && definition[charge.role]?.model) ?? definition.model;
  const price =
    definition.prices?.[model] ??
    definition.prices?.[asked] ??
    listPrice(model, promptTokens) ??
    listPrice(asked, promptTokens);
  if (!price) return undefined;
  const perMillion =
    usage.inputTokens * price.input +
    usage.outputTokens * price.output +
    usage.cacheReadTokens * price.cacheRead +
    (usage.cacheWriteTokens - hourWriteTokens) * price.cacheWrite +
    hourWriteTokens * price.input * CACHE_WRITE_FACTOR.hour;
  return (perMillion * (charge.batch ? BATCH_FACTOR : 1) * (charge.usOnly ? US_ONLY_FACTOR : 1)) / 1e6;
}

function listPrice(model: string, promptTokens: number): Price | undefined {
  const facts = modelFacts(model);
  if (!facts) return undefined;
  const { price, longPrompt } = facts;
  const factor = longPrompt && promptTokens > longPrompt.tokens ? longPrompt.factor : 1;
  return {
    input: price.input * factor,
    output: price.output * factor,
    cacheRead: price.cacheRead * factor,
    cacheWrite: price.input * factor * CACHE_WRITE_FACTOR.minutes,
  };
}
