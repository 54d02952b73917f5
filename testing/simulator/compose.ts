import { randomBytes } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import type { Conversation } from './check-messages.ts';
import type { Prefix } from './prefix.ts';
import type { Call, Speech, WrittenMessage } from './reply.ts';
import type { Block } from './request.ts';
import type { Signatures } from './signatures.ts';
import { blockTokens, CHARS_PER_TOKEN } from './tokens.ts';

/** A message before its usage is known. */
export interface Draft {
  content: Block[];
  stop_reason: string | null;
  stop_details?: object;
}

export interface Setting {
  prefix: Prefix;
  conversation: Conversation;
  signatures: Signatures;
  maxTokens: number;
  defaultAnswer(): Speech;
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

export function composeWritten(message: WrittenMessage, { prefix, conversation, signatures }: Setting): Draft {
  const content = (message.content as Block[]).map((block): Block => {
    if (block.type === 'tool_use') return { ...block, id: block.id ?? newId('toolu') };
    if (block.type !== 'thinking') return block;
    if (block.signature !== undefined) signatures.allow(block.thinking, block.signature);
    return { ...block, signature: block.signature ?? signatures.sign(block.thinking, prefix, conversation.turns) };
  });
  return { ...message, content };
}

export function composeSpeech(speech: Speech, setting: Setting): Draft {
  const { prefix, conversation, signatures, maxTokens } = setting;
  const { content, stop_reason } = say(speech, setting);
  if (conversation.pendingSearch !== undefined) {
    content.unshift(searchResult(conversation.pendingSearch, []));
  } else if (prefix.thinks) {
    content.unshift({ type: 'thinking', thinking: '', signature: signatures.sign('', prefix, conversation.turns) });
  }
  return outputTokens(content) > maxTokens ? cut(content, maxTokens) : { content, stop_reason };
}

function say(speech: Speech, setting: Setting): Draft {
  switch (speech.kind) {
    case 'text':
      return { content: textBlocks(speech.text), stop_reason: 'end_turn' };
    case 'calls':
      return {
        content: [...searchesFor(speech.calls, setting), ...speech.calls.map(toolUse)],
        stop_reason: speech.calls.length > 0 ? 'tool_use' : 'end_turn',
      };
    case 'pauseTurn':
      return { content: [search('tool', setting.prefix)], stop_reason: 'pause_turn' };
    case 'truncated': {
      if (speech.partial !== undefined) return { content: textBlocks(speech.partial), stop_reason: 'max_tokens' };
      const { content } = say(setting.defaultAnswer(), setting);
      return cut(content, outputTokens(content) - Math.ceil(blockTokens(content.at(-1)!) / 2));
    }
  }
}

/** Keeps what fits. A call that is cut arrives with an empty input. */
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

/** The model must find a deferred tool before it can call it. */
function searchesFor(calls: Call[], { prefix, conversation }: Setting): Block[] {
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
