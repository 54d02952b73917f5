import { definePipeline, Type } from 'intentgate';

export default definePipeline({
  name: 'support',
  model: 'claude-opus-5-5',
  mode: 'decide',
  // Whoever may write to this topic acts as this principal.
  sources: [{ topic: 'support.items', principal: { id: 'helpdesk', scopes: ['refunds'] } }],
  // There is no `id`, so an item is known by its CloudEvents id, which `intentgate publish` derives from its content.
  item: Type.Object({
    ticket_id: Type.Optional(Type.String()),
    order_id: Type.Optional(Type.String()),
    paid_cents: Type.Optional(Type.Integer({ minimum: 0 })),
    text: Type.String({ minLength: 1 }),
  }),
  // Dead letters and approval requests show these fields, and hide the rest.
  show: ['ticket_id', 'paid_cents'],
  // People who approve refunds may also read these. They stay sealed, and each reading is recorded.
  showApprovers: ['order_id', 'text'],
  instructions: `Decide whether a support ticket asks for a refund that the policy allows.
- refund: the order arrived damaged or wrong, or never arrived. Refund what was paid.
- forward: the ticket asks a question, for the support team to answer.
- decline: the ticket asks for nothing, or the customer changed their mind about something used.
- review: a legal or safety matter, or a request for money back that names no order.
Unless you refund, give 0 cents.`,
  decision: Type.Object({
    action: Type.Union([
      Type.Literal('refund'),
      Type.Literal('forward'),
      Type.Literal('decline'),
      Type.Literal('review'),
    ]),
    cents: Type.Integer({ minimum: 0 }),
    reason: Type.String({ maxLength: 300, description: 'One sentence for the support team.' }),
  }),
  tools: (tool) => [
    tool({
      name: 'refund_order',
      description: 'Refund part or all of an order.',
      input: Type.Object({ order_id: Type.String(), cents: Type.Integer({ minimum: 1 }) }),
      result: Type.Object({ refund_id: Type.String() }),
      effect: 'write',
      // The helpdesk may not refund over $1,000, whatever a ticket or the model says.
      allow: ({ principal, input }) => principal.scopes.includes('refunds') && input.cents <= 100_000,
      rule: ({ input, item }) => input.cents <= (item.paid_cents ?? 0) || 'refund no more than was paid',
      needsApproval: ({ input }) => input.cents > 10_000 && 'The refund is over $100.',
      // An order is refunded only once, however many tickets ask for it.
      idempotencyKey: ({ input }) => input.order_id,
    }),
    tool({
      name: 'forward_question',
      description: 'Pass a question on to the support team.',
      input: Type.Object({ question: Type.String() }),
      effect: 'write',
      allow: ({ principal }) => principal.id === 'helpdesk',
    }),
  ],
  act: ({ item, decision }) => {
    if (decision.action === 'decline') return [];
    if (decision.action === 'forward') return [{ tool: 'forward_question', input: { question: item.text } }];
    if (decision.action === 'review' || !item.order_id) return 'review';
    return [{ tool: 'refund_order', input: { order_id: item.order_id, cents: decision.cents } }];
  },
});
