import { Type } from '@sinclair/typebox';

export const refundTool = {
  name: 'refund_order',
  description: 'Refund part or all of an order.',
  input: Type.Object({ order_id: Type.String(), cents: Type.Integer({ minimum: 1 }) }),
  result: Type.Object({ refund_id: Type.String() }),
  effect: 'write',
  allow: ({ principal, input }) => principal.scopes.includes('refunds') && input.cents < 1_000_000,
  rule: ({ input, item }) => input.order_id === item.order_id || `use order ${item.order_id}, not ${input.order_id}`,
  needsApproval: ({ input }) => input.cents > 10_000,
  idempotencyKey: ({ input }) => input.order_id,
};

export const lookUpTool = {
  name: 'look_up_order',
  description: 'Read an order.',
  input: Type.Object({ order_id: Type.String() }),
  result: Type.Object({ total_cents: Type.Integer() }),
  effect: 'read',
  allow: () => true,
};

/** The definition that most tests start from. */
export const support = (name) => ({
  name,
  model: 'claude-opus-5',
  mode: 'decide',
  sources: [{ topic: `${name}.items`, principal: { id: 'helpdesk', scopes: ['refunds'] } }],
  item: Type.Object({ ticket_id: Type.String(), order_id: Type.String(), text: Type.String() }),
  id: (item) => item.ticket_id,
  instructions: 'Decide whether the ticket asks for a refund that the policy allows.',
  decision: Type.Object({
    action: Type.Union([Type.Literal('refund'), Type.Literal('decline'), Type.Literal('review')]),
    cents: Type.Integer({ minimum: 0 }),
    reason: Type.String({ maxLength: 60 }),
  }),
  tools: () => [refundTool],
  act: ({ item, decision }) => {
    if (decision.action === 'review') return 'review';
    return decision.action === 'decline'
      ? []
      : [{ tool: 'refund_order', input: { order_id: item.order_id, cents: decision.cents } }];
  },
});

/** Overrides that let the model call the tools itself. */
export const callMode = { mode: 'call', decision: undefined, act: undefined, tools: () => [refundTool, lookUpTool] };
export const converseMode = { ...callMode, mode: 'converse' };

export const ticket = (id, rest = {}) => ({
  ticket_id: `T${id}`,
  order_id: `O${id}`,
  text: 'It arrived broken.',
  ...rest,
});
export const refund = (cents = 500, rest = {}) => ({ action: 'refund', cents, reason: 'broken', ...rest });
export const refundCall = (order_id, cents = 500) => ({ tool: 'refund_order', input: { order_id, cents } });
