import { costOfAnswer } from '../cost.ts';
import type { Charge } from '../model.ts';
import { modelFacts } from '../models.ts';
import type { Pipeline } from '../pipeline/index.ts';
import type { PipelineModel } from '../pipeline/models.ts';
import { prefixTokens } from '../tokens.ts';

/** What an estimate must assume, because only real items and answers show it. */
export interface Workload {
  /** Of the item's prompt, and of each turn's results in a conversation. */
  itemTokens: number;
  /** Of each answer, thinking included. */
  answerTokens: number;
  turns: number;
}

export interface Estimate extends Workload {
  prefixTokens: number;
  /** US dollars for 1,000 items, or null if a model's price is not known. */
  ways: { way: string; dollars: number | null }[];
}

const ITEMS = 1000;
const TYPICAL: Workload = { itemTokens: 500, answerTokens: 300, turns: 3 };
/** The range of cache hits that the API's documentation gives for batches. */
const BATCH_HIT_RATES = [0.98, 0.3];
const ESCALATED_SHARE = 0.2;

/** How the first request of an item finds the prefix. `hits` is the share that read it, and the rest write it. */
type Way = { batch?: true; hits?: number };

/** What 1,000 items would cost by each way of asking, if every first answer passed the gate. */
export function estimateCosts(pipeline: Pipeline, given: Partial<Workload> = {}): Estimate {
  const { itemTokens = TYPICAL.itemTokens, answerTokens = TYPICAL.answerTokens, turns = TYPICAL.turns } = given;
  const workload = { itemTokens, answerTokens, turns: pipeline.flow.awaitsResults ? turns : 1 };
  const { model, escalate, fallback } = pipeline.models;
  const cost = (each: PipelineModel, way: Way, load = workload) => ITEMS * costOfItem(pipeline, each, load, way);
  const realTime = cost(model, { hits: 1 });
  const isCached = prefixTokens(model.prefix()) >= leastCached(model);

  const ways: [string, number][] = [['real time', realTime]];
  if (isCached) {
    ways.push(['real time, items over 5 minutes apart', cost(model, { hits: 0 })]);
    for (const hits of BATCH_HIT_RATES)
      ways.push([`batch, ${100 * hits}% cache hits`, cost(model, { batch: true, hits })]);
  }
  ways.push([isCached ? 'batch, without the cache' : 'batch', cost(model, { batch: true })]);
  if (escalate) {
    // Only the turn that escalates is asked again, which in a conversation is usually the last.
    const again = cost(
      escalate,
      { hits: 1 },
      { ...workload, turns: 1, itemTokens: lengthAt(workload, workload.turns) },
    );
    ways.push([`real time, a fifth escalated to ${escalate.name}`, realTime + ESCALATED_SHARE * again]);
    ways.push([`real time, ${escalate.name} alone`, cost(escalate, { hits: 1 })]);
  }
  if (fallback) ways.push([`real time, on the fallback ${fallback.name}`, cost(fallback, { hits: 1 })]);
  return {
    ...workload,
    prefixTokens: prefixTokens(model.prefix()),
    ways: ways.map(([way, dollars]) => ({ way, dollars: Number.isNaN(dollars) ? null : dollars })),
  };
}

const leastCached = ({ name }: PipelineModel) => modelFacts(name)?.minCacheTokens ?? 0;

/** The tokens of the messages in a conversation's request, counted from 1. */
const lengthAt = ({ itemTokens, answerTokens }: Workload, turn: number) =>
  turn * (itemTokens + answerTokens) - answerTokens;

/** It is NaN if the price is not known. */
function costOfItem(pipeline: Pipeline, model: PipelineModel, workload: Workload, { batch, hits }: Way): number {
  const prefix = prefixTokens(model.prefix());
  const cacheable = (tokens: number) => (tokens >= leastCached(model) ? tokens : 0);
  let [dollars, cached] = [0, cacheable(prefix)];
  for (let turn = 1; turn <= workload.turns; turn++) {
    const whole = prefix + lengthAt(workload, turn);
    const isBatched = batch && turn === 1;
    const usesCache = turn > 1 || hits !== undefined;
    const cacheReadTokens = usesCache ? cached * (turn === 1 ? (hits ?? 0) : 1) : 0;
    // Each turn of a conversation but the last is written to the cache, for the next to read.
    if (turn < workload.turns && !isBatched) cached = cacheable(whole);
    const cacheWriteTokens = usesCache ? cached - cacheReadTokens : 0;
    const inputTokens = whole - cacheReadTokens - cacheWriteTokens;
    const charge: Charge = {
      model: model.name,
      role: model.role === 'model' ? undefined : model.role,
      usage: { inputTokens, outputTokens: workload.answerTokens, cacheReadTokens, cacheWriteTokens },
      ...(isBatched && { batch, hourWriteTokens: cacheWriteTokens }),
      ...(model.request.inferenceGeo === 'us' && { usOnly: true }),
    };
    dollars += costOfAnswer(pipeline, charge) ?? NaN;
  }
  return dollars;
}
