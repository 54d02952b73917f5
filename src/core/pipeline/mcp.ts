import { isObject } from '../json.ts';
import { demand } from './validate.ts';

/** One entry of an MCP server's `tools/list`. */
export interface McpTool {
  name: string;
  title?: string;
  description?: string;
  inputSchema: object;
  outputSchema?: object;
}

/**
 * The part of a tool that an MCP server describes: `tool({ ...fromMcp(listed), effect, allow })`.
 * The server's annotations cannot be verified, so `effect` and `allow` are left to the author.
 */
export function fromMcp(listed: McpTool): { name: string; description: string; input: object; result?: object } {
  const isListed = typeof listed?.name === 'string' && isObject(listed.inputSchema);
  demand(isListed, 'fromMcp', 'give one entry of the tools in a tools/list result, with a name and an inputSchema.');
  const { name, title, description, inputSchema, outputSchema } = listed;
  return { name, description: description ?? title ?? name, input: inputSchema, result: outputSchema ?? undefined };
}
