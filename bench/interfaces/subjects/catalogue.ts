import { definePipeline, Type } from 'intentgate';

const LOADED_TOOLS = 4;

/** `TOOLS` tools, each with a schema of its own, and most behind tool search. */
export default definePipeline({
  name: 'catalogue',
  model: 'claude-opus-5',
  mode: 'call',
  sources: [{ topic: 'catalogue.items', principal: { id: 'helpdesk', scopes: [] } }],
  item: Type.Object({ request: Type.String() }),
  instructions: 'Find the tool that serves the request, and call it.',
  tools: (tool) =>
    Array.from({ length: Number(process.env.TOOLS) }, (_, index) =>
      tool({
        name: `search_store_${index}`,
        description: `Search the stock of store ${index} by words, price and state.`,
        input: Type.Object({
          words: Type.Array(Type.String({ maxLength: 40 }), { minItems: 1 }),
          cents: Type.Object({ least: Type.Integer({ minimum: 0 }), most: Type.Integer({ maximum: 1000 + index }) }),
          state: Type.Union([Type.Literal('new'), Type.Literal('used')]),
        }),
        effect: 'read',
        allow: () => true,
        defer: index >= LOADED_TOOLS,
      }),
    ),
});
