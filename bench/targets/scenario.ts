import { remark } from '../../app/terminal/index.ts';

export interface Bench {
  brokers: string;
  /** One for each run. Every contender gets the same ones. */
  seeds: string[];
}

export interface Row {
  measure: string;
  figure: string;
  target?: string;
  met?: boolean;
}

/**
 * A scenario first makes the runs that need the machine to themselves. It returns the rest of its work, which mostly
 * waits for the model, and runs beside the rest of the other scenarios.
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

/** Of the runs that share the machine, one at a time may start up or work through a backlog. */
export function exclusively<T>(burst: () => Promise<T>): Promise<T> {
  const result = lastBurst.then(burst);
  lastBurst = result.then(
    () => {},
    () => {},
  );
  return result;
}
