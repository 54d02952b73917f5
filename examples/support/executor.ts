import { randomUUID } from 'node:crypto';
import { appendFile, readFile } from 'node:fs/promises';
import { defineExecutor } from 'intentgate';
import pipeline from './pipeline.ts';

// The shop's ledger is a file with one line for each write. It does not dedupe, so a write that ran twice would show.
const ledger = () => process.env.REFUNDS_FILE ?? 'refunds.jsonl';

interface Entry {
  refund_id: string;
  order_id: string;
  /** The amount is negative when a refund is reversed. */
  cents: number;
  key: string;
}

const enter = (entry: Entry | { question: string }) =>
  appendFile(ledger(), `${JSON.stringify(entry)}\n`, { flush: true });

async function entries(): Promise<Entry[]> {
  const lines = (await readFile(ledger(), { encoding: 'utf8', flag: 'a+' })).split('\n');
  return lines.filter(Boolean).map((line) => JSON.parse(line) as Entry);
}

// Deploy this apart from the decider, with the credentials that the decider must not have.
export default defineExecutor(pipeline, {
  refund_order: {
    async run({ input, idempotencyKey }) {
      const refund_id = randomUUID();
      await enter({ refund_id, ...input, key: idempotencyKey });
      return { refund_id };
    },
    // After a crash in the middle of a write, the ledger says whether it happened.
    async reconcile({ idempotencyKey }) {
      const entry = (await entries()).findLast(({ key }) => key === idempotencyKey);
      return entry && entry.cents > 0 ? { refund_id: entry.refund_id } : undefined;
    },
    // `intentgate undo` calls this to reverse a refund.
    compensate: ({ input, intent }) =>
      enter({ refund_id: randomUUID(), order_id: input.order_id, cents: -input.cents, key: intent.idempotencyKey }),
  },
  forward_question: { run: ({ input }) => enter(input) },
});
