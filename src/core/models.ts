import type { Usage } from './model.ts';

export const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max'] as const;
export type Effort = (typeof EFFORTS)[number];

export interface ModelFacts {
  /** List prices, in US dollars a million tokens. */
  price: { input: number; output: number; cacheRead: number };
  /** A prompt of more than `tokens` multiplies every price by `factor`. */
  longPrompt?: { tokens: number; factor: number };
  /** The API silently does not cache a prefix with fewer tokens than this. */
  minCacheTokens: number;
  contextTokens: number;
  maxOutputTokens: number;
  /** Absent if the model rejects `output_config.effort`. */
  defaultEffort?: Effort;
  thinksByDefault: boolean;
  /** The values of `thinking.type` that the model accepts. */
  thinkingTypes: readonly ('adaptive' | 'enabled' | 'disabled' | 'between_tools')[];
  /** The highest effort that may go with `thinking.type: 'disabled'`. */
  maxEffortWithoutThinking?: Effort;
  /** Whether `tool_choice` may be `any` or `tool`. */
  forcedTools: boolean;
  /** Whether the last message may be the start of the answer. */
  prefill: boolean;
  /** Whether the model refuses unknown schema keywords, and changes to what came before a thinking block. */
  strictRequests: boolean;
}

const SERIES_5 = {
  minCacheTokens: 512,
  contextTokens: 1_000_000,
  maxOutputTokens: 128_000,
  thinksByDefault: true,
  thinkingTypes: ['adaptive'],
  forcedTools: false,
  prefill: false,
  strictRequests: false,
} as const;

/**
 * Prices and options as published in January 2027. Unconfirmed: the cache read prices of Sonnet 5.5 and 5.6,
 * Haiku 5.5 and Fable 5.2, the minimum prefix of the 5.6 models, and forced tools on Sonnet 5.6, Haiku 5.5 and Fable 5.2.
 */
export const MODELS: Readonly<Record<string, ModelFacts>> = {
  'claude-opus-5': {
    ...SERIES_5,
    price: { input: 5, output: 25, cacheRead: 0.5 },
    defaultEffort: 'high',
    thinkingTypes: ['adaptive', 'disabled'],
    maxEffortWithoutThinking: 'high',
    forcedTools: true,
  },
  'claude-opus-5-5': { ...SERIES_5, price: { input: 4, output: 20, cacheRead: 0.2 }, defaultEffort: 'medium' },
  'claude-opus-5-6': {
    ...SERIES_5,
    price: { input: 4, output: 20, cacheRead: 0.2 },
    defaultEffort: 'medium',
    strictRequests: true,
  },
  'claude-sonnet-5': {
    ...SERIES_5,
    price: { input: 2, output: 10, cacheRead: 0.2 },
    minCacheTokens: 1024,
    defaultEffort: 'high',
    thinkingTypes: ['adaptive', 'disabled'],
    forcedTools: true,
  },
  'claude-sonnet-5-5': {
    ...SERIES_5,
    price: { input: 2, output: 10, cacheRead: 0.2 },
    defaultEffort: 'high',
    thinkingTypes: ['adaptive', 'between_tools'],
  },
  'claude-sonnet-5-6': {
    ...SERIES_5,
    price: { input: 2, output: 10, cacheRead: 0.2 },
    defaultEffort: 'medium',
    strictRequests: true,
  },
  'claude-haiku-5-5': {
    ...SERIES_5,
    price: { input: 0.1, output: 0.5, cacheRead: 0.01 },
    longPrompt: { tokens: 100_000, factor: 5 },
    defaultEffort: 'medium',
    thinkingTypes: ['adaptive', 'disabled'],
    forcedTools: true,
  },
  'claude-fable-5-2': { ...SERIES_5, price: { input: 8, output: 40, cacheRead: 0.2 }, defaultEffort: 'high' },
  'claude-haiku-4-5': {
    price: { input: 1, output: 5, cacheRead: 0.1 },
    minCacheTokens: 4096,
    contextTokens: 200_000,
    maxOutputTokens: 64_000,
    thinksByDefault: false,
    thinkingTypes: ['enabled', 'disabled'],
    forcedTools: true,
    prefill: true,
    strictRequests: false,
  },
};

/** Finds the model's name inside a cloud's longer id, such as `us.anthropic.claude-haiku-4-5-20251001-v1:0`. */
const BARE_NAME = /claude-[a-z]+(?:-\d{1,2}(?!\d))+/;

/** Undefined for a model that is not in the table. It may still exist: only the API can say. */
export function modelFacts(model: string): ModelFacts | undefined {
  return MODELS[BARE_NAME.exec(model)?.[0] ?? ''];
}

const CACHE_WRITE_FACTOR = { '5m': 1.25, '1h': 2 };

/** What one answer cost at list prices, in US dollars. Undefined for a model that is not in the table. */
export function costOf(model: string, usage: Usage, cacheTtl: '5m' | '1h' = '5m'): number | undefined {
  const facts = modelFacts(model);
  if (!facts) return undefined;
  const { price, longPrompt } = facts;
  const promptTokens = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  const factor = longPrompt && promptTokens > longPrompt.tokens ? longPrompt.factor : 1;
  const perMillion =
    (usage.inputTokens + usage.cacheWriteTokens * CACHE_WRITE_FACTOR[cacheTtl]) * price.input +
    usage.cacheReadTokens * price.cacheRead +
    usage.outputTokens * price.output;
  return (perMillion * factor) / 1e6;
}
