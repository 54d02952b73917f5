import type { Batch, BatchEnding } from '../../schemas/batch.ts';
import type { Usage } from '../../schemas/index.ts';
import { costOfAnswer } from './cost.ts';
import type { Charge } from './model.ts';
import type { Pipeline } from './pipeline/index.ts';

export type EndedBatch = Batch & { ending: BatchEnding };

/** How the next items get their first answers. A trial is a small batch, whose cost decides the plan for the rest. */
export type Plan = { realTime: string } | { realTime?: undefined; cached: boolean; isTrial: boolean };

/** The mean cost of an answer by each way of asking, in US dollars. */
export interface Costs {
  batch: number;
  batchWithoutCache: number;
  realTime: number;
}

/** Fewer answers than this say too little about the cache. */
const LEAST_SAMPLE = 100;
/** After a measurement that spoke against the cache, it gets another trial this much later. */
const RETRY_CACHE_MS = 6 * 3_600_000;
const REAL_TIME_CACHE_MS = 300_000;
/** Only the proportions of the prices matter here, so a model without a price borrows this one's. */
const TYPICAL_MODEL = 'claude-sonnet-5';

/**
 * Chooses the cheapest way to ask, from the batches that have ended, oldest first. A batch costs half, but its requests
 * find the prefix in the cache only by luck, and each miss pays twice the price of input to write it again. So a batch
 * may be cheaper without the cache, and with a long prefix real time may be cheaper than either.
 */
export function choosePlan(pipeline: Pipeline, ended: readonly EndedBatch[], now: number): Plan {
  const sample = latestSample(ended.filter(({ cached }) => cached));
  if (!sample) return { cached: true, isTrial: true };
  const { batch, batchWithoutCache, realTime } = meanCosts(pipeline, sample);
  if (batch <= Math.min(batchWithoutCache, realTime)) return { cached: true, isTrial: false };

  const retryAt = Date.parse((sample.at(-1) as EndedBatch).ending.time) + RETRY_CACHE_MS;
  if (now >= retryAt) return { cached: true, isTrial: true };
  if (batchWithoutCache <= realTime) return { cached: false, isTrial: false };
  const { cacheReadTokens, cacheWriteTokens } = meanUsage(sample);
  const hits = Math.round((100 * cacheReadTokens) / (cacheReadTokens + cacheWriteTokens));
  const measured = `Batches cost ${(batch / realTime).toFixed(2)} times as much as real time, with ${hits}% cache hits.`;
  return { realTime: `${measured} They are tried again at ${new Date(retryAt).toISOString()}.` };
}

/** The last batches, as few as have enough answers between them. */
export function latestSample(ended: readonly EndedBatch[]): EndedBatch[] | undefined {
  let answers = 0;
  const first = ended.findLastIndex(({ ending }) => (answers += ending.answers) >= LEAST_SAMPLE);
  return first < 0 ? undefined : ended.slice(first).filter(({ ending }) => ending.answers > 0);
}

/** What the answers of these batches cost, and would have cost in other ways. At least one must have an answer. */
export function meanCosts(pipeline: Pipeline, sample: readonly EndedBatch[]): Costs {
  const cost = (charge: Omit<Charge, 'model'>) =>
    costOfAnswer(pipeline, { model: pipeline.definition.model, ...charge }) ??
    (costOfAnswer(pipeline, { model: TYPICAL_MODEL, ...charge }) as number);
  const usage = meanUsage(sample);
  const prefixTokens = usage.cacheReadTokens + usage.cacheWriteTokens;
  const uncached = { ...usage, inputTokens: usage.inputTokens + prefixTokens, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const rewritten = (prefixTokens * coldStarts(sample)) / answersOf(sample);
  return {
    batch: cost({ usage, hourWriteTokens: usage.cacheWriteTokens, batch: true }),
    batchWithoutCache: cost({ usage: uncached, batch: true }),
    realTime: cost({ usage: { ...usage, cacheReadTokens: prefixTokens - rewritten, cacheWriteTokens: rewritten } }),
  };
}

/** How often real time would have found the cache expired, because no item had come for a while. */
function coldStarts(sample: readonly EndedBatch[]): number {
  const times = sample.map(({ since }) => Date.parse(since)).sort((a, b) => a - b);
  return times.filter((time, index) => time - (times[index - 1] ?? time) > REAL_TIME_CACHE_MS).length;
}

const answersOf = (sample: readonly EndedBatch[]) => sample.reduce((sum, { ending }) => sum + ending.answers, 0);

function meanUsage(sample: readonly EndedBatch[]): Usage {
  const answers = answersOf(sample);
  const mean = (field: keyof Usage) => sample.reduce((sum, { ending }) => sum + ending.usage[field], 0) / answers;
  return {
    inputTokens: mean('inputTokens'),
    outputTokens: mean('outputTokens'),
    cacheReadTokens: mean('cacheReadTokens'),
    cacheWriteTokens: mean('cacheWriteTokens'),
  };
}

/** Dense JSON has about this many bytes to a token, and prose has more. */
const BYTES_PER_TOKEN = 3;
const GUESSED_OUTPUT_TOKENS = 1000;
/** The next answers may be longer than the last ones, or find the cache less often. */
const ESTIMATE_MARGIN = 1.25;

/**
 * What to count towards the spend cap for one request of this size. Until batches have been measured, it assumes that
 * no request finds the cache. It is `undefined` if the model's price is not known.
 */
export function estimateRequest(
  pipeline: Pipeline,
  ended: readonly EndedBatch[],
  { cached, prefixBytes, questionBytes }: { cached: boolean; prefixBytes: number; questionBytes: number },
): number | undefined {
  const sample = latestSample(ended.filter((batch) => batch.cached === cached));
  const measured = sample && meanUsage(sample);
  const [prefixTokens, questionTokens] = [prefixBytes / BYTES_PER_TOKEN, questionBytes / BYTES_PER_TOKEN];
  const usage: Usage = measured
    ? { ...measured, inputTokens: Math.max(measured.inputTokens, questionTokens) }
    : {
        inputTokens: questionTokens + (cached ? 0 : prefixTokens),
        outputTokens: Math.min(pipeline.settings.maxTokens, GUESSED_OUTPUT_TOKENS),
        cacheReadTokens: 0,
        cacheWriteTokens: cached ? prefixTokens : 0,
      };
  const { model } = pipeline.definition;
  const dollars = costOfAnswer(pipeline, { model, usage, hourWriteTokens: usage.cacheWriteTokens, batch: true });
  return dollars && dollars * ESTIMATE_MARGIN;
}
