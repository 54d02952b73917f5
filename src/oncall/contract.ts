import { describeContract } from '../core/pipeline/contract-text.ts';
import { findContracts } from '../state/contracts.ts';
import type { Runtime } from '../state/runtime.ts';
import { DeskError, invalid } from './refusals.ts';
import type { ContractDetail } from './story-api.ts';

export async function showContract(runtime: Runtime, start: string): Promise<ContractDetail> {
  if (!/^[0-9a-f]{6,16}$/.test(start)) {
    throw invalid('A contract is 16 hex digits, and its first six or more will do. Copy one from a hold or an item.');
  }
  const { pipeline } = runtime;
  const hash = pipeline.contract();
  const [published, other] = await findContracts(runtime, start);
  if (other) throw invalid(`Several contracts begin with ${start}. Give more of the hash.`);
  if (published) return { ...published, isCurrent: published.hash === hash };
  if (hash.startsWith(start)) return { hash, isCurrent: true, ...describeContract(pipeline) };
  throw new DeskError('not_found', `No decider has published contract ${start}, and this pipeline’s is ${hash}.`);
}
