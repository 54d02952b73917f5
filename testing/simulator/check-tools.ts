import type Anthropic from '@anthropic-ai/sdk';
import { isObject } from '../../src/core/json.ts';
import { refuse, refuseExtraFields, words } from './api-error.ts';
import { isJsonSchema } from './json-schema.ts';
import { NOT_JSON_SCHEMA } from './schema-subset.ts';

export type SearchTool = Anthropic.ToolSearchToolRegex20251119 | Anthropic.ToolSearchToolBm25_20251119;
export type AnyTool = Anthropic.Tool | SearchTool;

const NAME = /^[a-zA-Z0-9_-]{1,64}$/;
const PROPERTY_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;
const SEARCH_TYPE = /^(tool_search_tool_(?:regex|bm25))(?:_20251119)?$/;
const MAX_DEFERRED = 10_000;
const FIELDS =
  words(`type name description input_schema strict defer_loading cache_control input_examples allowed_callers
  eager_input_streaming`);

export function isCustom(tool: AnyTool): tool is Anthropic.Tool {
  return (tool.type ?? 'custom') === 'custom';
}

/** Checks the rules that apply to every tool. `checkGrammar` checks those that apply only to strict tools. */
export function checkTools(value: unknown = []): AnyTool[] {
  if (!Array.isArray(value) || !value.every(isObject)) refuse('tools: Input should be a valid list of tools');
  const tools = value as unknown as AnyTool[];
  tools.forEach((tool, index) => {
    if (isCustom(tool)) checkCustomTool(tool, `tools.${index}.custom.`);
    else checkSearchTool(tool, `tools.${index}.`);
    if (tool.defer_loading && tool.cache_control) {
      refuse(`Tool '${tool.name}' cannot have both defer_loading=true and cache_control set`);
    }
  });
  if (new Set(tools.map((tool) => tool.name)).size < tools.length) refuse('tools: Tool names must be unique');
  const deferred = tools.filter((tool) => tool.defer_loading).length;
  if (deferred > MAX_DEFERRED) refuse(`tools: At most ${MAX_DEFERRED} tools may be deferred`);
  if (deferred > 0 && deferred === tools.length) {
    refuse('At least one tool must have defer_loading=false. All tools cannot be deferred');
  }
  return tools;
}

function checkSearchTool(tool: SearchTool, path: string): void {
  const name = SEARCH_TYPE.exec(tool.type)?.[1];
  if (!name) refuse(`${path}type: The simulator has no server tool but tool search`);
  if (tool.name !== name) refuse(`${path}name: Input should be '${name}'`);
}

function checkCustomTool(tool: Anthropic.Tool, path: string): void {
  refuseExtraFields(tool, FIELDS, path);
  if (typeof tool.name !== 'string' || !NAME.test(tool.name)) {
    refuse(`${path}name: String should match pattern '${NAME.source}'`);
  }
  const schema: unknown = tool.input_schema;
  if (!isObject(schema)) refuse(`${path}input_schema: Field required`);
  if (schema.type !== 'object') refuse(`${path}input_schema.type: Input should be 'object'`);
  if (!isJsonSchema(schema)) refuse(`${path}input_schema: ${NOT_JSON_SCHEMA}`);
  // The API checks the names of top-level properties only.
  if (!Object.keys(schema.properties ?? {}).every((name) => PROPERTY_NAME.test(name))) {
    refuse(`${path}input_schema.properties: Property keys should match pattern '${PROPERTY_NAME.source}'`);
  }
  if (schema.oneOf ?? schema.allOf ?? schema.anyOf) {
    refuse(`${path}input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`);
  }
}
