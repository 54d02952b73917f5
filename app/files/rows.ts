export interface Row {
  /** The line on which the item starts, counting from 1. */
  line: number;
  /** The item as it was read. It has not yet been checked against the item schema. */
  value: unknown;
  /** The row's value for each name in the `labels` option. An empty one is `undefined`. */
  labels?: (string | undefined)[];
}

/** A row that cannot be read. The problem names fields and never quotes their values. */
export interface BadRow {
  line: number;
  problem: string;
  /** Whether later rows may yet show what this one means. */
  mayClear?: boolean;
}

export type Rows = (Row | BadRow)[];

export type DecimalMark = '.' | ',';

export type DateOrder = 'dmy' | 'mdy' | 'ymd';
export type Quotes = 'text' | 'enclose';

/** What a person can say about a table that does not show it. */
export interface TableOptions {
  /** Settles whether a cell such as 1.234 is a fraction or a thousand. */
  decimal?: DecimalMark;
  /** Settles whether 04/03/2026 is in March or in April. */
  dateOrder?: DateOrder;
  /** The zone of the times that name none. */
  timeZone?: string;
  /** Settles whether a quote at the start of a cell is part of its text. */
  quotes?: Quotes;
}

/** Picks those options out of all that a command was given. */
export function tableOptionsOf({ decimal, dateOrder, timeZone, quotes }: TableOptions): TableOptions {
  return { decimal, dateOrder, timeZone, quotes };
}

export interface ReadOptions extends TableOptions {
  /** The item schema, as in `pipeline.definition.item`. It finds a table's header and types its cells. */
  schema: object;
  /** The columns or properties to take out of each item and give as its labels. */
  labels?: readonly string[];
  /** Called with a note when something is left out, such as a title or a column that the schema lacks. */
  onNote?(note: string): void;
  /** Called with the share of the file that has been read, from 0 to 1, if its size is known. */
  onRead?(fraction: number): void;
  signal?: AbortSignal;
}

/** Says why a cell cannot be read. The column's name is put in front of `problem` to make a sentence. */
export class BadCell {
  readonly problem: string;
  readonly mayClear: boolean;

  constructor(problem: string, mayClear = false) {
    this.problem = problem;
    this.mayClear = mayClear;
  }
}

/** A fault after which the rest of the file cannot be read. */
export class Unreadable extends Error {
  readonly line: number;

  constructor(line: number, problem: string) {
    super(problem);
    this.line = line;
  }
}
