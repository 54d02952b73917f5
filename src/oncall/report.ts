import type { Cause } from '../core/holds.ts';
import type { JobReport, SetAside } from './api.ts';

const IDS_SHOWN = 10;

const NOTHING = {
  unsent: 0,
  pending: 0,
  recovered: 0,
  failedAgain: 0,
  awaitingApproval: 0,
  needless: 0,
  discarded: 0,
  closedByOthers: 0,
};

/** Keeps a job's counts. Each hold is under one of them, or is set aside. */
export class Report {
  readonly counts = { ...NOTHING };
  readonly #causes = { causes: new Map<string, Counted>(), failures: new Map<string, Counted>() };
  readonly #setAside = new Map<string, SetAside>();

  /** Goes on from an earlier report. */
  static from(earlier: JobReport): Report {
    const report = new Report();
    for (const name of Object.keys(NOTHING) as Count[]) report.counts[name] = earlier[name];
    for (const list of ['causes', 'failures'] as const)
      report.#causes[list] = new Map(earlier[list].map((cause) => [cause.id, cause]));
    for (const aside of earlier.setAside) report.#setAside.set(aside.why, aside);
    return report;
  }

  /** Forgets what came of the holds, so that it can be counted again. */
  restart(counts: Partial<Record<Count, number>>): void {
    Object.assign(this.counts, NOTHING, counts);
    this.#causes.failures.clear();
  }

  move(from: Count, to: Count): void {
    this.counts[from]--;
    this.counts[to]++;
  }

  countCause(list: 'causes' | 'failures', cause: Cause): void {
    const causes = this.#causes[list];
    causes.set(cause.id, { ...cause, count: (causes.get(cause.id)?.count ?? 0) + 1 });
  }

  setAside(id: string, { kind, why }: Objection): void {
    const { count = 0, ids = [] } = this.#setAside.get(why) ?? {};
    this.#setAside.set(why, { kind, why, count: count + 1, ids: [...ids, id].slice(0, IDS_SHOWN) });
  }

  read(): Omit<JobReport, 'action' | 'dryRun' | 'stalled' | 'interrupted'> {
    const largestFirst = (causes: Map<string, Counted>) => [...causes.values()].sort((a, b) => b.count - a.count);
    return {
      total: Object.values(this.counts).reduce((sum, count) => sum + count),
      ...this.counts,
      causes: largestFirst(this.#causes.causes),
      failures: largestFirst(this.#causes.failures),
      setAside: [...this.#setAside.values()],
    };
  }
}

type Count = keyof typeof NOTHING;
type Counted = JobReport['causes'][number];
export type Objection = Pick<SetAside, 'kind' | 'why'>;
