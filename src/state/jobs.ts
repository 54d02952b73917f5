import { script, type ScriptRunner } from './scripts.ts';

const KEPT_MS = 7 * 86_400_000;
/** A job whose console has been silent for this long is no longer taken to be running. */
const SILENT_IS_GONE_MS = 10_000;

const SAVE = script<{ id: string; json: string; holds?: string; by: Saver }>(
  'saveJob',
  `local running, holds = key('job-running:' .. args.id), key('job-holds:' .. args.id)
if args.by == 'reader' and redis.call('EXISTS', running) == 1 then return end
if args.by == 'running' then redis.call('SET', running, 1, 'PX', ${SILENT_IS_GONE_MS}) else redis.call('DEL', running) end
if args.holds == '' then redis.call('DEL', holds) elseif args.holds then redis.call('SET', holds, args.holds, 'PX', ${KEPT_MS}) end
redis.call('HSET', key('jobs'), args.id, args.json)
redis.call('PEXPIRE', key('jobs'), ${KEPT_MS})`,
);

const LIST = script<object, [json: string, isRunning: number][]>(
  'listJobs',
  `local jobs, fields = {}, redis.call('HGETALL', key('jobs'))
for i = 1, #fields, 2 do jobs[#jobs + 1] = { fields[i + 1], redis.call('EXISTS', key('job-running:' .. fields[i])) } end
return jobs`,
);

const READ = script<{ id: string }, [json: string, holds: string]>(
  'readJob',
  `return { redis.call('HGET', key('jobs'), args.id) or '', redis.call('GET', key('job-holds:' .. args.id)) or '' }`,
);

const FORGET = script<{ id: string }>(
  'forgetJob',
  `redis.call('HDEL', key('jobs'), args.id)
redis.call('DEL', key('job-holds:' .. args.id))`,
);

/** Who saves a job: its own console, while it is `running` or as it has `ended`, or a `reader` that has recounted it. */
type Saver = 'running' | 'ended' | 'reader';

/** The consoles' recent jobs, for people to look at. No work depends on them, and a rebuild does not restore them. */
export class JobStore<Job extends { id: string }> {
  readonly #runner: ScriptRunner;

  constructor(runner: ScriptRunner) {
    this.#runner = runner;
  }

  /** `holdIds` are the holds that the job's counts may still change for. If it is left out, they stay as they are. */
  async save(job: Job, by: Saver, holdIds?: readonly string[]): Promise<void> {
    await this.#runner.run(SAVE, { id: job.id, json: JSON.stringify(job), holds: holdIds?.join(), by });
  }

  async list(): Promise<{ job: Job; isRunning: boolean }[]> {
    const jobs = await this.#runner.run(LIST, {});
    return jobs.map(([json, isRunning]) => ({ job: JSON.parse(json) as Job, isRunning: isRunning === 1 }));
  }

  async read(id: string): Promise<{ job: Job; holdIds: string[] } | undefined> {
    const [json, holds] = await this.#runner.run(READ, { id });
    return json ? { job: JSON.parse(json) as Job, holdIds: holds ? holds.split(',') : [] } : undefined;
  }

  async forget(id: string): Promise<void> {
    await this.#runner.run(FORGET, { id });
  }
}
