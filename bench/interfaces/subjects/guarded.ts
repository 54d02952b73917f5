import { definePipeline, Type } from 'intentgate';

const HOUR = 3_600_000;
const customerOf = ({ item }: { item: { order: number } }) => item.order % 500;
const centsOf = ({ input }: { input: { cents: number } }) => input.cents;

/** Refunds with up to two limits: one for each of 500 customers, and one for all. Orders 3 to 23 need approval. */
export function guarded(name: string, limits: number) {
  return definePipeline({
    name,
    model: 'claude-opus-5-5',
    mode: 'decide',
    sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: [] } }],
    item: Type.Object({ ticket_id: Type.String(), order: Type.Integer(), text: Type.String() }),
    id: (item) => item.ticket_id,
    instructions: 'Decide how much of the order to refund.',
    decision: Type.Object({ cents: Type.Integer({ minimum: 1 }) }),
    tools: (tool) => [
      tool({
        name: 'refund_order',
        description: 'Refund part or all of an order.',
        input: Type.Object({ order: Type.Integer(), cents: Type.Integer({ minimum: 1 }) }),
        effect: 'write',
        allow: () => true,
        needsApproval: ({ input }) => input.order >= 3 && input.order <= 23,
        limits: [
          ...(limits > 0 ? [{ name: 'customer-day', per: customerOf, max: 1000, windowMs: 24 * HOUR }] : []),
          ...(limits > 1 ? [{ name: 'hourly', amount: centsOf, max: 1e9, windowMs: HOUR }] : []),
        ],
      }),
    ],
    act: ({ item, decision }) => [{ tool: 'refund_order', input: { order: item.order, cents: decision.cents } }],
  });
}

export default guarded(process.env.PIPELINE_NAME ?? 'guarded', Number(process.env.PIPELINE_LIMITS ?? 2));
