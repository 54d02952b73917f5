import type { Notice, Stage } from '../../schemas/index.ts';
import type { Entries } from './entries.ts';

export interface PauseState {
  /** The notice that paused the stage, while it is paused. */
  pause?: Notice;
  /** A new pause or resume counts only if its time is later than this. */
  changedAt: number;
}

/** What applies to the whole pipeline: pauses, the set of keys, the tools that are served, and how far verdicts are read. */
export class Controls {
  readonly #entries: Entries;

  constructor(entries: Entries) {
    this.#entries = entries;
  }

  /** A stage is paused while its latest pause is later than its latest resume. */
  async pauseOf(stage: Stage): Promise<PauseState> {
    const fields = await this.#entries.read('pauses');
    const [paused = 0, resumed = 0] = ['pause', 'resume'].map((action) =>
      Number(fields.get(`${action}:${stage}`) ?? 0),
    );
    const notice = paused > resumed ? fields.get(`notice:${stage}:${paused}`) : undefined;
    return { pause: notice ? (JSON.parse(notice) as Notice) : undefined, changedAt: Math.max(paused, resumed) };
  }

  async notePause(notice: Extract<Notice, { stage: Stage }>): Promise<void> {
    const { action, stage } = notice;
    const time = String(Date.parse(notice.time));
    await this.#keepForGood('pauses');
    if (action === 'pause') await this.#entries.fill('pauses', { [`notice:${stage}:${time}`]: JSON.stringify(notice) });
    await this.#entries.raise('pauses', `${action}:${stage}`, time);
  }

  /** The id of the set of keys that the pipeline runs with. The first id that is offered becomes that id. */
  async keySet(offered?: string): Promise<string | undefined> {
    await Promise.all([this.#entries.fill('key-set', { id: offered }), this.#keepForGood('key-set')]);
    return (await this.#entries.read('key-set')).get('id');
  }

  async noteServed(tools: readonly string[]): Promise<void> {
    await this.#entries.fill('served', Object.fromEntries(tools.map((tool) => [tool, '1'])));
  }

  /** Whether any executor has had a handler for the tool within the dedupe window. */
  async isServed(tool: string): Promise<boolean> {
    return (await this.#entries.read('served')).has(tool);
  }

  /** For each partition of the verdicts topic, the offset below which everything has been projected. */
  async verdictsRead(): Promise<Map<number, string>> {
    const fields = [...(await this.#entries.read('verdicts-read'))].filter(([field]) => /^p\d/.test(field));
    return new Map(fields.map(([field, offset]) => [Number(field.slice(1)), offset]));
  }

  async noteVerdictsRead(partition: number, offset: string): Promise<void> {
    await Promise.all([
      this.#entries.set('verdicts-read', { [`p${partition}`]: offset }),
      this.#keepForGood('verdicts-read'),
    ]);
  }

  #keepForGood(entry: string): Promise<unknown> {
    return this.#entries.pin(entry, 'always', true);
  }
}
