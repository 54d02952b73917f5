import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, LOOPBACK } from '../../testing/stack/ports.ts';
import type { Effect } from './checker/evidence.ts';
import { seeded } from './random.ts';
import { MARKER } from './workload.ts';

export const DECLINED_CENTS = 13;

/** With no answer, the connection is cut. */
type Answer = [status: number, body?: object] | undefined;

async function serveJson<Body>(answer: (body: Body) => Answer | Promise<Answer>) {
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    json(request)
      .then((body) => answer(body as Body))
      .then(
        (said) => (said ? response.writeHead(said[0]).end(JSON.stringify(said[1] ?? {})) : response.destroy()),
        () => response.destroy(),
      );
  });
  const port = await freePort();
  await once(server.listen(port, LOOPBACK), 'listening');
  return { url: `http://${LOOPBACK}:${port}`, close: () => server.close().closeAllConnections() };
}

export type Target = Awaited<ReturnType<typeof startTarget>>;

/** The system that is written to. It records each write that it makes, and dedupes only those of `credit`. */
export async function startTarget(seed: number) {
  const random = seeded(seed, 'target');
  const effects: Effect[] = [];
  const reversals: Effect[] = [];
  const receipts = new Map<string, object>();
  const faults: { down?: boolean; downFor?: string; losingReplies?: boolean } = {};

  const server = await serveJson<Effect & { action: string }>(async ({ action, ...effect }) => {
    if (faults.down || faults.downFor === effect.tool) return [503];
    if (action === 'read') return [200, { owner: `${MARKER}-result` }];
    const known = receipts.get(effect.idempotencyKey);
    if (action === 'find') return [known ? 200 : 404, known];
    if (effect.input.cents === DECLINED_CENTS) return [402];
    if (known && action === 'write' && effect.tool === 'credit') return [200, known];

    const count = (action === 'undo' ? reversals : effects).push({ ...effect, at: Date.now() });
    const receipt = { receipt: `${MARKER}-receipt-${count}` };
    receipts.set(effect.idempotencyKey, receipt);
    await sleep(random.between(2, 30));
    return faults.losingReplies && random.next() < 0.1 ? undefined : [200, receipt];
  });
  return { ...server, effects, reversals, faults, hasMade: (idempotencyKey: string) => receipts.has(idempotencyKey) };
}

export type Database = Awaited<ReturnType<typeof startDatabase>>;

/** What the `allow` and `authenticate` hooks ask. A question that mentions `stuck` finds its row locked. */
export async function startDatabase() {
  const faults: { down?: 'errors' | 'resets'; stuck?: string } = {};
  const server = await serveJson<{ about: string }>(({ about }) => {
    if (faults.stuck && about.includes(faults.stuck)) return [423];
    if (faults.down === 'resets') return undefined;
    return faults.down ? [500] : [200, { limit: 1_000_000 }];
  });
  return { ...server, faults };
}
