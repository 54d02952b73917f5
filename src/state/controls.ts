import type { Notice, Stage } from '../../schemas/index.ts';
import type { Position } from '../adapters/kafka/index.ts';
import { toFields } from '../adapters/redis/script.ts';
import type { Access } from './access.ts';
import { digestNames, fromBase36, toBase36, update } from './facts.ts';
import { script } from './scripts.ts';

export interface PauseState {
  /** The notice that paused the stage, while it is paused. */
  pause?: Notice;
  /** A new pause or resume counts only if its time is later than this. */
  changedAt: number;
}

const LUA_READ_PAUSES = `return redis.call('HGETALL', key('pauses'))`;
const READ_PAUSES = script<object, string[]>('readPauses', LUA_READ_PAUSES);
const PEEK_PAUSES = script<object, string[]>('peekPauses', LUA_READ_PAUSES, { guarded: false });

const NOTE_PAUSE = script<{ action: string; stage: string; time: string; json: string }>(
  'notePause',
  `local field = args.action .. ':' .. args.stage
local before = redis.call('HGET', key('pauses'), field) or '0'
if tonumber(args.time) <= tonumber(before) then return end
redis.call('HSET', key('pauses'), field, args.time)
if args.action ~= 'pause' then return end
redis.call('HDEL', key('pauses'), 'notice:' .. args.stage .. ':' .. before)
redis.call('HSET', key('pauses'), 'notice:' .. args.stage .. ':' .. args.time, args.json)`,
);

const KEY_SET = script<{ offered?: string; own: string; signers: string[] }, string | null>(
  'keySet',
  `if args.offered then redis.call('HSETNX', key('key-set'), 'id', args.offered) end
local named = redis.call('HGET', key('key-set'), 'id')
if named == args.own and #args.signers > 0 then redis.call('SADD', key('signers'), unpack(args.signers)) end
return named`,
);

const SIGNERS = script<object, string[]>('signers', `return redis.call('SMEMBERS', key('signers'))`);

const TAKE_CHORE = script<{ name: string; everyMs: number }, string | null>(
  'takeChore',
  `return redis.call('SET', key('chore:' .. args.name), 1, 'NX', 'PX', args.everyMs) and 'taken'`,
);

const CENTURY_MS = 100 * 365 * 86_400_000;

/** What applies to the whole pipeline: pauses, the set of keys, the tools that are served, and how far work has come. */
export class Controls {
  readonly #access: Access;

  constructor(access: Access) {
    this.#access = access;
  }

  /** A stage is paused while its latest pause is later than its latest resume. `peek` does not wait for a rebuild. */
  async pauseOf(stage: Stage, peek = false): Promise<PauseState> {
    const fields = toFields(await this.#access.runner.run(peek ? PEEK_PAUSES : READ_PAUSES, {}));
    const [paused = 0, resumed = 0] = ['pause', 'resume'].map((action) =>
      Number(fields.get(`${action}:${stage}`) ?? 0),
    );
    const notice = paused > resumed ? fields.get(`notice:${stage}:${paused}`) : undefined;
    return { pause: notice ? (JSON.parse(notice) as Notice) : undefined, changedAt: Math.max(paused, resumed) };
  }

  async notePause(notice: Extract<Notice, { stage: Stage }>): Promise<void> {
    const { action, stage } = notice;
    const [time, json] = [String(Date.parse(notice.time)), JSON.stringify(notice)];
    await this.#access.runner.run(NOTE_PAUSE, { action, stage, time, json });
  }

  /** The id of the set of keys that the pipeline runs with. The first id that is offered becomes that id. */
  async keySet(offered?: string): Promise<string | undefined> {
    const { runner, keys } = this.#access;
    return (await runner.run(KEY_SET, { offered, own: keys.setId, signers: keys.signerIds })) ?? undefined;
  }

  /** The ids of the signing keys that the pipeline's processes have started with, since Redis was last empty. */
  signers(): Promise<string[]> {
    return this.#access.runner.run(SIGNERS, {});
  }

  /** Says true to at most one worker in each interval, so that a periodic chore is not done by them all. */
  async takeChore(name: string, everyMs: number): Promise<boolean> {
    return Boolean(await this.#access.runner.run(TAKE_CHORE, { name, everyMs }));
  }

  async noteServed(tools: Iterable<string>): Promise<void> {
    await this.#access.digests.merge(
      [...tools].map((tool) => update(digestNames.other('tool', tool), this.#coarseNow())).join(''),
    );
  }

  /** Whether any executor has had a handler for the tool within the dedupe window. */
  async isServed(tool: string): Promise<boolean> {
    return (await this.#access.digests.read(digestNames.other('tool', tool))) !== undefined;
  }

  /** Records, for good, that every record below these positions is finished. It outlasts the records' own digests. */
  async noteFinishedBelow(positions: readonly Position[]): Promise<void> {
    const lines = positions.map(({ topic, partition, offset }) =>
      update(digestNames.other('finished', topic, partition), this.#coarseNow() + CENTURY_MS, { F: toBase36(offset) }),
    );
    await this.#access.digests.merge(lines.join(''));
  }

  async finishedBelow({ topic, partition }: Omit<Position, 'offset'>): Promise<number> {
    return fromBase36((await this.#access.digests.read(digestNames.other('finished', topic, partition)))?.F ?? '0');
  }

  async isFinished(position: Position): Promise<boolean> {
    return position.offset < (await this.finishedBelow(position));
  }

  /** A digest that is noted again and again changes, and so is published again, only a few times in a window. */
  #coarseNow(): number {
    const stepMs = this.#access.pipeline.settings.dedupeWindowMs / 8;
    return Math.ceil(Date.now() / stepMs) * stepMs;
  }
}
