import type { JobReport, Watch } from '../../src/oncall/api.ts';
import type { HoldReader } from '../../src/oncall/hold-reader.ts';
import { recount } from '../../src/oncall/recount.ts';
import { capitalized } from '../wording/index.ts';
import { repeat } from '../../src/core/waiting.ts';
import { JobStore } from '../../src/state/jobs.ts';
import { Refusal } from './http.ts';

const MOST_RUNNING = 8;
const ENDED_KEPT = 20;
const SAVE_EVERY_MS = 1000;
/** After a recount, the next waits this many times as long as it took, so that a huge job cannot keep Redis busy. */
const RECOUNT_REST = 10;

export interface Job {
  id: string;
  actor: string;
  reason: string;
  /** The hold, if the job is about one that a person named. */
  holdId?: string;
  startedAt: string;
  endedAt?: string;
  /** Who pressed Stop. A job that is interrupted without it ended with its console. */
  stoppedBy?: string;
  report: JobReport;
  error?: string;
  /** Whether the report has been checked against the verdicts since the job ended. */
  isRecounted?: boolean;
}

interface Running {
  stop: AbortController;
  started: Promise<Job>;
  ended: Promise<void>;
  job?: Job;
}

type Work = (watch: Watch) => Promise<JobReport>;

/** The replays and discards. They run in the server and are noted in Redis, so their cards outlive a page and a console. */
export class Jobs {
  readonly #running = new Map<string, Running>();
  readonly #reader: HoldReader;
  readonly #store: JobStore<Job>;
  readonly #explain: (error: unknown) => string;
  #recountAt = 0;

  constructor(reader: HoldReader, explain: (error: unknown) => string) {
    this.#reader = reader;
    this.#store = new JobStore(reader.runtime.store);
    this.#explain = explain;
  }

  /** Lists the jobs of every console, newest first. */
  async list(): Promise<Job[]> {
    await this.#recountEnded();
    const jobs = new Map((await this.#store.list()).map(({ job }) => [job.id, job]));
    for (const { job } of this.#running.values()) if (job) jobs.set(job.id, job);
    return [...jobs.values()].sort((a, b) => b.startedAt.localeCompare(a.startedAt));
  }

  /**
   * Resolves once the job is under way or, for one named hold, once its verdict stands. A request that is refused
   * before then rejects. The page chooses the id, so a request that is sent twice starts one job.
   */
  start(facts: Pick<Job, 'id' | 'actor' | 'reason' | 'holdId'>, work: Work): Promise<Job> {
    const known = this.#running.get(facts.id);
    if (known) return known.started;
    if (this.#running.size >= MOST_RUNNING)
      throw new Refusal(429, `${MOST_RUNNING} jobs are running already. Wait for one, or stop it.`);
    const running = { stop: new AbortController() } as Running;
    this.#running.set(facts.id, running);
    running.started = new Promise((resolve, reject) => {
      const answer = (job: Job) =>
        job.holdId && job.report.closedByOthers + job.report.setAside.length > 0
          ? reject(refusalOf(job.report))
          : resolve(job);
      running.ended = this.#run(running, { ...facts, startedAt: new Date().toISOString() }, work, answer)
        .catch(reject)
        .finally(() => this.#running.delete(facts.id));
    });
    return running.started;
  }

  async stop(id: string, actor?: string): Promise<void> {
    const running = this.#running.get(id);
    if (!running) {
      const stored = await this.#store.read(id);
      if (!stored) throw new Refusal(404, 'There is no such job.');
      if (!stored.job.endedAt)
        throw new Refusal(409, 'This job runs in another console, or in one that has just stopped.');
      return;
    }
    if (running.job) running.job.stoppedBy ??= actor;
    running.stop.abort();
    await running.ended;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((id) => this.stop(id)));
  }

  async #run(running: Running, facts: Omit<Job, 'report'>, work: Work, answer: (job: Job) => void): Promise<void> {
    const earlier = await this.#store.read(facts.id);
    if (earlier) return answer(earlier.job);
    const saving = new AbortController();
    let saved = Promise.resolve();
    let selected: readonly string[] = [];

    const onSelected: Watch['onSelected'] = async (holdIds, report) => {
      if (facts.holdId && holdIds.length === 0) throw refusalOf(report);
      const job = { ...facts, report };
      await this.#store.save(job, 'running', (selected = holdIds));
      running.job = job;
      repeat(SAVE_EVERY_MS, saving.signal, () => (saved = this.#store.save(job, 'running')));
    };
    const onProgress = (report: JobReport) => {
      const job = Object.assign(running.job as Job, { report });
      if (!job.holdId || report.unsent === 0) answer(job);
    };
    try {
      onProgress(await work({ signal: running.stop.signal, onSelected, onProgress }));
      answer(running.job as Job);
    } catch (error) {
      if (running.job) running.job.error = this.#explain(error);
      throw error;
    } finally {
      saving.abort();
      await saved.catch(() => {});
      if (running.job) await this.#end(running.job, selected);
    }
  }

  async #end(job: Job, selected: readonly string[]): Promise<void> {
    const isSettled = job.report.pending === 0 && !job.error;
    if (isSettled) job.report.stalled = undefined;
    await this.#store.save(
      { ...job, endedAt: new Date().toISOString(), isRecounted: isSettled },
      'ended',
      isSettled ? [] : selected,
    );
    const ended = (await this.#store.list()).filter(({ isRunning }) => !isRunning).map((each) => each.job);
    const old = ended.sort((a, b) => b.startedAt.localeCompare(a.startedAt)).slice(ENDED_KEPT);
    await Promise.all(old.map(({ id }) => this.#store.forget(id)));
  }

  /** Verdicts run on after their job has stopped, or its console has died, so the counts are brought up to date. */
  async #recountEnded(): Promise<void> {
    const began = performance.now();
    if (began < this.#recountAt) return;
    this.#recountAt = Infinity;
    try {
      for (const { job, isRunning } of await this.#store.list()) {
        if (isRunning || this.#running.has(job.id) || (job.isRecounted && job.report.pending === 0)) continue;
        await this.#recount(job.id);
      }
    } finally {
      this.#recountAt = performance.now() + (performance.now() - began) * RECOUNT_REST;
    }
  }

  async #recount(id: string): Promise<void> {
    const stored = await this.#store.read(id);
    if (!stored) return;
    const { job, holdIds } = stored;
    const { report, pending } = await recount(this.#reader, id, job.report, holdIds, !job.isRecounted);
    report.interrupted ||= !job.endedAt;
    const endedAt = job.endedAt ?? new Date().toISOString();
    await this.#store.save({ ...job, report, endedAt, isRecounted: true }, 'reader', pending);
  }
}

/** Why nothing was done about the one hold that a person named. */
function refusalOf({ setAside: [aside] }: JobReport): Refusal {
  const why = aside ? capitalized(aside.why) : 'Someone else closed this hold first';
  return new Refusal(409, `Nothing was sent. ${why}.`);
}
