import { definePipeline, Type } from 'intentgate';

export const Ticket = Type.Object({ ticket_id: Type.String(), order_id: Type.String(), text: Type.String() });

export const Order = Type.Object({
  status: Type.Union([Type.Literal('shipped'), Type.Literal('delivered')]),
  paid_cents: Type.Integer(),
  refunded_cents: Type.Integer(),
});

const name = process.env.PIPELINE_NAME ?? 'orders';

export default definePipeline({
  name,
  model: 'claude-opus-5-5',
  mode: 'converse',
  sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: ['orders', 'refunds'] } }],
  item: Ticket,
  id: (ticket) => ticket.ticket_id,
  show: ['ticket_id'],
  showApprovers: ['order_id', 'text'],
  instructions: `You answer support tickets for a shop. Look the order up first.
Refund a delivered order in full if it arrived damaged or wrong and has had no refund. Refund nothing else.
Then write a short reply to the customer. Say that money was refunded only if the refund succeeded.`,

  tools: (tool) => [
    tool({
      name: 'look_up_order',
      description: 'Read the status of an order, what was paid for it and what has been refunded.',
      input: Type.Object({ order_id: Type.String() }),
      result: Order,
      effect: 'read',
      allow: ({ principal }) => principal.scopes.includes('orders'),
      // A ticket's text can name any order. Only the one that the help desk attached may be read.
      rule: ({ input, item }) => input.order_id === item.order_id || 'use the order of the ticket',
    }),
    tool({
      name: 'refund_order',
      description: 'Refund part or all of an order. An order can be refunded once.',
      input: Type.Object({ order_id: Type.String(), cents: Type.Integer({ minimum: 1 }) }),
      result: Type.Object({ refund_id: Type.String() }),
      effect: 'write',
      allow: ({ principal }) => principal.scopes.includes('refunds'),
      rule: ({ input, item, history }) => {
        if (input.order_id !== item.order_id) return 'use the order of the ticket';
        return (
          history.some((call) => call.tool === 'look_up_order' && call.status === 'ok') || 'look the order up first'
        );
      },
      needsApproval: ({ input }) => input.cents > 10_000 && 'The refund is over $100.',
      idempotencyKey: ({ input }) => input.order_id,
    }),
  ],

  decision: Type.Object({ refunded: Type.Boolean(), reply: Type.String({ maxLength: 600 }) }),
  // The reply goes to a customer, so its claim is checked against what the executor reported.
  rule: ({ decision, history }) =>
    decision.refunded === history.some((call) => call.tool === 'refund_order' && call.status === 'ok') ||
    'refunded must say whether refund_order succeeded',
  maxTurns: 5,
});
