import { randomUUID } from 'node:crypto';
import type { JobReport, Watch } from '../../src/oncall/api.ts';
import { Refusal } from './http.ts';

const MOST_RUNNING = 8;
const ENDED_KEPT = 10;

export interface Job {
  id: string;
  actor: string;
  reason: string;
  startedAt: string;
  endedAt?: string;
  report: JobReport;
  error?: string;
}

/** The running and recent replays and discards. They run in the server, so closing the page does not stop them. */
export class Jobs {
  readonly #jobs = new Map<string, Job>();
  readonly #running = new Map<string, { stop: AbortController; ended: Promise<void> }>();
  readonly #explain: (error: unknown) => string;

  constructor(explain: (error: unknown) => string) {
    this.#explain = explain;
  }

  /** Lists the jobs, newest first. */
  list(): Job[] {
    return [...this.#jobs.values()].reverse();
  }

  /** Resolves once the job first reports progress. A request that is refused before then rejects and leaves no job. */
  start(by: Pick<Job, 'actor' | 'reason'>, work: (watch: Watch) => Promise<JobReport>): Promise<Job> {
    if (this.#running.size >= MOST_RUNNING)
      throw new Refusal(429, `${MOST_RUNNING} jobs are running already. Wait for one, or stop it.`);
    const [id, startedAt, stop] = [randomUUID(), new Date().toISOString(), new AbortController()];
    return new Promise((resolve, reject) => {
      const onProgress = (report: JobReport) => {
        const job = { id, ...by, startedAt, report };
        this.#jobs.set(id, job);
        resolve(job);
      };
      const ended = work({ signal: stop.signal, onProgress })
        .then(onProgress, (error: unknown) => {
          const job = this.#jobs.get(id);
          if (job) job.error = this.#explain(error);
          else reject(error);
        })
        .finally(() => this.#end(id));
      this.#running.set(id, { stop, ended });
    });
  }

  async stop(id: string): Promise<void> {
    const running = this.#running.get(id);
    if (!running && !this.#jobs.has(id)) throw new Refusal(404, 'There is no such job.');
    running?.stop.abort();
    await running?.ended;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((id) => this.stop(id)));
  }

  #end(id: string): void {
    this.#running.delete(id);
    const job = this.#jobs.get(id);
    if (job) job.endedAt = new Date().toISOString();
    const ended = this.list().filter(({ endedAt }) => endedAt);
    for (const old of ended.slice(ENDED_KEPT)) this.#jobs.delete(old.id);
  }
}
