import { createParser } from 'eventsource-parser';
import { isObject, parseJson } from '../../core/json.ts';

type Fields = Record<string, unknown>;

/** For each type of delta: its field that has the piece, and the block's field that the pieces make up. */
const DELTAS = new Map<unknown, [piece: string, whole: string]>([
  ['text_delta', ['text', 'text']],
  ['thinking_delta', ['thinking', 'thinking']],
  ['signature_delta', ['signature', 'signature']],
  ['input_json_delta', ['partial_json', 'partial_json']],
]);

/** A parser's error would quote the answer, so it is not passed on. */
export function parseOrSkip(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : {});

/**
 * Puts a message together from the API's events. The SDK's own helper would not do: it rounds 64-bit integers, and
 * turns tool input that was cut short into an object that looks whole.
 */
export class MessageStream {
  /** The usage so far. It is undefined until the message starts. */
  usage: Fields | undefined;
  /** The `error` of an error event, if one came. */
  error: Fields | undefined;
  isComplete = false;
  #message: Fields = {};
  #isMalformed = false;
  #kept = 0;
  #sinceLastEvent = 0;
  readonly #blocks = new Map<unknown, Fields>();
  readonly #decoder = new TextDecoder();
  readonly #parser = createParser({ onEvent: ({ data }) => this.#read(data) });

  /** About how many characters of the message have arrived, without the events around them. */
  get size(): number {
    return this.#kept + this.#sinceLastEvent;
  }

  add(chunk: Uint8Array): void {
    this.#sinceLastEvent += chunk.length;
    this.#parser.feed(this.#decoder.decode(chunk, { stream: true }));
  }

  /** The message as it would have come without streaming, or `undefined` if it is not whole. */
  message(): Fields | undefined {
    if (!this.isComplete || this.#isMalformed) return undefined;
    const content: Fields[] = [];
    for (const { partial_json: json, ...block } of this.#blocks.values()) {
      const input = typeof json === 'string' && json !== '' ? parseOrSkip(json) : block.input;
      // The output budget may end inside a call, which is then left out. Otherwise unreadable input is a fault.
      if (json !== undefined && input === undefined && this.#message.stop_reason === 'tool_use') return undefined;
      if (json === undefined) content.push(block);
      else if (input !== undefined) content.push({ ...block, input });
    }
    return { ...this.#message, content, usage: this.usage };
  }

  #read(data: string): void {
    this.#sinceLastEvent = 0;
    const event = parseOrSkip(data);
    if (!isObject(event)) return void (this.#isMalformed ||= !this.isComplete);
    switch (event.type) {
      case 'message_start':
        this.#message = fieldsOf(event.message);
        this.usage = fieldsOf(this.#message.usage);
        break;
      case 'content_block_start':
        this.#kept += data.length;
        this.#blocks.set(event.index, fieldsOf(event.content_block));
        break;
      case 'content_block_delta':
        this.#append(this.#blocks.get(event.index), fieldsOf(event.delta), data.length);
        break;
      case 'message_delta': {
        // The counts are totals so far, and one that has not changed may be null.
        const counts = Object.entries(fieldsOf(event.usage)).filter(([, count]) => count !== null);
        this.usage = { ...this.usage, ...Object.fromEntries(counts) };
        this.#message = { ...this.#message, ...fieldsOf(event.delta) };
        break;
      }
      case 'message_stop':
        this.isComplete = true;
        break;
      case 'error':
        this.error = fieldsOf(event.error);
        break;
      default:
    }
  }

  #append(block: Fields | undefined, delta: Fields, eventSize: number): void {
    if (!block) return void (this.#isMalformed = true);
    if (delta.type === 'citations_delta') {
      this.#kept += eventSize;
      block.citations = [...(Array.isArray(block.citations) ? (block.citations as unknown[]) : []), delta.citation];
      return;
    }
    const [from, to] = DELTAS.get(delta.type) ?? [];
    const piece = from && delta[from];
    if (!to || typeof piece !== 'string') return;
    this.#kept += piece.length;
    block[to] = (typeof block[to] === 'string' ? block[to] : '') + piece;
  }
}
