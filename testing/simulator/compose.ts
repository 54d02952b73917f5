import { randomBytes } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Conversation } from './check-messages.ts';
import { defaultAnswer } from './default-answer.ts';
import type { Prefix } from './prefix.ts';
import type { Call, Output, RawMessage } from './reply.ts';
import type { Block, SimulatedRequest } from './request.ts';
import type { Signatures } from './signatures.ts';
import { blockTokens, CHARS_PER_TOKEN } from './tokens.ts';

/** A message before its usage is known. */
export type Draft = Omit<RawMessage, 'content'> & { content: Block[] };

/** What is needed to write the answer to one request. */
export interface Context {
  request: SimulatedRequest;
  prefix: Prefix;
  conversation: Conversation;
  signatures: Signatures;
}

const RUN = randomBytes(6).toString('hex');
let serial = 0;

/** Ids never repeat, as with the real API, so that nothing can come to rely on them. */
export function newId(kind: string): string {
  return `${kind}_sim${RUN}x${(serial++).toString(36)}`;
}

export function outputTokens(content: Block[]): number {
  return content.reduce((sum, block) => sum + (block.type === 'tool_search_tool_result' ? 0 : blockTokens(block)), 0);
}

export function composeRaw(message: RawMessage, { prefix, conversation, signatures }: Context): Draft {
  const content = (message.content as Block[]).map((block): Block => {
    if (block.type === 'tool_use') return { ...block, id: block.id ?? newId('toolu') };
    if (block.type !== 'thinking') return block;
    if (block.signature !== undefined) signatures.allow(block.thinking, block.signature);
    return { ...block, signature: block.signature ?? signatures.sign(block.thinking, prefix, conversation.turns) };
  });
  return { ...message, content };
}

export function composeOutput(output: Output | undefined, context: Context): Draft {
  const { request, prefix, conversation, signatures } = context;
  const maxTokens = request.body.max_tokens;
  const { content, stop_reason } = blocksFor(output ?? defaultAnswer(request, prefix, conversation), context);
  if (conversation.pendingSearch !== undefined) {
    content.unshift(searchResult(conversation.pendingSearch, []));
  } else if (prefix.thinks) {
    content.unshift({ type: 'thinking', thinking: '', signature: signatures.sign('', prefix, conversation.turns) });
  }
  return outputTokens(content) > maxTokens ? cut(content, maxTokens) : { content, stop_reason };
}

function blocksFor(output: Output, context: Context): Draft {
  switch (output.kind) {
    case 'text':
      return { content: textBlocks(output.text), stop_reason: 'end_turn' };
    case 'calls':
      return {
        content: [...searchesFor(output.calls, context), ...output.calls.map(toolUse)],
        stop_reason: output.calls.length > 0 ? 'tool_use' : 'end_turn',
      };
    case 'pauseTurn':
      return { content: [search('tool', context.prefix)], stop_reason: 'pause_turn' };
    case 'truncated': {
      if (output.partial !== undefined) return { content: textBlocks(output.partial), stop_reason: 'max_tokens' };
      const { content } = blocksFor(defaultAnswer(context.request, context.prefix, context.conversation), context);
      return cut(content, outputTokens(content) - Math.ceil(blockTokens(content.at(-1)!) / 2));
    }
  }
}

/** Truncates the blocks to `tokens`. A tool call that does not fit is sent with an empty input. */
function cut(blocks: Block[], tokens: number): Draft {
  const content: Block[] = [];
  for (const block of blocks) {
    if (tokens <= 0) break;
    const cost = outputTokens([block]);
    if (cost <= tokens || block.type === 'thinking') content.push(block);
    else if (block.type === 'tool_use') content.push({ ...block, input: {} });
    else if (block.type === 'text') content.push(...textBlocks(wholeCharacters(block.text, tokens * CHARS_PER_TOKEN)));
    tokens -= cost;
  }
  return { content, stop_reason: 'max_tokens' };
}

function wholeCharacters(text: string, length: number): string {
  return text.slice(0, text.codePointAt(length - 1)! > 0xffff ? length - 1 : length);
}

function textBlocks(text: string): Block[] {
  return text === '' ? [] : [{ type: 'text', text, citations: null }];
}

function toolUse({ tool, input }: Call): Block {
  return { type: 'tool_use', id: newId('toolu'), name: tool, input, caller: { type: 'direct' } };
}

/** Adds a tool search for each deferred tool being called, since the real model must find such a tool first. */
function searchesFor(calls: Call[], { prefix, conversation }: Context): Block[] {
  if (!prefix.searchTool) return [];
  return [...new Set(calls.map((call) => call.tool))]
    .filter((name) => prefix.deferredTokens.has(name) && !conversation.found.has(name))
    .flatMap((name) => {
      const call = search(name, prefix);
      return [call, searchResult(call.id, [name])];
    });
}

function search(term: string, { searchTool: name = 'tool_search_tool_regex' }: Prefix): Anthropic.ServerToolUseBlock {
  const input = name === 'tool_search_tool_regex' ? { pattern: term } : { query: term };
  return { type: 'server_tool_use', id: newId('srvtoolu'), name, input, caller: { type: 'direct' } };
}

function searchResult(id: string, names: string[]): Block {
  const tool_references = names.map((tool_name) => ({ type: 'tool_reference' as const, tool_name }));
  return {
    type: 'tool_search_tool_result',
    tool_use_id: id,
    content: { type: 'tool_search_tool_search_result', tool_references },
  };
}
