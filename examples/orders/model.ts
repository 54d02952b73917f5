// Plays the model for `intentgate simulate`. It follows the instructions by rote, and reads no ticket.
import type { Static } from 'intentgate';
import { reply, type Script } from 'intentgate/testing';
import type { Order, Ticket } from './pipeline.ts';

const script: Script<Static<typeof Ticket>> = ({ item, toolResults: [last] }) => {
  if (!item) return undefined;
  const { order_id } = item;
  if (!last) return reply.calls({ tool: 'look_up_order', input: { order_id } });
  if (last.isError) return reply.decision({ refunded: false, reply: `Sorry, we could not help. ${last.content}` });
  if (last.name === 'refund_order') return reply.decision({ refunded: true, reply: 'We have refunded your order.' });

  const order: Static<typeof Order> = JSON.parse(last.content);
  if (order.status === 'shipped') return reply.decision({ refunded: false, reply: 'Your order is on its way.' });
  if (order.refunded_cents > 0) return reply.decision({ refunded: false, reply: 'Your order was already refunded.' });
  return reply.calls({ tool: 'refund_order', input: { order_id, cents: order.paid_cents } });
};

export default script;
