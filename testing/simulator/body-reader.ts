import { parseJson } from '../../src/core/json.ts';
import { refuse } from './api-error.ts';
import type { Body } from './request.ts';

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = Buffer.from('"\\,:{}[]');

/** Fields that differ from one request to the next. All the others make up the prefix. */
const PER_REQUEST = new Set(['messages', 'max_tokens', 'metadata']);
const REMEMBERED_VALUES = 256;

interface Remembered {
  id: number;
  name: string;
  bytes: Buffer;
  value: unknown;
}

/**
 * Parses a request one top-level field at a time, and reuses the parsed value of a field whose bytes it has seen
 * before. Otherwise, parsing hundreds of tools in every request would make the simulator the bottleneck.
 */
export class BodyReader {
  readonly #remembered: Remembered[] = [];
  #nextId = 0;
  #scratch = Buffer.alloc(0);

  /** Requests with the same `prefixId` differ only in their messages, `max_tokens` and metadata. */
  read(chunks: Buffer[], size: number): { body: Body; prefixId: string } {
    const bytes = this.#join(chunks, size);
    const fields: [string, unknown][] = [];
    let prefixId = '';
    let at = skipSpace(bytes, 0);
    if (bytes[at] !== OPEN_BRACE) refuseJson('expected an object');
    do {
      at = skipSpace(bytes, at + 1);
      if (fields.length === 0 && bytes[at] === CLOSE_BRACE) break;
      const colon = endOfValue(bytes, at);
      const name = parse(bytes, at, colon);
      if (typeof name !== 'string' || bytes[colon] !== COLON) refuseJson('expected a property');
      if (PER_REQUEST.has(name)) {
        at = endOfValue(bytes, colon + 1);
        fields.push([name, parse(bytes, colon + 1, at)]);
      } else {
        const field = this.#findRemembered(name, bytes, colon + 1) ?? this.#remember(name, bytes, colon + 1);
        at = colon + 1 + field.bytes.length;
        fields.push([name, field.value]);
        prefixId += `${field.id},`;
      }
    } while (bytes[at] === COMMA);
    if (bytes[at] !== CLOSE_BRACE || skipSpace(bytes, at + 1) < size) refuseJson('expected the end of the object');
    return { body: Object.fromEntries(fields) as unknown as Body, prefixId };
  }

  /** Reuses one buffer, as allocating one for each request is slow. The result is valid only until the next call. */
  #join(chunks: Buffer[], size: number): Buffer {
    if (chunks.length === 1) return chunks[0]!;
    if (this.#scratch.length < size) this.#scratch = Buffer.allocUnsafe(size * 2);
    let at = 0;
    for (const chunk of chunks) at += chunk.copy(this.#scratch, at);
    return this.#scratch.subarray(0, size);
  }

  #findRemembered(name: string, bytes: Buffer, start: number): Remembered | undefined {
    return this.#remembered.find((field) => {
      const end = start + field.bytes.length;
      const endsHere = bytes[end] === COMMA || bytes[end] === CLOSE_BRACE;
      return field.name === name && endsHere && field.bytes.compare(bytes, start, end) === 0;
    });
  }

  #remember(name: string, bytes: Buffer, start: number): Remembered {
    const end = endOfValue(bytes, start);
    const value = parse(bytes, start, end);
    const field = { id: this.#nextId++, name, bytes: Buffer.from(bytes.subarray(start, end)), value };
    if (this.#remembered.push(field) > REMEMBERED_VALUES) this.#remembered.shift();
    return field;
  }
}

function refuseJson(why: string): never {
  refuse(`The request body is not valid JSON: ${why}`);
}

function skipSpace(bytes: Buffer, at: number): number {
  while (at < bytes.length && bytes[at]! <= 0x20) at++;
  return at;
}

/** The position of the comma, colon or bracket after the value that starts at `at`. */
function endOfValue(bytes: Buffer, at: number): number {
  for (let depth = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      for (at++; at < bytes.length && bytes[at] !== QUOTE; at++) if (bytes[at] === BACKSLASH) at++;
    } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      depth++;
    } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      if (depth-- === 0) return at;
    } else if (depth === 0 && (byte === COMMA || byte === COLON)) {
      return at;
    }
  }
  return refuseJson('unexpected end of data');
}

const ESCAPED_SURROGATE = /\\ud[89a-f]/i;
const LONE_SURROGATE = /\p{Surrogate}/u;

function parse(bytes: Buffer, start: number, end: number): unknown {
  const text = bytes.toString('utf8', start, end);
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    refuseJson(`bad value at byte ${start}`);
  }
  // Text cut in the middle of an emoji leaves a lone surrogate, which JavaScript accepts and the API refuses.
  if (ESCAPED_SURROGATE.test(text)) {
    JSON.parse(text, (name, each: unknown) => {
      if (LONE_SURROGATE.test(typeof each === 'string' ? `${name} ${each}` : name))
        refuseJson('lone surrogate in string');
      return each;
    });
  }
  return value;
}
