import type Anthropic from '@anthropic-ai/sdk';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import type { ModelFacts } from '../../src/core/models.ts';
import { refuse } from './api-error.ts';
import { checkContent } from './check-messages.ts';
import { checkOptions, findModel, forcesTool } from './check-options.ts';
import { checkTools, isCustom, type SearchTool } from './check-tools.ts';
import { checkGrammar } from './grammar.ts';
import type { Schema } from './json-schema.ts';
import { extend, type Position, type PromptStart } from './prompt-cache.ts';
import type { Block, Body } from './request.ts';
import { blockIdentity, blockTokens, digest, tokensOf } from './tokens.ts';

/** What the simulator derives, once, from the part of a request that is the same for every item. */
export interface Prefix extends PromptStart {
  thinks: boolean;
  /** The schema that answers should fit, whether the request enforces it or only states it. */
  format?: Schema;
  /** The tools that the model may call. */
  callable: Anthropic.Tool[];
  toolNames: Set<string>;
  searchTool?: SearchTool['name'];
  grammarKey?: string;
  /** A hash of the model, loaded tools and system prompt. Thinking signatures use it to detect changes to them. */
  contextKey: string;
}

/** Checks the prefix as the API does, and throws its error if the prefix is invalid. */
export function analysePrefix(body: Body, deferredToolsCount: boolean): Prefix {
  const facts = findModel(body.model);
  const tools = checkTools(body.tools);
  checkOptions(body, facts);
  const system = body.system === undefined || body.system === '' ? [] : checkContent(body.system, 'system');
  if (!system.every((block) => block.type === 'text')) refuse("system: Input should be blocks of type 'text'");
  const format = body.output_config?.format ?? undefined;
  const grammarKey = checkGrammar(format, tools, { deferredToolsCount, allowUnknownKeywords: !facts.strictSchemas });

  const positions: Position[] = [];
  let last: Position = { key: digest(body.model), tokens: 0 };
  for (const { cache_control, ...tool } of tools.filter((each) => !each.defer_loading)) {
    positions.push((last = extend(last, stringifyJson(tool), tokensOf(tool), cache_control)));
  }
  const contextKey = digest(last.key + system.map(blockIdentity).join());
  // The API adds its own system prompt to describe the output format, so the format affects tokens and caching.
  if (format) last = extend(last, stringifyJson(format), tokensOf(format.schema));
  for (const block of system) {
    positions.push((last = extend(last, blockIdentity(block), blockTokens(block), block.cache_control)));
  }

  const searchTool = tools.find((tool): tool is SearchTool => !isCustom(tool))?.name;
  const custom = tools.filter(isCustom);
  return {
    facts,
    thinks: thinks(body, facts),
    format: format?.schema ?? schemaIn(system),
    callable: custom.filter((tool) => mayCall(tool, body.tool_choice, searchTool !== undefined)),
    toolNames: new Set(tools.map((tool) => tool.name)),
    deferredTokens: new Map(custom.filter((tool) => tool.defer_loading).map((tool) => [tool.name, tokensOf(tool)])),
    searchTool,
    grammarKey,
    positions,
    breakpoints: positions.flatMap((position, index) => (position.ttl ? [index] : [])),
    end: extend(last, stringifyJson([body.tool_choice, body.thinking, body.output_config?.effort]), 0),
    contextKey,
  };
}

/** The schema that intentgate puts into the instructions when the API will not take it as the format. */
function schemaIn(system: Block[]): Schema | undefined {
  const last = system.at(-1);
  const json = last?.type === 'text' ? /\n<schema>\n(.*)\n<\/schema>$/.exec(last.text)?.[1] : undefined;
  try {
    return json === undefined ? undefined : (parseJson(json) as Schema);
  } catch {
    return undefined; // An author's instructions may end with anything between the same tags.
  }
}

function thinks(body: Body, facts: ModelFacts): boolean {
  if (forcesTool(body)) return false;
  return body.thinking ? body.thinking.type === 'adaptive' || body.thinking.type === 'enabled' : facts.thinksByDefault;
}

function mayCall(tool: Anthropic.Tool, choice: Body['tool_choice'], canSearch: boolean): boolean {
  if (choice?.type === 'tool') return tool.name === choice.name;
  return choice?.type !== 'none' && (canSearch || !tool.defer_loading);
}
