import type Anthropic from '@anthropic-ai/sdk';
import { findModel } from './check-options.ts';

/**
 * What the API would bill for a message, in US dollars. It shares only the price list with the pipeline's own
 * accounting, so that tests can compare the two.
 */
export function billFor({ model, content, stop_reason, stop_details, usage }: Anthropic.Message): number {
  const billable = /^(bio|frontier_llm|reasoning_extraction)$/.test(stop_details?.category ?? '');
  if (stop_reason === 'refusal' && content.length === 0 && !billable) return 0;
  const { price, longPrompt } = findModel(model);
  const read = usage.cache_read_input_tokens ?? 0;
  const short = usage.cache_creation?.ephemeral_5m_input_tokens ?? 0;
  const long = usage.cache_creation?.ephemeral_1h_input_tokens ?? 0;
  let dollars = (usage.input_tokens + 1.25 * short + 2 * long) * price.input;
  dollars += read * price.cacheRead + usage.output_tokens * price.output;
  if (longPrompt && usage.input_tokens + read + short + long > longPrompt.tokens) dollars *= longPrompt.factor;
  if (usage.inference_geo === 'us') dollars *= 1.1;
  if (usage.service_tier === 'batch') dollars /= 2;
  return dollars / 1e6;
}
