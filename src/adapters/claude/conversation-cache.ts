import type Anthropic from '@anthropic-ai/sdk';
import { CACHE_WRITE_FACTOR } from '../../core/cost.ts';
import type { Answer, ChatMessage } from '../../core/model.ts';

const CACHE_LIFE_MS = 300_000;
/** The API takes four breakpoints, and the instructions have one. */
const MOST_BREAKPOINTS = 3;
/** Reading costs about a tenth of the price of input, so a write pays off if it is read at least this often. */
const BREAK_EVEN = (CACHE_WRITE_FACTOR.minutes - 1) / 0.9;
const RECENT_REQUESTS = 200;

/** How many requests were answered at one length of conversation, and how many of those had a sequel in time. */
interface Outlook {
  answered: number;
  continued: number;
}

/** A conversation that is waiting for its calls' results. */
interface Waiting {
  outlook: Outlook;
  since: number;
  /** The index of the message up to which it is in the cache, if it is. */
  cachedTo: number | undefined;
}

export interface Marked {
  messages: ChatMessage[];
  /** Call it with the answer to these messages. */
  answered(answer: Answer): void;
}

/**
 * Caches a conversation as it grows, so that each turn pays in full only for what is new. Writing costs a quarter
 * more than plain input, and is wasted if no request follows within five minutes. So this learns at which lengths the
 * pipeline's conversations usually end or wait too long, and does not write there.
 */
export class ConversationCache {
  readonly #outlooks: Outlook[] = [];
  /** By the id of the last call, oldest first. */
  readonly #waiting = new Map<string, Waiting>();

  mark(messages: ChatMessage[]): Marked {
    const since = performance.now();
    this.#expire(since);
    const outlook = (this.#outlooks[messages.length] ??= { answered: 0, continued: 0 });
    const before = lastCallIn(messages.findLast(({ role }) => role === 'assistant')?.content) ?? '';
    const read = this.#waiting.get(before)?.cachedTo;
    const isWorthWriting = (outlook.continued + 1) / (outlook.answered + 2) > BREAK_EVEN;
    const cachedTo = isWorthWriting ? messages.findLastIndex(({ role }) => role === 'user') : read;
    return {
      // The API looks back only 20 blocks from a breakpoint, so the end of what is cached gets one of its own.
      messages: withBreakpoints(messages, [cachedTo, read]),
      answered: ({ content, stopReason }) => {
        this.#waiting.delete(before);
        if (++outlook.answered > RECENT_REQUESTS)
          [outlook.answered, outlook.continued] = [outlook.answered / 2, outlook.continued / 2];
        const call = stopReason === 'tool_use' ? lastCallIn(content) : undefined;
        if (call === undefined) return;
        // It counts as continued at once, or the conversations that end would outweigh those still under way.
        outlook.continued++;
        this.#waiting.set(call, { outlook, since, cachedTo });
      },
    };
  }

  #expire(now: number): void {
    for (const [call, { outlook, since }] of this.#waiting) {
      if (now - since < CACHE_LIFE_MS) return;
      outlook.continued = Math.max(0, outlook.continued - 1);
      this.#waiting.delete(call);
    }
  }
}

function lastCallIn(content: ChatMessage['content'] | Answer['content'] | undefined): string | undefined {
  if (!Array.isArray(content)) return undefined;
  return (content as Anthropic.ContentBlockParam[]).findLast((block) => block.type === 'tool_use')?.id;
}

const blocksOf = ({ content }: ChatMessage): Anthropic.ContentBlockParam[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : content;

/** Breakpoints go on blocks, because some clouds lack the request's own. Those of the author's prompt are kept. */
function withBreakpoints(messages: ChatMessage[], wanted: (number | undefined)[]): ChatMessage[] {
  const opening = messages[0]?.content;
  const own = Array.isArray(opening)
    ? opening.filter((block) => Reflect.get(Object(block), 'cache_control')).length
    : 0;
  const indexes = [...new Set(wanted)]
    .filter((index) => index !== undefined)
    .slice(0, Math.max(0, MOST_BREAKPOINTS - own));
  return messages.map((message, index) => {
    const blocks = indexes.includes(index) ? blocksOf(message) : [];
    if (!Array.isArray(blocks) || blocks.length === 0) return message;
    const last = { cache_control: { type: 'ephemeral' }, ...blocks.at(-1) } as Anthropic.ContentBlockParam;
    return { role: 'user', content: blocks.with(-1, last) };
  });
}
