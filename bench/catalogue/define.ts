import { definePipeline, fromMcp, Type, type McpTool } from '../../app/index.ts';

const LOADED_TOOLS = 4;

/** The instructions are long enough for the prompt to be cached, however few tools there are. */
const INSTRUCTIONS =
  'Find the tool that serves the request, and call it with the values that the request gives. '.repeat(30);

/** The first few tools are in the prompt and the rest behind tool search. One in ten counts as a write. */
export function cataloguePipeline(name: string, listed: readonly McpTool[], onCall = () => {}) {
  return definePipeline({
    name,
    model: 'claude-opus-5',
    mode: 'call',
    sources: [{ topic: `${name}.items`, principal: { id: 'catalogue', scopes: [] } }],
    item: Type.Object({ case: Type.String(), request: Type.String() }),
    id: (item) => item.case,
    instructions: INSTRUCTIONS,
    tools: (tool) =>
      listed.map((each, index) =>
        tool({
          ...fromMcp(each),
          effect: index % 10 === 9 ? 'write' : 'read',
          allow: () => {
            onCall();
            return true;
          },
          defer: index >= LOADED_TOOLS,
        }),
      ),
  });
}
