import { hash } from 'node:crypto';
import { canonicalJson, stringifyJson } from '../../src/core/json.ts';
import type { Block } from './request.ts';

/** All token counts are estimated from this figure, because the real tokenizer is not public. */
export const CHARS_PER_TOKEN = 4;
/** Every image or PDF counts as this many tokens, because the simulator does not open them. */
const MEDIA_TOKENS = 1600;

export function tokensOf(value: unknown): number {
  return Math.ceil((typeof value === 'string' ? value : stringifyJson(value)).length / CHARS_PER_TOKEN);
}

export function blockTokens(block: Block): number {
  if (block.type === 'text') return tokensOf(block.text ?? '');
  if (block.type === 'thinking') return 20 + tokensOf(block.thinking ?? '');
  if (block.type === 'tool_use' || block.type === 'server_tool_use') return 10 + tokensOf(block.input ?? '');
  if (block.type === 'image' || (block.type === 'document' && block.source?.type !== 'text')) return MEDIA_TOKENS;
  return tokensOf({ ...block, cache_control: undefined });
}

export function digest(text: string): string {
  return hash('sha256', text, 'base64url');
}

/** Identifies a block by its content. `cache_control` is left out, so moving a breakpoint does not miss the cache. */
export function blockIdentity(block: Block): string {
  return block.type === 'text' ? block.text : canonicalJson({ ...block, cache_control: undefined });
}
