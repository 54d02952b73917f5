import { definePipeline, Type } from 'intentgate';

export default definePipeline({
  name: 'refunds',
  model: 'claude-opus-5-5',
  mode: 'decide',
  // Whoever may write to this topic acts as this principal.
  sources: [{ topic: 'refunds.items', principal: { id: 'helpdesk', scopes: ['refunds'] } }],
  item: Type.Object({
    ticket_id: Type.String(),
    order_id: Type.String(),
    paid_cents: Type.Integer({ minimum: 0 }),
    text: Type.String(),
  }),
  id: (item) => item.ticket_id,
  // Dead letters and approval requests show these fields, and hide the rest.
  show: ['ticket_id', 'paid_cents'],
  // People who approve refunds may also read these. They stay sealed, and each reading is recorded.
  showApprovers: ['order_id', 'text'],
  instructions: `Decide a support ticket of an online shop.
- refund: the order arrived damaged or wrong, or never arrived. Refund what was paid, or the affected part.
- decline: the ticket asks for no refund, or the customer only changed their mind about something used.
- review: anything else, such as a legal threat or too little to go on.
Unless you refund, give 0 cents.`,
  decision: Type.Object({
    action: Type.Union([Type.Literal('refund'), Type.Literal('decline'), Type.Literal('review')]),
    cents: Type.Integer({ minimum: 0 }),
    reason: Type.String({ maxLength: 200, description: 'One sentence for the support team.' }),
  }),
  tools: (tool) => [
    tool({
      name: 'refund_order',
      description: 'Refund part or all of an order.',
      input: Type.Object({ order_id: Type.String(), cents: Type.Integer({ minimum: 1 }) }),
      result: Type.Object({ refund_id: Type.String() }),
      effect: 'write',
      allow: ({ principal }) => principal.scopes.includes('refunds'),
      rule: ({ input, item }) => input.cents <= item.paid_cents || 'refund no more than was paid',
      needsApproval: ({ input }) => input.cents > 10_000 && 'The refund is over $100.',
      // However wrong the prompt is, at most $5,000 an hour is refunded without a person's approval.
      limits: [{ name: 'hourly', amount: ({ input }) => input.cents, max: 500_000, windowMs: 3_600_000 }],
      // An order is refunded only once, however many tickets ask for it.
      idempotencyKey: ({ input }) => input.order_id,
    }),
  ],
  act: ({ item, decision }) => {
    if (decision.action === 'review') return 'review';
    if (decision.action === 'decline') return [];
    return [{ tool: 'refund_order', input: { order_id: item.order_id, cents: decision.cents } }];
  },
});
