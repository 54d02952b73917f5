import { defineExecutor, ToolError } from 'intentgate';
import pipeline from './pipeline.ts';
import { addRefund, findOrder, findRefund, removeRefund } from './shop.ts';

/** A `ToolError` says that nothing happened. The model reads its message. */
function demandOrder(orderId: string) {
  const order = findOrder(orderId);
  if (!order) throw new ToolError('There is no such order.');
  return order;
}

export default defineExecutor(pipeline, {
  look_up_order: { run: ({ input }) => demandOrder(input.order_id) },

  refund_order: {
    run({ input, idempotencyKey }) {
      const order = demandOrder(input.order_id);
      if (order.refunded_cents > 0) throw new ToolError('The order has already had its refund.');
      if (input.cents > order.paid_cents) throw new ToolError(`Only ${order.paid_cents} cents were paid.`);
      return { refund_id: addRefund({ ...input, idempotency_key: idempotencyKey }).refund_id };
    },
    reconcile({ input, idempotencyKey }) {
      const refund = findRefund(input.order_id);
      return refund?.idempotency_key === idempotencyKey ? { refund_id: refund.refund_id } : undefined;
    },
    compensate: ({ input }) => removeRefund(input.order_id),
  },
});
