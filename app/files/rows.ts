export interface Row {
  /** The line on which the item starts, counting from 1. */
  line: number;
  /** The item as it was read. It has not yet been checked against the item schema. */
  value: unknown;
  /** The row's label, if the `label` option was given and the label is not empty. */
  label?: string;
}

/** A row that cannot be read. The problem names fields and never quotes their values. */
export interface BadRow {
  line: number;
  problem: string;
}

export type Rows = (Row | BadRow)[];

export type DecimalMark = '.' | ',';

export interface ReadOptions {
  /** The item schema, as in `pipeline.definition.item`. It finds a table's header and types its cells. */
  schema: object;
  /** A column or property to take out of each item and give as its label. */
  label?: string;
  /** Settles whether a cell such as 1.234 is a fraction or a thousand. */
  decimal?: DecimalMark;
  /** Called with a note when something is left out, such as a title or a column that the schema lacks. */
  onNote?(note: string): void;
  /** Called with the share of the file that has been read, from 0 to 1, if its size is known. */
  onRead?(fraction: number): void;
  signal?: AbortSignal;
}

/** A fault after which the rest of the file cannot be read. */
export class Unreadable extends Error {
  readonly line: number;

  constructor(line: number, problem: string) {
    super(problem);
    this.line = line;
  }
}
