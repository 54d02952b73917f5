import { defineExecutor, ToolError, Unavailable } from 'intentgate';
import pipeline from './pipeline.js';
import { post } from './post.js';

const ask =
  (action) =>
  async ({ input, intent, idempotencyKey, signal, undoes }) => {
    const request = { action, tool: intent.tool, input, intentId: undoes?.intentId ?? intent.id, idempotencyKey };
    const { status, body } = await post(process.env.CHAOS_TARGET, request, signal);
    if (status === 503) throw new Unavailable(`no service for ${input.ref}`);
    if (status === 402) throw new ToolError('declined');
    return status === 404 ? undefined : body;
  };

const write = { run: ask('write'), compensate: ask('undo'), timeoutMs: 4000 };

export default defineExecutor(
  pipeline,
  {
    pay: write,
    grant: write,
    ship: { ...write, reconcile: ask('find') },
    credit: { ...write, retrySafe: true },
    look_up: { run: ask('read'), timeoutMs: 4000 },
  },
  { group: process.env.CHAOS_GROUP },
);
