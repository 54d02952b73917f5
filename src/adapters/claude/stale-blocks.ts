import type Anthropic from '@anthropic-ai/sdk';
import type { ChatMessage, Question, RequestPrefix } from '../../core/model.ts';
import type { Failure } from './failure.ts';

// A thinking block is bound to the instructions, tools and messages before it, and a tool search's result to the tools
// that it found. A deploy, another model or a step down from strict can leave a conversation with blocks that the API
// refuses. Only the API knows which it will refuse, and asking is free, so they are dropped once it has complained.

const COMPLAINT = /thinking|tool reference/i;

/** The same question with its stale blocks marked for dropping, or `undefined` if that is not what went wrong. */
export function afterComplaint(question: Question, { kind, message = '' }: Failure): Question | undefined {
  const { messages, staleBefore = 0 } = question;
  if (kind !== 'refused' || !COMPLAINT.test(message)) return undefined;
  const hasReplies = messages.slice(staleBefore).some(({ role }) => role === 'assistant');
  return hasReplies ? { ...question, staleBefore: messages.length } : undefined;
}

export function withoutStaleBlocks({ messages, staleBefore }: Question, { tools = [] }: RequestPrefix): ChatMessage[] {
  if (!staleBefore) return messages;
  const offered = new Set(tools.map((tool) => 'name' in tool && tool.name));
  const fresh = (block: Anthropic.ContentBlockParam): Anthropic.ContentBlockParam[] => {
    if (block.type === 'thinking' || block.type === 'redacted_thinking') return [];
    if (block.type !== 'tool_search_tool_result' || !('tool_references' in block.content)) return [block];
    const tool_references = block.content.tool_references.filter(({ tool_name }) => offered.has(tool_name));
    return [{ ...block, content: { ...block.content, tool_references } }];
  };
  return messages.flatMap((message, index) => {
    if (index >= staleBefore || message.role !== 'assistant' || typeof message.content === 'string') return message;
    const content = message.content.flatMap(fresh);
    return content.length > 0 ? { ...message, content } : [];
  });
}
