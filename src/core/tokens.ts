import { stringifyJson } from './json.ts';
import type { ChatMessage, RequestPrefix } from './model.ts';

/** Every count made from this is an estimate, because the tokenizer is not public. */
export const BYTES_PER_TOKEN = 4;
/** An image's or a PDF's tokens do not follow its bytes. This is about one large image, or one page. */
const MEDIA_TOKENS = 3000;

export const tokensOf = (value: unknown): number =>
  Math.round(Buffer.byteLength(typeof value === 'string' ? value : stringifyJson(value)) / BYTES_PER_TOKEN);

/** The instructions and schemas that the model reads with every item. Deferred tools are not among them. */
export function prefixTokens({ tools = [], system, output_config }: RequestPrefix): number {
  return tokensOf([tools.filter((tool) => !('defer_loading' in tool)), system, output_config?.format]);
}

export function messageTokens(messages: readonly ChatMessage[]): number {
  return messages
    .flatMap(({ content }): unknown[] => (Array.isArray(content) ? content : [content]))
    .reduce<number>((sum, block) => sum + (isMedia(block) ? MEDIA_TOKENS : tokensOf(block)), 0);
}

function isMedia(block: unknown): boolean {
  const { type, source } = Object(block) as { type?: string; source?: { type?: string } };
  return type === 'image' || (type === 'document' && source?.type !== 'text');
}
