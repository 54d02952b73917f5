import { describe, expect, test, vi } from 'vitest';
import { defineExecutor, definePipeline, ToolError, Unavailable } from '../../app/index.ts';
import { reply, tryPipeline } from '../../app/testing.ts';
import { callMode, converseMode, refundCall, support, ticket } from '../support/support-pipeline.ts';

const REFUND = { refund_id: 'R1' };

async function tried(handlers, { mode = callMode, items = [ticket(1)], ...options } = {}) {
  const { tools, ...definition } = definePipeline({ ...support('shop'), ...mode }).definition;
  const pipeline = definePipeline({
    ...definition,
    tools: (tool) => tools(tool).map((each) => ({ ...each, rule: undefined })),
  });
  const script = ({ item }) => reply.calls(refundCall(item.order_id));
  return (await tryPipeline(pipeline, items, { script, executor: defineExecutor(pipeline, handlers), ...options }))
    .items;
}

const failing = (error) => vi.fn(() => Promise.reject(error));

test('a write runs once for its key, whichever item asks, and another input conflicts', async () => {
  const run = vi.fn(() => REFUND);
  const items = await tried(
    { refund_order: { run } },
    {
      items: [1, 2, 3].map((id) => ticket(id)),
      script: ({ item }) => reply.calls(refundCall('O1', item.ticket_id === 'T3' ? 600 : 500)),
    },
  );
  expect(items.flatMap(({ executed }) => executed)).toMatchObject([
    { status: 'ok', result: REFUND, duplicate: false },
    { status: 'ok', result: REFUND, duplicate: true },
    { status: 'error', code: 'key_conflict' },
  ]);
  expect(run.mock.calls).toMatchObject([[{ input: { cents: 500 }, intent: { itemId: 'T1' } }]]);
});

test.each([
  [{ run: failing(new ToolError('No card.')) }, { status: 'error', code: 'tool_failed', message: 'No card.' }],
  [{ run: failing(new Error('reset')) }, { status: 'unknown', error: new Error('reset') }],
  [
    { run: failing(new Error('reset')), reconcile: () => REFUND },
    { status: 'ok', result: REFUND },
  ],
  [{ run: failing(new Unavailable('down')) }, { status: 'waiting' }],
  [{ run: vi.fn(() => REFUND).mockRejectedValueOnce(new Unavailable('down')) }, { status: 'ok' }],
  [{ run: () => ({}) }, { status: 'unknown', code: 'result_invalid' }],
])('a handler that fails ends as it would in an executor (%#)', async (handler, ending) => {
  expect((await tried({ refund_order: handler }))[0].executed).toMatchObject([ending]);
});

describe('after a crash', () => {
  test.each([
    ['after', {}, 'ok', 1],
    ['before', {}, 'unknown', 0],
    ['before', { retrySafe: true }, 'ok', 1],
    ['after', { reconcile: undefined }, 'unknown', 1],
  ])('%s the write, with %o, it is %s and ran %i times', async (crash, options, status, runs) => {
    const made = [];
    const run = ({ idempotencyKey }) => (made.push(idempotencyKey), REFUND);
    const reconcile = ({ idempotencyKey }) => (made.includes(idempotencyKey) ? REFUND : undefined);
    const [{ executed }] = await tried({ refund_order: { run, reconcile, ...options } }, { crash });
    expect([executed[0].status, made.length]).toEqual([status, runs]);
  });
});

test('undo compensates the writes, last first, and stops at a failure', async () => {
  const compensate = vi.fn(({ input }) =>
    input.order_id === 'O2' ? Promise.reject(new ToolError('Spent.')) : undefined,
  );
  const script = () => reply.calls(...['O1', 'O2', 'O3'].map((order) => refundCall(order)));
  const [{ executed, undone }] = await tried(
    { refund_order: { run: () => REFUND, compensate } },
    { script, undo: true },
  );
  expect(undone.map(({ input, status }) => `${input.order_id} ${status}`)).toEqual(['O3 ok', 'O2 error', 'O1 skipped']);
  expect(compensate.mock.calls[0]).toMatchObject([
    { result: REFUND, undoes: { idempotencyKey: executed[2].idempotencyKey } },
  ]);
});

test('a conversation is given the results of handlers and stand-ins, and stops at a tool with neither', async () => {
  const lookUp = { tool: 'look_up_order', input: { order_id: 'O1' } };
  const script = ({ turn, lastText }) => (turn === 0 ? reply.calls(lookUp, refundCall('O1')) : reply.text(lastText));
  const converse = (options) =>
    tried({ refund_order: { run: () => REFUND } }, { mode: converseMode, script, ...options });
  const [{ text }] = await converse({ results: { look_up_order: () => ({ total_cents: 900 }) } });
  expect(text).toBe('{"total_cents":900}\n{"refund_id":"R1"}');
  expect(await converse({})).toMatchObject([
    { outcome: 'unfinished', executed: [{ status: 'waiting' }, { status: 'waiting' }] },
  ]);
});

test.each([
  [{ executor: undefined, undo: true }, 'need an executor'],
  [{ executer: {} }, '"executer" is not an option'],
  [{ labels: [true] }, 'labels[0] must be text'],
])('%o is refused', async (options, message) => {
  await expect(tried({ refund_order: { run: () => REFUND } }, options)).rejects.toThrow(message);
});
