/** An entry is seven 32-bit words: three of the id's digest, two of the content's, the first line and a count. */
const [ID_WORDS, CONTENT, LINE, COUNT, ENTRY_WORDS] = [3, 3, 5, 6, 7];
const PAGE_ENTRIES = 2 ** 14;

const wordOf = (hex: string, index: number) => Number.parseInt(hex.slice(8 * index, 8 * index + 8), 16);

interface Occurrence {
  /** How often the id has been seen, including this time. */
  count: number;
  firstLine: number;
  sameContent: boolean;
}

/** Remembers a file's ids in about 40 bytes each. A Map would need several times that, and is limited to 2^24 keys. */
export class SeenItems {
  readonly #pages: Uint32Array[] = [];
  /** A hash table with linear probing. Each slot has an entry's number, counting from 1, or 0 if it is free. */
  #slots = new Uint32Array(1024);
  #size = 0;

  /** Records one occurrence of an item. `id` and `content` are digests in hex. */
  see(id: string, content: string, line: number): Occurrence {
    const words = [wordOf(id, 0), wordOf(id, 1), wordOf(id, 2), wordOf(content, 0), wordOf(content, 1), line, 0];
    const slot = this.#slotOf(words);
    const entry = this.#slots[slot] ? this.#entry(this.#slots[slot]) : this.#add(slot, words);
    return {
      count: ++(entry[COUNT] as number),
      firstLine: entry[LINE] as number,
      sameContent: entry[CONTENT] === words[CONTENT] && entry[CONTENT + 1] === words[CONTENT + 1],
    };
  }

  #entry(number: number): Uint32Array {
    const page = (this.#pages[Math.floor(number / PAGE_ENTRIES)] ??= new Uint32Array(PAGE_ENTRIES * ENTRY_WORDS));
    const start = (number % PAGE_ENTRIES) * ENTRY_WORDS;
    return page.subarray(start, start + ENTRY_WORDS);
  }

  /** The slot that holds this id, or the free one where it belongs. */
  #slotOf(words: ArrayLike<number>): number {
    const mask = this.#slots.length - 1;
    for (let slot = (words[0] as number) & mask; ; slot = (slot + 1) & mask) {
      const number = this.#slots[slot];
      if (!number) return slot;
      const entry = this.#entry(number);
      let word = 0;
      while (word < ID_WORDS && entry[word] === words[word]) word++;
      if (word === ID_WORDS) return slot;
    }
  }

  #add(slot: number, words: number[]): Uint32Array {
    const entry = this.#entry((this.#slots[slot] = ++this.#size));
    entry.set(words);
    if (2 * this.#size > this.#slots.length) {
      this.#slots = new Uint32Array(2 * this.#slots.length);
      for (let number = 1; number <= this.#size; number++) this.#slots[this.#slotOf(this.#entry(number))] = number;
    }
    return entry;
  }
}
