import { defineExecutor, definePipeline, Type } from 'intentgate';

const pipeline = definePipeline({
  name: 'look-ups',
  model: 'claude-opus-5',
  mode: 'converse',
  maxTurns: 50,
  sources: [{ topic: 'look-ups.items', principal: { id: 'helpdesk', scopes: [] } }],
  item: Type.Object({ turns: Type.Integer() }),
  instructions: 'Read the order’s history, a page at a time.',
  tools: (tool) => [
    tool({
      name: 'read_page',
      description: 'Read a page of the order’s history.',
      input: Type.Object({ page: Type.Integer() }),
      result: Type.Object({ text: Type.String() }),
      effect: 'read',
      allow: () => true,
    }),
  ],
});

export default defineExecutor(pipeline, { read_page: { run: () => ({ text: 'It was sent on. '.repeat(64) }) } });
