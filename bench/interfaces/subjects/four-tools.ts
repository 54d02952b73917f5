import { defineExecutor, definePipeline, Type, webhook } from 'intentgate';

export const TOOLS = ['ship', 'refund', 'credit', 'notify'];

export const fourTools = (name: string) =>
  definePipeline({
    name,
    model: 'claude-opus-5',
    mode: 'call',
    sources: [{ topic: `${name}.items`, principal: { id: 'shop', scopes: [] } }],
    item: Type.Object({}),
    instructions: 'Call the tool that the order needs.',
    tools: (tool) =>
      TOOLS.map((each) =>
        tool({
          name: each,
          description: `Makes one ${each} write.`,
          input: Type.Object({ order: Type.Integer() }),
          effect: 'write',
          allow: () => true,
        }),
      ),
  });

// The benchmark imports this file too, without the variables.
const { PIPELINE_NAME = 'four-tools', TARGET_URL = 'http://127.0.0.1' } = process.env;
const secret = `whsec_${Buffer.alloc(32).toString('base64')}`;

export default defineExecutor(
  fourTools(PIPELINE_NAME),
  Object.fromEntries(TOOLS.map((tool) => [tool, webhook({ url: `${TARGET_URL}/${tool}`, secret })])),
);
