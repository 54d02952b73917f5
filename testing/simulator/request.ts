import type Anthropic from '@anthropic-ai/sdk';
import { isObject, parseJson } from '../../src/core/json.ts';

export type Body = Anthropic.MessageCreateParamsNonStreaming;
export type Block = Anthropic.ContentBlockParam;

interface ToolResult {
  id: string;
  /** The name of the tool that was called. */
  name: string;
  content: string;
  isError: boolean;
}

export interface SimulatedRequest<Item = unknown> {
  /** Requests with the same tools, system prompt or format share those objects: do not change them. */
  body: Body;
  /** The text of the first user message. */
  text: string;
  /** The JSON between the lines `<item>` and `</item>` of `text`, with integers beyond 2^53 as bigints. */
  item: Item | undefined;
  /** The number of assistant messages so far. */
  turn: number;
  /** All text of the last user message, tool results included. */
  lastText: string;
  /** The tool results in the last user message. */
  toolResults: ToolResult[];
  /** Whether this is a health probe, whose only message is `ping`. */
  probe: boolean;
  /** Whether it is one of the requests of a Message Batch. */
  batched?: true;
}

/** Accepts any value without throwing, because invalid requests are logged too. */
export function blocksOf(content: unknown): Block[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }];
  return Array.isArray(content) ? (content.filter(isObject) as unknown as Block[]) : [];
}

function textOf(content: unknown): string {
  if (typeof content === 'string') return content;
  return blocksOf(content)
    .filter((block) => block.type === 'text' || block.type === 'tool_result')
    .map((block) => textOf(block.type === 'text' ? block.text : block.content))
    .join('\n');
}

const ITEM = /(?:^|\n)<item>\n([^<]*)\n<\/item>(?:\n|$)/;

function itemIn(text: string): unknown {
  const json = ITEM.exec(text)?.[1];
  try {
    return json === undefined ? undefined : parseJson(json);
  } catch {
    return undefined; // A custom prompt may put anything between the same tags.
  }
}

function toolResultsIn(content: unknown, assistant: Anthropic.MessageParam[]): ToolResult[] {
  const results = blocksOf(content).filter((block) => block.type === 'tool_result');
  if (results.length === 0) return [];
  const calls = assistant.flatMap((message) => blocksOf(message.content)).filter((block) => block.type === 'tool_use');
  const names = new Map(calls.map((call) => [call.id, call.name]));
  return results.map((result) => ({
    id: result.tool_use_id,
    name: names.get(result.tool_use_id) ?? '',
    content: textOf(result.content),
    isError: result.is_error === true,
  }));
}

export function describeRequest<Item>(body: Body): SimulatedRequest<Item> {
  const messages = Array.isArray(body.messages) ? body.messages : [];
  const user = messages.filter((message) => message?.role === 'user');
  const assistant = messages.filter((message) => message?.role === 'assistant');
  const text = textOf(user[0]?.content);
  return {
    body,
    text,
    item: itemIn(text) as Item | undefined,
    turn: assistant.length,
    lastText: textOf(user.at(-1)?.content),
    toolResults: toolResultsIn(user.at(-1)?.content, assistant),
    probe: messages.length === 1 && text === 'ping',
  };
}
