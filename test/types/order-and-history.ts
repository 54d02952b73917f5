// Compiled and never run: the order of options, the types of `history`, and those of Standard Schemas.
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import { callsOf, defineExecutor, definePipeline, publish, Type } from 'intentgate';
import * as v from 'valibot';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';

const base = { name: 'types', model: 'claude-opus-5', instructions: '.', sources: [], mode: 'converse' } as const;
const common = { description: '.', effect: 'read', allow: () => true } as const;
const item = Type.Object({ order_id: Type.String() });
const decision = Type.Object({ cents: Type.Integer() });
const lookUp = { ...common, name: 'look_up', input: item, result: Type.Object({ paid: Type.Integer() }) } as const;

// Everything that depends on another option stands above it.
const upsideDown = definePipeline({
  ...base,
  escalate: { model: 'claude-opus-5', when: ({ context }) => context.paid > 0 },
  act: ({ decision, context }) => [{ tool: 'refund', input: { cents: Math.min(decision.cents, context.paid) } }],
  rule: ({ decision, history }) => (expectTypeOf(decision.cents).toEqualTypeOf<number>(), history.length > 0),
  tools: (tool) => [
    tool({
      ...common,
      name: 'refund',
      rule: ({ input, item, context }) => (
        expectTypeOf(item.order_id).toEqualTypeOf<string>(),
        input.cents <= context.paid
      ),
      input: decision,
    }),
  ],
  context: async ({ item }) => ({ paid: item.order_id.length }),
  prompt: (_, context) => (expectTypeOf(context).toEqualTypeOf<{ paid: number }>(), '.'),
  decision,
  item,
});
defineExecutor(upsideDown, { refund: { run: ({ input }) => expectTypeOf(input).toEqualTypeOf<{ cents: number }>() } });

definePipeline({
  ...base,
  item,
  decision,
  // @ts-expect-error: the call is checked, although the tools come later.
  act: ({ decision }) => [{ tool: 'look_up', input: decision }],
  tools: (tool) => [tool(lookUp)],
});

definePipeline({
  ...base,
  item,
  decision,
  // @ts-expect-error: there is no context.
  rule: ({ context }) => context.paid > 0,
});

// @ts-expect-error: there is no such option.
definePipeline({ ...base, item, atempts: 2 });

definePipeline({
  ...base,
  item,
  decision,
  context: ({ item }) => item.order_id.length,
  tools: (tool) => [
    tool(lookUp),
    tool({
      ...common,
      name: 'refund',
      input: decision,
      allow: ({ history }) => callsOf(history, 'refund').every(({ input }) => input.cents < 100),
      rule: ({ history, context }) => {
        expectTypeOf(context).toEqualTypeOf<number>();
        expectTypeOf(callsOf(history, 'refund')[0]?.input).toEqualTypeOf<{ cents: number } | undefined>();
        expectTypeOf(callsOf(history, lookUp)[0]?.result).toEqualTypeOf<{ paid: number } | undefined>();
        // @ts-expect-error: a misspelt name would match no call.
        callsOf(history, 'refunds');
        return history.some((call) => call.tool === 'look_up');
      },
    }),
  ],
  rule: ({ history }) =>
    history.every((call) => {
      if (call.tool === 'look_up') expectTypeOf(call.result).toEqualTypeOf<{ paid: number } | undefined>();
      else expectTypeOf(call.input).toEqualTypeOf<{ cents: number }>();
      return true;
    }),
  act: ({ history }) => callsOf(history, 'refund').map(({ tool, input }) => ({ tool, input })),
});

const standard = definePipeline({
  ...base,
  item: z.object({ at: z.iso.datetime().transform((text) => new Date(text)) }),
  id: ({ at }) => (expectTypeOf(at).toEqualTypeOf<Date>(), at.getTime()),
  decision: type({ action: "'refund' | 'decline'" }),
  tools: (tool) => [
    tool({
      ...common,
      name: 'refund',
      input: toStandardJsonSchema(v.object({ cents: v.optional(v.number(), 1) })),
      result: z.object({ fee: z.number().default(0) }),
      allow: ({ input }) => (expectTypeOf(input).toEqualTypeOf<{ cents: number }>(), true),
    }),
  ],
  act: ({ decision }) => (
    expectTypeOf(decision.action).toEqualTypeOf<'refund' | 'decline'>(),
    [{ tool: 'refund', input: {} }]
  ),
});
defineExecutor(standard, {
  refund: {
    run: () => ({}),
    compensate: ({ result }) => expectTypeOf(result).toEqualTypeOf<{ fee: number } | undefined>(),
  },
});
await publish(standard, [{ at: '2026-01-02T03:04:05Z' }]);
// @ts-expect-error: an item is published as it is before its transform.
await publish(standard, [{ at: new Date() }]);
