import { DECIMAL_MARKS, plainNumber, usualForm } from './numbers.ts';

const TOTAL =
  /^(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|somme|gesamt\p{L}*|итого|合計|合计|总计)\s*:?$|^(?:average|mean|count)\s*:?$/iu;
/** An item may be called Total, as a company is, but hardly Subtotal or Grand total. */
const SURE_LABEL = /^(?:grand|sub)/i;
const LONGEST_LABEL = 20;
const RULER = /^(?::?[-=+]{2,}:?)?$/;

export interface OtherRow {
  /** What the row is, if it is sure that it is no item. */
  kind?: string;
  /** Why the row must be looked at by a person. With `ifLast`, that is so only if no row follows it. */
  problem?: string;
  ifLast?: boolean;
  /** Why a row with a `kind` must be looked at after all, if an item follows it. */
  problemIfFollowed?: string;
}

const UNSURE_TOTAL =
  'this looks like a row of totals, but is not the sum of the rows above. Remove it or, if it is an item, use JSON Lines';
const UNSURE_REPEAT =
  'this could be an item, or the total of the one row above it. Remove it or, if it is an item, use JSON Lines';
const UNSURE_REMARK =
  'this looks like a remark below the table. Remove it or, if it is an item, fill in its other cells';

/** The amount in a cell under one decimal mark, or NaN. */
function amountOf(cell: string, mark: number): number {
  if ((mark === 0 ? /^\d*(\.\d+)?$/ : /^\d*$/).test(cell)) return Number(cell);
  return Number(plainNumber(usualForm(cell.replaceAll(/\s*\p{Sc}\s*/gu, '')), DECIMAL_MARKS[mark as 0 | 1]));
}

const isAmount = (cell: string) => DECIMAL_MARKS.some((_, mark) => !Number.isNaN(amountOf(cell, mark)));

interface Column {
  hasGaps: boolean;
  hasSpaces: boolean;
  /** The sum of all the rows so far, and of those up to the last subtotal, under each decimal mark. */
  sums: number[];
  subtotalled: number[];
}

/** Tells the rows that reports put among their items, such as totals and rulers, by comparing them with those above. */
export class OtherRows {
  readonly #columns: Column[] = [];
  #count = 0;
  #countAtSubtotal = 0;

  /** Returns `undefined` for an ordinary row. */
  see(cells: string[]): OtherRow | undefined {
    if (cells.length === 1 && cells[0] === '```') return { kind: 'the end of a Markdown block' };
    const first = cells.findIndex(Boolean);
    const found = this.#count === 0 ? this.#ruler(cells) : this.#compare(cells, first);
    if (found?.kind) return found;
    this.#count++;
    for (const [index, cell] of cells.entries()) {
      const column = (this.#columns[index] ??= { hasGaps: false, hasSpaces: false, sums: [0, 0], subtotalled: [0, 0] });
      column.hasGaps ||= cell === '';
      column.hasSpaces ||= index === first && cell.includes(' ');
      // A column of text stops costing time at its first cell, as its sums are NaN from then on.
      for (let mark = 0; mark < 2; mark++) {
        const sum = column.sums[mark] as number;
        if (!Number.isNaN(sum)) column.sums[mark] = sum + amountOf(cell, mark);
      }
    }
    return found;
  }

  #ruler(cells: string[]): OtherRow | undefined {
    return cells.length > 1 && cells.every((cell) => RULER.test(cell)) ? { kind: 'a ruler' } : undefined;
  }

  #compare(cells: string[], first: number): OtherRow | undefined {
    const opening = cells[first] as string;
    const isLabelled = opening.length <= LONGEST_LABEL && TOTAL.test(opening);
    const isNewGap = (cell: string, index: number) => cell === '' && this.#columns[index]?.hasGaps === false;
    const hasNewGap = cells.some(isNewGap);
    if (!isLabelled && !hasNewGap) return undefined;

    const filled = [...cells.entries()].filter(([index, cell]) => cell && !(isLabelled && index === first));
    if (filled.length > 0 && filled.every(([, cell]) => isAmount(cell))) {
      const sums = filled.filter(([index, cell]) => this.#rowsSummed(index, cell) > 0);
      // A total without a label lacks the id that every row began with. Otherwise 1, 2 and 3 would be taken for one.
      const isPlainTotal = this.#count > 1 && sums.length === filled.length && cells.slice(0, first).some(isNewGap);
      if (isLabelled ? sums.length > 0 : isPlainTotal) {
        const isSure = SURE_LABEL.test(opening) || sums.some(([index, cell]) => this.#rowsSummed(index, cell) > 1);
        for (const column of this.#columns) column.subtotalled = [...column.sums];
        this.#countAtSubtotal = this.#count;
        return { kind: 'a total', problemIfFollowed: isSure ? undefined : UNSURE_REPEAT };
      }
      if (isLabelled) return { problem: UNSURE_TOTAL, ifLast: !hasNewGap };
    }
    const isProse = opening.includes(' ') && this.#columns[first]?.hasSpaces === false;
    return filled.length === 1 && isProse ? { problem: UNSURE_REMARK, ifLast: true } : undefined;
  }

  /** How many of the rows above add up to this cell, or 0 if it is not their sum. */
  #rowsSummed(index: number, cell: string): number {
    const { sums = [], subtotalled = [] } = this.#columns[index] ?? {};
    const counts = sums.map((sum, mark) => {
      const amount = amountOf(cell, mark);
      const isNear = (each: number) => Math.abs(each - amount) <= 1e-9 * Math.abs(amount);
      if (amount === 0) return 0;
      if (isNear(sum)) return this.#count;
      return isNear(sum - (subtotalled[mark] as number)) ? this.#count - this.#countAtSubtotal : 0;
    });
    return Math.max(0, ...counts);
  }
}
