import { cached } from '../../src/core/lazy.ts';
import { BadCell } from './rows.ts';

/** Something that tables write in more than one way, such as the decimal mark or the order of day and month. */
export interface Question {
  ambiguous: string;
  mixed: string;
}

/** What a cell would mean under each convention that it fits. */
type Readings = readonly (readonly [convention: string, value: string])[];

/** Picks a cell's meaning. `presumed` applies for as long as the column has shown no convention. */
export type Chooser = (question: Question, readings: Readings, presumed?: string) => string | BadCell | undefined;

/** Learns a table's conventions from the cells that fit only one, such as 30/07/2026, and applies them to the rest. */
export class Conventions {
  /** Set once no more rows can be waited for. A column that has shown no convention then takes that of the others. */
  isFinal = false;
  readonly #shown = new Map<Question, Set<string>>();

  forColumn(): Chooser {
    const shownHere = new Map<Question, Set<string>>();
    const applied = new Map<Question, string>();
    return (question, readings, presumed) => {
      const [first, second] = readings;
      if (!first || first[1] === second?.[1]) return first?.[1];
      const own = cached(shownHere, question, () => new Set<string>());
      const all = cached(this.#shown, question, () => new Set<string>());
      if (!second) {
        own.add(first[0]);
        all.add(first[0]);
        return (applied.get(question) ?? first[0]) === first[0] ? first[1] : new BadCell(question.mixed);
      }
      const [known, another] = own.size > 0 ? own : presumed ? [presumed] : this.isFinal ? all : [];
      if (known === undefined || another) return new BadCell(question.ambiguous, !known && !this.isFinal);
      applied.set(question, known);
      return readings.find(([convention]) => convention === known)?.[1];
    };
  }
}
