export const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max'] as const;
type Effort = (typeof EFFORTS)[number];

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
  /** The highest effort that may go with thinking that is `disabled`, or only `between_tools`. */
  maxEffortWithoutThinking?: Effort;
  /** Whether `tool_choice` may be `any` or `tool`. */
  forcedTools: boolean;
  /** Whether the last message may be the start of the answer. */
  prefill: boolean;
  /** Whether the model refuses unknown schema keywords. */
  strictSchemas: boolean;
  /** Whether the model refuses a thinking block once anything before it has changed. Older accounts may be exempt. */
  bindsThinking: boolean;
  /** Whether a request may set `inference_geo`. */
  takesGeo: boolean;
}

const SERIES_5 = {
  minCacheTokens: 512,
  contextTokens: 1_000_000,
  maxOutputTokens: 128_000,
  defaultEffort: 'high',
  thinksByDefault: true,
  thinkingTypes: ['adaptive'],
  forcedTools: false,
  prefill: false,
  strictSchemas: false,
  bindsThinking: true,
  takesGeo: true,
} as const;

const EARLY_5 = { ...SERIES_5, forcedTools: true, bindsThinking: false } as const;
const SERIES_5_6 = { ...SERIES_5, defaultEffort: 'medium', strictSchemas: true } as const;
const SERIES_4 = { ...EARLY_5, thinksByDefault: false, thinkingTypes: ['adaptive', 'disabled'] } as const;
const SERIES_4_6 = { ...SERIES_4, thinkingTypes: ['adaptive', 'enabled', 'disabled'] } as const;
const SERIES_4_5 = {
  ...SERIES_4,
  minCacheTokens: 4096,
  contextTokens: 200_000,
  maxOutputTokens: 64_000,
  thinkingTypes: ['enabled', 'disabled'],
  prefill: true,
  takesGeo: false,
} as const;

const OPUS_PRICE = { input: 5, output: 25, cacheRead: 0.5 };
const FABLE_5 = { ...EARLY_5, price: { input: 10, output: 50, cacheRead: 1 } };
const FABLE_5_1 = { ...SERIES_5, price: { input: 10, output: 50, cacheRead: 0.25 } };
const FABLE_5_2 = { ...SERIES_5, price: { input: 8, output: 40, cacheRead: 0.2 } };

/**
 * Every model that the SDK lists, with prices and options as published in January 2027. Unconfirmed: the cache read
 * prices of Sonnet 5.5 and 5.6, Haiku 5.5 and Fable 5.2; the minimum prefix of the 5.6 models, Opus 4.7 and 4.8;
 * forced tools on Sonnet 5.6, Haiku 5.5 and Fable 5.2; and that Mythos 5.2 is priced like Fable 5.2.
 */
export const MODELS: Readonly<Record<string, ModelFacts>> = {
  'claude-opus-5-6': { ...SERIES_5_6, price: { input: 4, output: 20, cacheRead: 0.2 } },
  'claude-opus-5-5': { ...SERIES_5, price: { input: 4, output: 20, cacheRead: 0.2 }, defaultEffort: 'medium' },
  'claude-opus-5': {
    ...EARLY_5,
    price: OPUS_PRICE,
    thinkingTypes: ['adaptive', 'disabled'],
    maxEffortWithoutThinking: 'high',
  },
  'claude-opus-4-8': { ...SERIES_4, price: OPUS_PRICE, minCacheTokens: 1024 },
  'claude-opus-4-7': { ...SERIES_4, price: OPUS_PRICE, minCacheTokens: 2048 },
  'claude-opus-4-6': { ...SERIES_4_6, price: OPUS_PRICE, minCacheTokens: 4096 },
  'claude-opus-4-5': { ...SERIES_4_5, price: OPUS_PRICE },
  'claude-sonnet-5-6': { ...SERIES_5_6, price: { input: 2, output: 10, cacheRead: 0.2 } },
  'claude-sonnet-5-5': {
    ...SERIES_5,
    price: { input: 2, output: 10, cacheRead: 0.2 },
    thinkingTypes: ['adaptive', 'between_tools'],
    maxEffortWithoutThinking: 'high',
  },
  'claude-sonnet-5': {
    ...EARLY_5,
    price: { input: 2, output: 10, cacheRead: 0.2 },
    minCacheTokens: 1024,
    thinkingTypes: ['adaptive', 'disabled'],
  },
  'claude-sonnet-4-6': { ...SERIES_4_6, price: { input: 3, output: 15, cacheRead: 0.3 }, minCacheTokens: 1024 },
  'claude-haiku-5-5': {
    ...SERIES_5,
    price: { input: 0.1, output: 0.5, cacheRead: 0.01 },
    longPrompt: { tokens: 100_000, factor: 5 },
    defaultEffort: 'medium',
    thinkingTypes: ['adaptive', 'disabled'],
    maxEffortWithoutThinking: 'high',
    forcedTools: true,
  },
  'claude-haiku-4-5': { ...SERIES_4_5, price: { input: 1, output: 5, cacheRead: 0.1 }, defaultEffort: undefined },
  'claude-fable-5-2': FABLE_5_2,
  'claude-fable-5-1': FABLE_5_1,
  'claude-fable-5': FABLE_5,
  'claude-mythos-5-2': FABLE_5_2,
  'claude-mythos-5-1': FABLE_5_1,
  'claude-mythos-5': FABLE_5,
};

/** Finds the model's name inside a cloud's longer id, such as `us.anthropic.claude-haiku-4-5-20251001-v1:0`. */
const BARE_NAME = /claude-[a-z]+(?:-\d{1,2}(?!\d))+/;

/** Anthropic's own name for a model, given a dated name or a cloud's. Any other name is returned as it is. */
export const plainName = (model: string): string => BARE_NAME.exec(model)?.[0] ?? model;

/** Undefined for a model that is not in the table. It may still exist: only the API can say. */
export function modelFacts(model: string): ModelFacts | undefined {
  const name = plainName(model);
  return Object.hasOwn(MODELS, name) ? MODELS[name] : undefined;
}
