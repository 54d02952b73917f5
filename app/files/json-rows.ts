import { parseJson } from '../../src/core/json.ts';
import { LIMITS } from '../../src/core/limits.ts';
import { Unreadable, type Rows } from './rows.ts';

/** This is well above the item limit, because indentation and escapes make an item longer in a file than on a topic. */
const MAX_CHARACTERS = 8 * LIMITS.itemBytes;

const code = (character: string) => character.charCodeAt(0);
const [QUOTE, BACKSLASH, LINE_END, SPACE, COMMA] = Array.from('"\\\n ,', code);
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Array.from('[]{}', code);

/** Finds where each item starts and ends, so that the JSON parser never needs more than one at a time. */
class Splitter {
  readonly #itemsAreArrays: boolean;
  #line = 1;
  /** The lines on which the current item and the array around it began. Each is 0 when there is none. */
  #itemLine = 0;
  #arrayLine = 0;
  /** The text of the current item that arrived in earlier chunks of the file. */
  #earlier = '';
  #depth = 0;
  #inString = false;
  #escaped = false;

  constructor(itemsAreArrays: boolean) {
    this.#itemsAreArrays = itemsAreArrays;
  }

  split(text: string, rows: Rows): void {
    let start = 0;
    for (let at = 0; at < text.length; at++) {
      const next = text.charCodeAt(at);
      if (this.#inString) {
        if (next === LINE_END) throw new Unreadable(this.#line, 'a string is not closed. Write a line break as \\n');
        this.#inString = this.#escaped || next !== QUOTE;
        this.#escaped = !this.#escaped && next === BACKSLASH;
        continue;
      }
      const separates = next <= (SPACE as number) || next === COMMA;
      if (this.#depth === 0 && (separates || (next === CLOSE_ARRAY && this.#arrayLine))) {
        if (this.#itemLine) rows.push(this.#finish(text.slice(start, at)));
        if (next === CLOSE_ARRAY) this.#arrayLine = 0;
      } else if (next === OPEN_ARRAY && !this.#itemLine && !this.#arrayLine && !this.#itemsAreArrays) {
        this.#arrayLine = this.#line;
      } else {
        if (!this.#itemLine) [start, this.#itemLine] = [at, this.#line];
        if (next === QUOTE) this.#inString = true;
        else if (next === OPEN_OBJECT || next === OPEN_ARRAY) this.#depth++;
        else if ((next === CLOSE_OBJECT || next === CLOSE_ARRAY) && this.#depth > 0 && --this.#depth === 0) {
          rows.push(this.#finish(text.slice(start, at + 1)));
        }
      }
      if (next === LINE_END) this.#line++;
    }
    if (this.#itemLine) this.#earlier += text.slice(start);
    if (this.#earlier.length > MAX_CHARACTERS) {
      throw new Unreadable(this.#itemLine, 'the item that starts here is over 1 MiB, or lacks a closing bracket');
    }
  }

  end(rows: Rows): void {
    if (this.#depth > 0) throw new Unreadable(this.#itemLine, 'the item that starts here lacks a closing bracket');
    if (this.#itemLine) rows.push(this.#finish(''));
    if (this.#arrayLine) throw new Unreadable(this.#arrayLine, 'the array is never closed. Is the file cut short?');
  }

  #finish(rest: string): Rows[number] {
    const [line, text] = [this.#itemLine, this.#earlier + rest];
    [this.#itemLine, this.#earlier] = [0, ''];
    try {
      return { line, value: parseJson(text) };
    } catch {
      return { line, problem: 'this is not valid JSON. Check its quotes, commas and brackets' };
    }
  }
}

/** The values of JSON Lines, of a JSON array, or of indented JSON values that follow one another. */
export async function* jsonRows(pieces: AsyncIterable<string>, itemsAreArrays: boolean): AsyncIterable<Rows> {
  const splitter = new Splitter(itemsAreArrays);
  const rows: Rows = [];
  try {
    for await (const text of pieces) {
      splitter.split(text, rows);
      yield rows.splice(0);
    }
    splitter.end(rows);
  } finally {
    if (rows.length > 0) yield rows;
  }
}
