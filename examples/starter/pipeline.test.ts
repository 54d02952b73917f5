import { checkPipeline, reply, tryPipeline } from 'intentgate/testing';
import { expect, test } from 'vitest';
import executor from './executor.ts';
import pipeline from './pipeline.ts';

// A simulator plays the model, so these tests need no key, Kafka or Redis. They test the gate, and not the prompt.

const ticket = { ticket_id: 'T1', order_id: 'A101', paid_cents: 20_000, text: 'It arrived broken.' };
const refund = (cents: number) => reply.decision({ action: 'refund', cents, reason: 'It arrived broken.' });

test('the pipeline passes its check', () => {
  expect(checkPipeline(pipeline).refusals).toEqual([]);
});

test('a small refund becomes an intent', async () => {
  const { items } = await tryPipeline(pipeline, [ticket], { script: () => refund(2400) });
  expect(items).toMatchObject([
    { outcome: 'accepted', calls: [{ tool: 'refund_order', input: { order_id: 'A101', cents: 2400 } }] },
  ]);
});

test('an order is refunded once, however many tickets ask', async () => {
  const tickets = [ticket, { ...ticket, ticket_id: 'T2' }];
  const { items } = await tryPipeline(pipeline, tickets, { script: () => refund(2400), executor });
  expect(items).toMatchObject([
    { executed: [{ status: 'ok', duplicate: false }] },
    { executed: [{ duplicate: true }] },
  ]);
});

test('a large refund waits for a person', async () => {
  const { items } = await tryPipeline(pipeline, [ticket], { script: () => refund(20_000) });
  expect(items).toMatchObject([{ outcome: 'held', code: 'needs_approval', calls: [] }]);
});

test('a refund of more than was paid is never published', async () => {
  const { items } = await tryPipeline(pipeline, [ticket], { script: () => refund(90_000) });
  expect(items).toMatchObject([{ outcome: 'dead_letter', code: 'rule_failed', calls: [] }]);
});
