import { isObject } from '../../src/core/json.ts';
import { refuse, refuseExtraFields } from './api-error.ts';
import { type Block, blocksOf } from './request.ts';

/** Consecutive messages with the same role, which the API reads as one message. */
export interface Turn {
  role: 'user' | 'assistant';
  blocks: Block[];
  /** Where the turn starts in the request, for errors. */
  path: string;
}

export interface Conversation {
  turns: Turn[];
  /** The deferred tools that a search has loaded. */
  found: Set<string>;
  /** The id of the search that a paused turn stopped in. */
  pendingSearch?: string;
}

const MESSAGE_FIELDS = new Set(['role', 'content']);
const CALL_ID = /^[a-zA-Z0-9_-]+$/;

/** For each type of block: the role that may send it, if only one may, and its required text fields. */
const BLOCKS = new Map<unknown, { role?: string; strings: string[] }>([
  ['text', { strings: ['text'] }],
  ['image', { role: 'user', strings: [] }],
  ['document', { role: 'user', strings: [] }],
  ['search_result', { role: 'user', strings: ['source', 'title'] }],
  ['tool_result', { role: 'user', strings: ['tool_use_id'] }],
  ['thinking', { role: 'assistant', strings: ['thinking', 'signature'] }],
  ['redacted_thinking', { role: 'assistant', strings: ['data'] }],
  ['tool_use', { role: 'assistant', strings: ['id', 'name'] }],
  ['server_tool_use', { role: 'assistant', strings: ['id', 'name'] }],
  ['tool_search_tool_result', { role: 'assistant', strings: ['tool_use_id'] }],
]);

export function checkContent(content: unknown, path: string, role = 'user'): Block[] {
  const wellFormed = typeof content === 'string' || (Array.isArray(content) && content.every(isObject));
  if (!wellFormed) refuse(`${path}: Input should be a valid string or list of content blocks`);
  const blocks = blocksOf(content);
  blocks.forEach((block, index) => checkBlock(block, `${path}.${index}`, role));
  return blocks;
}

function checkBlock(block: Block, path: string, role: string): void {
  const rules = BLOCKS.get(block.type);
  if (!rules) refuse(`${path}: Input tag '${block.type}' found using 'type' does not match any of the expected tags`);
  if (rules.role && rules.role !== role)
    refuse(`${path}: \`${block.type}\` blocks can only be in \`${rules.role}\` messages`);
  for (const name of rules.strings) {
    if (typeof Reflect.get(block, name) !== 'string') refuse(`${path}.${block.type}.${name}: Field required`);
  }
  switch (block.type) {
    case 'text':
      if (block.text === '') refuse(`${path}: text content blocks must be non-empty`);
      if (!/\S/.test(block.text)) refuse(`${path}: text content blocks must contain non-whitespace text`);
      break;
    case 'tool_use':
      if (!CALL_ID.test(block.id)) refuse(`${path}.tool_use.id: String should match pattern '${CALL_ID.source}'`);
      if (!isObject(block.input)) refuse(`${path}.tool_use.input: Input should be a valid dictionary`);
      break;
    case 'tool_result':
      if (isObject(block.content)) refuse(`${path}.tool_result.content: Input should be a valid string or list`);
      if (block.is_error && !block.content?.length) {
        refuse(`${path}.tool_result: content cannot be empty if \`is_error\` is true`);
      }
      break;
    case 'thinking':
      if ('cache_control' in block) refuse(`${path}.thinking.cache_control: Extra inputs are not permitted`);
      break;
    default:
  }
}

