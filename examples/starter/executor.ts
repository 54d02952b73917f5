import { defineExecutor } from 'intentgate';
import pipeline from './pipeline.ts';

// Deploy this apart from the decider, with the credentials that the decider must not have.
export default defineExecutor(pipeline, {
  refund_order: {
    // Call your payment provider here, and pass it the idempotency key.
    run: ({ input, idempotencyKey }) => {
      console.log(`Pretending to refund ${input.cents} cents (${idempotencyKey}).`);
      return { refund_id: `pretend-${idempotencyKey}` };
    },
  },
});
