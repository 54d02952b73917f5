import { remark } from '../../app/terminal/index.ts';

export interface Bench {
  brokers: string;
  /** There is one seed for each run, and every contender gets the same seeds. */
  seeds: string[];
}

export interface Row {
  measure: string;
  figure: string;
  target?: string;
  met?: boolean;
}

/**
 * A scenario has two phases. Calling it does the runs that need the machine to themselves. The function that it
 * returns does the runs that mostly wait for the model, so those of all scenarios can overlap.
 */
export type Scenario = (bench: Bench) => Promise<() => Promise<Row[]> | Row[]>;

export async function oneByOne<T, R>(inputs: readonly T[], work: (input: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (const input of inputs) results.push(await work(input));
  return results;
}

/** Prints a run's own figures as it ends. */
export function noted<T extends object>(run: string, figures: T): T {
  const text = JSON.stringify(figures, (_, value: unknown) => (typeof value === 'number' ? +value.toFixed(3) : value));
  remark(`${process.uptime().toFixed(0).padStart(5)} s  ${run}  ${text}`);
  return figures;
}

let lastBurst = Promise.resolve();

/** Runs CPU-heavy phases, such as a start-up or a backlog, one at a time so that they do not compete. */
export function exclusively<T>(burst: () => Promise<T>): Promise<T> {
  const result = lastBurst.then(burst);
  lastBurst = result.then(
    () => {},
    () => {},
  );
  return result;
}