function readTurns(messages: unknown): Turn[] {
  if (!Array.isArray(messages)) refuse('messages: Field required');
  if (messages.length === 0) refuse('messages: at least one message is required');
  const turns: Turn[] = [];
  messages.forEach((message: unknown, index) => {
    const path = `messages.${index}`;
    if (!isObject(message)) refuse(`${path}: Input should be a valid dictionary`);
    refuseExtraFields(message, MESSAGE_FIELDS, `${path}.`);
    const { role, content } = message;
    if (role !== 'user' && role !== 'assistant') refuse(`${path}.role: Input should be 'user' or 'assistant'`);
    if (content === '' || (Array.isArray(content) && content.length === 0)) {
      if (role === 'assistant' && index === messages.length - 1 && index > 0) return;
      refuse(`${path}: all messages must have non-empty content except for the optional final assistant message`);
    }
    const blocks = checkContent(content, `${path}.content`, role);
    const previous = turns.at(-1);
    if (previous?.role === role) previous.blocks.push(...blocks);
    else turns.push({ role, blocks, path });
  });
  return turns;
}

/** Checks the messages as the API does, and throws its 400 error if they are invalid. */
export function checkMessages(messages: unknown, toolNames: Set<string>, allowsPrefill: boolean): Conversation {
  const turns = readTurns(messages);
  const found = new Set<string>();
  const callIds = new Set<string>();
  const searches = new Set<string>();
  let calls = new Set<string>();
  for (const turn of turns) {
    if (turn.role === 'user') checkResults(turn, calls, searches);
    else calls = readCalls(turn, callIds, searches, found);
  }
  for (const name of found) {
    if (!toolNames.has(name)) refuse(`Tool reference '${name}' not found in available tools`);
  }

  const last = turns.at(-1)!;
  const [pendingSearch] = searches;
  if (last.role === 'assistant') {
    refuseUnanswered(last.path, calls);
    const paused = pendingSearch !== undefined || last.blocks.at(-1)?.type === 'tool_search_tool_result';
    if (!paused && !allowsPrefill) {
      refuse('This request does not support assistant message prefill. The conversation must end with a user message.');
    }
  }
  return { turns, found, pendingSearch };
}

/** Returns the ids of the turn's tool calls, and updates the three sets. `searches` has those with no result yet. */
function readCalls(turn: Turn, callIds: Set<string>, searches: Set<string>, found: Set<string>): Set<string> {
  const calls = new Set<string>();
  for (const block of turn.blocks) {
    if (block.type === 'tool_use') {
      if (callIds.has(block.id)) refuse(`${turn.path}: \`tool_use\` ids must be unique`);
      callIds.add(block.id);
      calls.add(block.id);
    } else if (block.type === 'server_tool_use') {
      searches.add(block.id);
    } else if (block.type === 'tool_search_tool_result') {
      if (!searches.delete(block.tool_use_id)) refuseOrphan(turn.path, block, 'server_tool_use');
      if (block.content?.type !== 'tool_search_tool_search_result') continue;
      const references = block.content.tool_references;
      if (!Array.isArray(references) || !references.every(isObject))
        refuse(`${turn.path}: tool_references: Field required`);
      for (const reference of references) found.add(reference.tool_name);
    }
  }
  return calls;
}

function checkResults({ blocks, path }: Turn, calls: Set<string>, searches: Set<string>): void {
  let onlyResultsSoFar = true;
  for (const block of blocks) {
    if (block.type === 'tool_result') {
      if (!onlyResultsSoFar) refuseUnanswered(path, calls);
      if (!calls.delete(block.tool_use_id)) refuseOrphan(path, block, 'tool_use');
    } else {
      onlyResultsSoFar = false;
    }
  }
  refuseUnanswered(path, calls);
  if (!onlyResultsSoFar && searches.size > 0) {
    refuse(`${path}: \`server_tool_use\` was found without a corresponding result block: ${[...searches].join(', ')}`);
  }
}

function refuseUnanswered(path: string, calls: Set<string>): void {
  if (calls.size === 0) return;
  refuse(
    `${path}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...calls].join(', ')}`,
  );
}

function refuseOrphan(path: string, block: { type: string; tool_use_id: string }, call: string): never {
  refuse(
    `${path}: unexpected \`tool_use_id\` found in \`${block.type}\` blocks: ${block.tool_use_id}. Each must answer one \`${call}\` block before it.`,
  );
}
