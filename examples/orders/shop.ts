// Stands in for a shop's database: three orders, and a file for each refund in ORDERS_DIR.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Static } from 'intentgate';
import type { Order } from './pipeline.ts';

interface Refund {
  refund_id: string;
  order_id: string;
  cents: number;
  idempotency_key: string;
}

const ORDERS = new Map<string, Omit<Static<typeof Order>, 'refunded_cents'>>([
  ['A100', { status: 'delivered', paid_cents: 2400 }],
  ['A101', { status: 'shipped', paid_cents: 5900 }],
  ['A102', { status: 'delivered', paid_cents: 18_000 }],
]);

const folder = process.env.ORDERS_DIR ?? 'refunds';

/** An order's id comes from the model, so it is never used as a path. */
const fileOf = (orderId: string) =>
  join(folder, `${createHash('sha256').update(orderId).digest('hex').slice(0, 16)}.json`);

export function findRefund(orderId: string): Refund | undefined {
  return existsSync(fileOf(orderId)) ? JSON.parse(readFileSync(fileOf(orderId), 'utf8')) : undefined;
}

export function findOrder(orderId: string): Static<typeof Order> | undefined {
  const order = ORDERS.get(orderId);
  return order && { ...order, refunded_cents: findRefund(orderId)?.cents ?? 0 };
}

/** Writes the file atomically, so that a crash cannot leave half a refund. */
export function addRefund(facts: Omit<Refund, 'refund_id'>): Refund {
  const refund = { refund_id: randomUUID(), ...facts };
  const draft = join(folder, `${refund.refund_id}.draft`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(draft, JSON.stringify(refund), { flush: true });
  renameSync(draft, fileOf(facts.order_id));
  return refund;
}

export function removeRefund(orderId: string): void {
  rmSync(fileOf(orderId), { force: true });
}
