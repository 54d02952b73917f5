import type { Pipeline } from './index.ts';

/** Redis may have forgotten whatever happened before this time. */
export const windowStart = ({ settings }: Pipeline): number => Date.now() - settings.dedupeWindowMs;
