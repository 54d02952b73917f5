import { valueAt } from '../json.ts';
import { batchedSources } from '../pipeline/batched.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { refusal, type Finding } from './finding.ts';

const STALE_CONTEXT = 'a batch is written hours ahead, so context would be out of date: remove batch or context';
const NOT_ELIGIBLE = 'Message Batches are not eligible under HIPAA: remove batch';
const NO_BATCHES = 'the client has no Message Batches, as on Bedrock, Vertex and Foundry: remove batch';

/** Finds what rules out Message Batches for a source that asks for them. */
export function batchFindings({ definition }: Pipeline): Finding[] {
  const { context, compliance, client } = definition;
  const lacksBatches = client && typeof valueAt(client, ['messages', 'batches', 'create']) !== 'function';
  return batchedSources(definition).flatMap(({ topic }) => [
    ...(context ? [refusal('option', `source ${topic}`, STALE_CONTEXT)] : []),
    ...(compliance === 'hipaa' ? [refusal('not_eligible', `source ${topic}`, NOT_ELIGIBLE)] : []),
    ...(lacksBatches ? [refusal('option', `source ${topic}`, NO_BATCHES)] : []),
  ]);
}
