import { Type } from '@sinclair/typebox';
import { refundTool, support } from './support-pipeline.ts';

/** Text that only one kind of reader may see. Tests look for each where it must not be. */
export const MARKERS = {
  text: 'The chair arrived with a cracked leg',
  reason: 'it is over $100',
  answer: 'the leg is cracked through',
  card: 'card-4111-1111',
  handler: 'the ledger is locked',
};

const cents = { amount: ({ input }) => input.cents, windowMs: 86_400_000 };

export const SHOP = {
  attempts: 1,
  item: Type.Object({
    ...support('').item.properties,
    paid_cents: Type.Integer({ minimum: 0, title: 'Paid, in cents' }),
    card: Type.String(),
  }),
  show: ['ticket_id', 'paid_cents'],
  showApprovers: ['order_id', 'text'],
  tools: () => [
    {
      ...refundTool,
      rule: ({ input, item }) => input.cents <= item.paid_cents || 'refund no more than was paid',
      needsApproval: ({ input }) => input.cents > 10_000 && MARKERS.reason,
      limits: [
        { name: 'card', per: ({ item }) => item.card, max: 500_000, ...cents },
        { name: 'daily', max: 10_000_000, ...cents },
      ],
    },
  ],
};

/** A ticket that the model refunds in full. */
export const shopTicket = (id, paid_cents = 500, rest = {}) => {
  return { ticket_id: `T-${id}`, order_id: `O-${id}`, text: MARKERS.text, paid_cents, card: MARKERS.card, ...rest };
};
