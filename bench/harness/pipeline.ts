import { definePipeline, Type } from '../../app/index.ts';
import { IN_FLIGHT } from './workload.ts';

const POLICY = Array.from(
  { length: 24 },
  (_, index) =>
    `${index + 1}. Goods of class ${index + 1} that arrive damaged, late or incomplete are refunded in full within ` +
    `${14 + index} days of delivery, and in part after that.`,
).join('\n');

/** The pipeline has 3 KB of instructions and every hook of a write. Each item gives an intent and a decision. */
export function refunds(name: string) {
  return definePipeline({
    name,
    model: 'claude-opus-5',
    mode: 'decide',
    concurrency: IN_FLIGHT,
    sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: ['refunds'] } }],
    item: Type.Object({
      ticket_id: Type.String(),
      order_id: Type.String(),
      text: Type.String(),
      answer_ms: Type.Integer(),
    }),
    id: (item) => item.ticket_id,
    show: ['ticket_id'],
    instructions: `Decide whether the ticket asks for a refund that the policy allows.\n${POLICY}`,
    decision: Type.Object({
      action: Type.Union([Type.Literal('refund'), Type.Literal('decline')]),
      cents: Type.Integer({ minimum: 0 }),
      reason: Type.String({ maxLength: 300 }),
    }),
    tools: (tool) => [
      tool({
        name: 'refund_order',
        description: 'Refund part or all of an order.',
        input: Type.Object({ order_id: Type.String(), cents: Type.Integer({ minimum: 1 }) }),
        effect: 'write',
        allow: ({ principal }) => principal.scopes.includes('refunds'),
        rule: ({ input, item }) => input.order_id === item.order_id || 'use the order of the ticket',
        needsApproval: ({ input }) => input.cents > 10_000,
        idempotencyKey: ({ input }) => input.order_id,
      }),
    ],
    act: ({ item, decision }) =>
      decision.action === 'decline'
        ? []
        : [{ tool: 'refund_order', input: { order_id: item.order_id, cents: decision.cents } }],
  });
}

export default refunds(process.env.PIPELINE_NAME ?? 'bench');
