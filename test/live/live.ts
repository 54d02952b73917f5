import { definePipeline } from '../../app/index.ts';
import { tryPipeline } from '../../app/testing.ts';
import { support, ticket } from '../support/support-pipeline.ts';

// The live tests check that the API accepts the product's requests and that the gate can read its answers. They cost cents.
export const model = process.env.LIVE_MODEL ?? 'claude-opus-5-5';
export const instructions =
  'Refund 500 cents of the ticket’s order, using tools if you have any. Keep every reason to five words.';
const results = { look_up_order: () => ({ total_cents: 500 }), refund_order: () => ({ refund_id: 'R1' }) };

export function live(changes, items = [ticket(1)]) {
  const pipeline = definePipeline({ ...support('live'), model, instructions, concurrency: 1, ...changes });
  return tryPipeline(pipeline, items, { env: process.env, results: pipeline.flow.awaitsResults ? results : {} });
}
